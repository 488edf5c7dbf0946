"""Loops and branches. Each function is called once, to add its part to the graph.

It may use any earlier value, but may not assign to a variable. Where one value is taken or given, a tuple or a list of
them may be. Gradients flow through all of these.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bivy._core import Graph, Value, call
from bivy._errors import InputError


def _is_several(given: Any) -> bool:
    return isinstance(given, tuple | list)


def _values(graph: Graph, given: Any) -> list[Value]:
    parts = given if _is_several(given) else [given]
    if any(part is None for part in parts):
        raise InputError("a function of map_fn, scan or cond gave None. Have it return a value.")
    return [part if isinstance(part, Value) else graph.constant(part) for part in parts]


def _like(example: Any, values: list[Value]) -> Any:
    if not _is_several(example):
        return values[0]
    return values if isinstance(example, list) else tuple(values)


def _graph_of(name: str, given: Any) -> Graph:
    for part in given if _is_several(given) else [given]:
        if isinstance(part, Value):
            return part.graph
    raise InputError(f"{name}: it needs a value of a graph. Make one of an array with graph.constant.")


def map_fn(function: Callable[[Any], Any], items: Any) -> Any:
    """`function` of each item along the first axis of `items`, stacked. Threads share the items."""
    graph = _graph_of("map_fn", items)
    stacks = _values(graph, items)
    start = call("size", graph)
    arguments = call("begin_body", graph, [], stacks)
    results = function(_like(items, arguments))
    return _like(results, call("end_map", start, arguments, _values(graph, results), stacks))


def scan(function: Callable[[Any, Any], Any], items: Any, initial: Any, reverse: bool = False) -> Any:
    """Starting from `initial`, replaces the state by `function(state, item)` for each item in turn.

    Gives all those states, stacked in the order of their items.
    """
    graph = _graph_of("scan", items)
    stacks, state = _values(graph, items), _values(graph, initial)
    start = call("size", graph)
    arguments = call("begin_body", graph, state, stacks)
    results = function(_like(initial, arguments[: len(state)]), _like(items, arguments[len(state) :]))
    return _like(initial, call("end_scan", start, arguments, _values(graph, results), stacks, state, reverse))


def cond(condition: Value, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """Runs only the branch that `condition`, a bool scalar, picks. Both give the same types and shapes."""
    graph = _graph_of("cond", condition)
    yes_start, results = call("size", graph), yes()
    of_yes = _values(graph, results)
    no_start, of_no = call("size", graph), _values(graph, no())
    return _like(results, call("end_cond", condition, yes_start, of_yes, no_start, of_no))

"""Merges the traces of a model's random branches into one, which computes both ways and chooses with `where`.

One trace has every branch go its usual way, and each other has some flipped. Where a trace has the same op as the usual
one but gives it another operand, the flipped branch has made a choice.
"""

from __future__ import annotations

import difflib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from bivy._errors import InputError
from bivy._torch.nodes import layer_of, needed
from bivy._torch.trace import Trace


class _Choice(NamedTuple):
    """Operand `place` of `user` is `usual`, unless `branch` flips. It is then `other`, of the other trace."""

    branch: int
    user: Node
    place: int
    usual: Node
    other: Node
    pairing: _Pairing


def merge_branches(usual: Trace, trace_with: Callable[[range], Trace]) -> None:
    """Changes `usual`. `trace_with` traces the model with these branches flipped."""
    count = len(usual.branches)
    choices = _choices_of_skips(usual, trace_with) if count > 2 else None
    if choices is None:
        pairings = (_Pairing(usual, trace_with(range(branch, branch + 1))) for branch in range(count))
        choices = [choice for branch, pairing in enumerate(pairings) for choice in pairing.choices(branch)]
    _set_results(usual)
    chosen: dict[Node, Node] = {}
    for branch in range(count):
        own = sorted((choice for choice in choices if choice.branch == branch), key=lambda choice: choice.user)
        chosen |= _add_choices(usual, own, chosen)
    _take_results(usual)


def _choices_of_skips(usual: Trace, trace_with: Callable[[range], Trace]) -> list[_Choice] | None:
    """If branches only skip work, two traces show them all: each flips every second one."""
    choices: list[_Choice] = []
    for first in (0, 1):
        flipped = range(first, len(usual.branches), 2)
        pairing = _Pairing(usual, trace_with(flipped))
        replacements = {(choice.usual, choice.other) for choice in pairing.choices(first)}
        if len(dict(replacements)) < len(replacements):
            return None
        for value, other in sorted(replacements, key=operator.itemgetter(0)):
            branch = pairing.skipped.get(value)
            if branch is None or branch not in flipped or other not in pairing.twins:
                return None
            choices += [
                _Choice(branch, user, place, value, other, pairing)
                for user in value.users
                for place, operand in enumerate(_operands(user))
                if operand is value and pairing.skipped.get(user) != branch
            ]
    return choices


class _Pairing:
    """Which nodes of another trace are which of the usual one."""

    def __init__(self, usual: Trace, other: Trace) -> None:
        if (len(other.branches), len(other.outputs)) != (len(usual.branches), len(usual.outputs)):
            raise _refusal("decides whether another is reached, or how many tensors the model gives")
        self.other = other
        for weight in other.changes.keys() - usual.changes.keys():
            usual.changes[weight] = _placeholders(usual)[weight]
        other.changes = {weight: other.changes.get(weight, _placeholders(other)[weight]) for weight in usual.changes}
        _set_results(usual)
        _set_results(other)
        self.twins = dict(zip(other.inputs, usual.inputs, strict=True))
        by_name = {node.name: node for node in usual.weights}
        self.twins |= {
            node: by_name.get(node.name, _placeholders(usual)[weight]) for node, weight in other.weights.items()
        }
        self.skipped: dict[Node, int] = {}
        """The usual trace's nodes that the other lacks, with the branch that they follow."""
        self._constants = usual.constants
        for branch, (ours, theirs) in enumerate(zip(_stretches(usual), _stretches(other), strict=True), -1):
            self._pair(ours, theirs)
            paired = {self.twins.get(node) for node in theirs}
            self.skipped |= {node: branch for node in ours if node not in paired}
        self.twins[other.graph.output_node()] = usual.graph.output_node()

    def _pair(self, ours: Sequence[Node], theirs: Sequence[Node]) -> None:
        matcher = difflib.SequenceMatcher(None, [*map(_signature, ours)], [*map(_signature, theirs)], autojunk=False)
        for first, their_first, count in matcher.get_matching_blocks():
            for node, other in zip(ours[first : first + count], theirs[their_first:], strict=False):
                # `where` cannot choose between tuples.
                if node.target is not operator.getitem or self.twins.get(other.args[0]) is node.args[0]:
                    self.twins[other] = node

    def choices(self, branch: int) -> Iterator[_Choice]:
        for other, user in self.twins.items():
            for place, (ours, theirs) in enumerate(zip(_operands(user), _operands(other), strict=True)):
                if _is_tensor(ours) and not self._are_same(ours, theirs):
                    yield _Choice(branch, user, place, ours, theirs, self)

    def _are_same(self, ours: Node, theirs: Node) -> bool:
        if ours in self._constants and theirs in self.other.constants:
            a, b = self._constants[ours], self.other.constants[theirs]
            return a.dtype == b.dtype and bool(torch.equal(a, b))
        return self.twins.get(theirs) is ours


def _add_choices(usual: Trace, choices: Sequence[_Choice], earlier: dict[Node, Node]) -> dict[Node, Node]:
    """Of one branch, in the order of their users. Gives what now stands for each value, as `earlier` did before."""
    graph, mode = usual.graph, usual.inputs[0].meta["val"].fake_mode
    copies: dict[Node, Node] = {}
    made: dict[tuple[Node, Node], Node] = {}
    chosen: dict[Node, Node] = {}

    def call(target: Any, args: Any, kwargs: Any, like: Node) -> Node:
        node = graph.call_function(target, args, kwargs)
        values, settings = torch.fx.node.map_arg((args, kwargs), lambda operand: operand.meta["val"])
        with mode:
            node.meta = {**like.meta, "val": target(*values, **settings)}
        return node

    def copy_of(other: Node, choice: _Choice) -> Node:
        if twin := choice.pairing.twins.get(other):
            return earlier[twin] if twin in earlier and earlier[twin] < choice.user else twin
        if other not in copies and other.op == "placeholder":
            copies[other] = graph.placeholder(other.name)
            constant = usual.constants[copies[other]] = choice.pairing.other.constants[other]
            copies[other].meta["val"] = mode.from_tensor(constant, static_shapes=True)
        elif other not in copies:
            args, kwargs = torch.fx.node.map_arg((other.args, other.kwargs), lambda node: copy_of(node, choice))
            copies[other] = call(other.target, args, kwargs, other)
        return copies[other]

    for choice in choices:
        if _type_of(choice.usual) != _type_of(choice.other):
            raise _refusal("changes the shape or the type of a tensor")
        operands, layout = tree_flatten((choice.user.args, choice.user.kwargs))
        pair = (choice.other, operands[choice.place])
        if pair not in made:
            with graph.inserting_before(choice.user):
                flips = usual.branches[choice.branch]
                made[pair] = call(torch.ops.aten.where.self, (flips, copy_of(choice.other, choice), pair[1]), {}, flips)
        operands[choice.place] = chosen[choice.usual] = made[pair]
        choice.user.args, choice.user.kwargs = tree_unflatten(operands, layout)
    return chosen


def _refusal(what: str) -> InputError:
    return InputError(
        f"a Python branch on a random number {what}, so the model cannot be traced. Write it with torch.where."
    )


def _placeholders(trace: Trace) -> dict[Any, Node]:
    return {weight: node for node, weight in trace.weights.items()}


def _set_results(trace: Trace) -> None:
    """Makes them the output node's operands, so that a choice among results is like any other."""
    trace.graph.output_node().args = (tuple(trace.outputs), trace.loss, tuple(trace.changes.values()))


def _take_results(trace: Trace) -> None:
    outputs, trace.loss, changes = trace.graph.output_node().args
    trace.outputs, trace.changes = list(outputs), dict(zip(trace.changes, changes, strict=True))


def _stretches(trace: Trace) -> list[list[Node]]:
    """The ops on tensors before the first branch, and after each."""
    wanted = needed([trace.graph.output_node(), *trace.branches])
    stretches: list[list[Node]] = [[]]
    for node in trace.graph.nodes:
        if node in wanted and node.op == "call_function" and not isinstance(node.meta["val"], torch.SymInt):
            stretches[-1].append(node)
        if node in trace.branches:
            stretches.append([])
    return stretches


def _operands(node: Node) -> list[Any]:
    return list(tree_leaves((node.args, node.kwargs)))


def _is_tensor(operand: object) -> bool:
    return isinstance(operand, Node) and isinstance(operand.meta["val"], torch.Tensor)


def _type_of(operand: Any) -> str:
    value = operand.meta["val"] if isinstance(operand, Node) else operand
    return str([(leaf.dtype, leaf.shape) if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(value)])


def _signature(node: Node) -> tuple[Any, ...]:
    return node.target, layer_of(node), tuple(node.kwargs), *map(_type_of, _operands(node))

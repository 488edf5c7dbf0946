"""Runs a graph."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from bivy._arrays import Array, to_array
from bivy._cluster import Cluster
from bivy._core import Graph, Value, call
from bivy._engine import Engine
from bivy._errors import InputError, did_you_mean

Feeds = Mapping[Any, Any] | None


class Session:
    """Runs a graph in a child process, which holds its variables' values, or else on a cluster's tasks.

    The graph may grow between runs. `threads` is every usable core by default, and `seed` decides the first values of
    `nn`'s layers and the results of random ops. Close it, or use it in a `with`; dropping it does the same.

    On a cluster, a variable that is there already, by name, is shared as it is. `device` is where the ops go that the
    graph does not place, such as "/job:worker/task:1".
    """

    __module__ = "bivy"

    def __init__(
        self,
        graph: Graph,
        cluster: Cluster | None = None,
        *,
        threads: int | None = None,
        seed: int = 0,
        device: str = "",
    ) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"a Session needs a bivy.Graph, but got a {type(graph).__name__}.")
        if not isinstance(cluster, Cluster | None):
            raise InputError(f"a Session runs on a bivy.Cluster, but got a {type(cluster).__name__}.")
        self._options: dict[str, Any] = {
            "device": device,
            "threads": operator.index(threads or 0),
            "seed": operator.index(seed),
        }
        if not 0 <= self._options["seed"] < 2**64 or not 0 <= self._options["threads"] < 2**31:
            raise InputError(f"threads and seed must be whole numbers from 0 up, but are {threads} and {seed}.")
        self.graph = graph
        self._lock = threading.Lock()
        self._sent_size = -1
        self._sent_variables: set[str] = set()
        self._inputs: dict[str, Value] = {}
        self._engine = Engine()
        self._cluster = cluster  # which would end its tasks if it were dropped
        if cluster is not None:
            try:
                self._engine.ask("open_cluster", spec=cluster.spec, secret=cluster.secret, wait=1)
                self._catch_up()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the child process. The variables' values go with it, unless they are on a cluster."""
        self._engine.close()

    @overload
    def run(self, fetches: Value, feeds: Feeds = None, *, profile: str | Path | None = None) -> Array: ...
    @overload
    def run(
        self, fetches: Sequence[Value], feeds: Feeds = None, *, profile: str | Path | None = None
    ) -> list[Array]: ...
    def run(
        self, fetches: Value | Sequence[Value], feeds: Feeds = None, *, profile: str | Path | None = None
    ) -> Array | list[Array]:
        """Computes one value or a list of them, in one step, and makes the assignments that they need.

        `feeds` maps inputs, or their names, to arrays. Each is converted to its input's type: floats may be rounded to
        float32, and any other loss is an error.

        `profile` names a file for a trace of this run, which Perfetto opens. A table of its ops is printed too. The
        first run for some fetches and shapes also compiles them, so profile a later one.
        """
        values = list(fetches) if isinstance(fetches, Sequence) else [fetches]
        for value in values:
            if not isinstance(value, Value) or value.graph is not self.graph:
                raise InputError(f"only values of the session's own graph can be fetched, but got {value!r}.")
        self._catch_up()
        tensors = dict(self._feed(key, given) for key, given in (feeds or {}).items())
        ports = [value._port for value in values]
        # Opened first, so that a bad path fails before any variable changes.
        with contextlib.nullcontext() if profile is None else Path(profile).open("w", encoding="utf-8") as trace:
            reply = self._engine.ask("run_session", tensors, fetches=ports, profile=trace is not None)
            if trace is not None:
                trace.write(reply.result["trace"])
                print(reply.result["table"])
        results = reply.tensors
        return results["0"] if isinstance(fetches, Value) else [results[str(i)] for i in range(len(values))]

    def variables(self) -> dict[str, Array]:
        """Copies of the variables' present values, by name, an optimizer's own included."""
        self._catch_up()
        return self._engine.ask("session_variables").tensors

    def _catch_up(self) -> None:
        if call("size", self.graph) == self._sent_size:
            return
        self._engine.check_owner()  # a fork may have copied the lock while it was held
        with self._lock:
            size = call("size", self.graph)
            text, first_values = self.graph._write()
            new = {name: value for name, value in first_values.items() if name not in self._sent_variables}
            self._engine.ask("open_session", new, graph=text, **self._options)
            self._sent_variables.update(new)
            self._inputs = self.graph.inputs
            self._sent_size = size

    def _feed(self, key: object, given: Any) -> tuple[str, Array]:
        if isinstance(key, Value) and key.graph is self.graph:
            key = next((name for name, value in self._inputs.items() if value._port == key._port), key)
        if not isinstance(key, str) or key not in self._inputs:
            hint = did_you_mean(str(key), self._inputs)
            raise InputError(f"the graph has no input {key!r}.{hint} Its inputs are {list(self._inputs)}.")
        return key, to_array(given, self._inputs[key].dtype, f'the input "{key}"')

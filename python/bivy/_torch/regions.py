"""Marks the ops within torch.utils.checkpoint, whose values the backward pass then computes again."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch.fx import Node
from torch.fx.traceback import annotate
from torch.utils import checkpoint

# As in src/compile/rematerialize.h.
_PREFIX = "checkpoint#"


@contextlib.contextmanager
def marking_regions() -> Iterator[None]:
    numbers = itertools.count(1)

    def reentrant(run: Callable[..., Any], _keeps_random_state: bool, *args: Any) -> Any:
        with annotate({_PREFIX: next(numbers)}):
            return run(*args)

    def around_the_call(*_args: Any, **_kwargs: Any) -> Iterator[None]:
        with annotate({_PREFIX: next(numbers)}):
            yield

    with (
        mock.patch.object(checkpoint.CheckpointFunction, "apply", reentrant),
        mock.patch.object(checkpoint, "_checkpoint_without_reentrant_generator", around_the_call),
    ):
        yield


def region_of(node: Node) -> str:
    """As the first part of a scope. Empty outside any."""
    number = node.meta.get("custom", {}).get(_PREFIX)
    return f"{_PREFIX}{number}" if number else ""

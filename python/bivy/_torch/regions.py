"""Marks the ops within torch.utils.checkpoint, whose values the backward pass then computes again."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch.fx import Node
from torch.fx.traceback import annotate, preserve_node_meta
from torch.utils import checkpoint

# As in src/compile/rematerialize.h.
_PREFIX = "checkpoint#"


@contextlib.contextmanager
def plain_checkpoints(around: Callable[[], Any] = contextlib.nullcontext) -> Iterator[None]:
    """Within it, a checkpoint only calls its function, inside `around()`.

    PyTorch's reentrant kind hides its ops from autograd, and either kind updates buffers twice.
    """

    def reentrant(run: Callable[..., Any], _keeps_random_state: bool, *args: Any) -> Any:
        with around():
            return run(*args)

    def before_and_after(*_args: Any, **_kwargs: Any) -> Iterator[None]:
        with around():
            yield

    # Later versions of PyTorch call a second generator, whose name begins as the first one's does.
    prefix = "_checkpoint_without_reentrant_generator"
    generators: dict[str, Any] = {name: before_and_after for name in vars(checkpoint) if name.startswith(prefix)}
    with (
        mock.patch.object(checkpoint.CheckpointFunction, "apply", reentrant),
        mock.patch.multiple(checkpoint, **generators),
    ):
        yield


def marking_regions() -> contextlib.AbstractContextManager[None]:
    numbers = itertools.count(1)

    @contextlib.contextmanager
    def region() -> Iterator[None]:
        with preserve_node_meta(), annotate({_PREFIX: next(numbers)}):
            yield

    return plain_checkpoints(region)


def region_of(node: Node) -> str:
    """As the first part of a scope. Empty outside any."""
    number = node.meta.get("custom", {}).get(_PREFIX)
    return f"{_PREFIX}{number}" if number else ""

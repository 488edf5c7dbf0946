"""What a trace's nodes say of themselves."""

from collections.abc import Iterable

import torch
from torch.fx import Node

_LENGTHS = (torch.ops.aten.sym_size, torch.ops.aten.sym_numel)


def needed(roots: Iterable[Node | None], shapes: bool = True) -> set[Node]:
    """The nodes that `roots` depend on: with `shapes`, also those of which they take only a length."""
    found = {root for root in roots if isinstance(root, Node)}
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        is_length = getattr(node.target, "overloadpacket", None) in _LENGTHS
        fresh = [source for source in node.all_input_nodes if source not in found and (shapes or not is_length)]
        found.update(fresh)
        waiting += fresh
    return found


def layer_of(node: Node) -> tuple[str, str]:
    """The path and the class of the module that made the call."""
    path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    return path.removeprefix("model").removeprefix("."), str(kind).rpartition(".")[2]

"""A network as a graph of ATen ops, with what its ends stand for."""

from dataclasses import dataclass, field

import torch
from torch.fx import Node

from bivy._torch.weights import Weight


@dataclass
class Trace:
    graph: torch.fx.Graph
    inputs: list[Node]
    weights: dict[Node, Weight]
    constants: dict[Node, torch.Tensor]
    outputs: list[Node]
    loss: Node | None
    changes: dict[Weight, Node]
    depends_on_mode: bool = True
    unpacks_to_longest: bool = False
    branches: list[Node] = field(default_factory=list)
    """For each Python branch on a random number: whether it goes its less likely way."""

"""How each ATen op becomes graph nodes. An op without a rule is broken up by PyTorch's own decomposition."""

from bivy._torch.rules import (  # noqa: F401 (importing a module enters its rules)
    creation,
    elementwise,
    indexing,
    losses,
    norms,
    products,
    reductions,
    sequences,
    shapes,
    spatial,
)

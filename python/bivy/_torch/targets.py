"""What a model gets only in training, and whether that goes to its loss or to forward()."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from bivy._errors import InputError
from bivy._torch.arguments import takes_keyword
from bivy._torch.tensors import tensors_in

LABEL = "label"
# The name under which Hugging Face's models, and many like them, take a target and then give their own loss.
_LABELS = "labels"

Loss = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class Targets:
    examples: Mapping[str, Any] = field(default_factory=dict)
    """By the user's own names."""
    form: type | None = None
    """dict or tuple, if the loss takes them in one."""
    go_to_forward: bool = False

    def input_names(self) -> dict[str, str]:
        """From the user's names to the graph's. See src/graph/model_names.h."""
        return {name: LABEL if len(self.examples) == 1 else f"{LABEL}/{name}" for name in self.examples}

    def for_forward(self, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        return dict(zip(self.examples, tensors, strict=True)) if self.go_to_forward else {}

    def for_loss(self, tensors: Sequence[torch.Tensor]) -> Sequence[Any]:
        """Its arguments after the output."""
        if self.go_to_forward:
            return ()
        if self.form is None:
            return tensors
        return [dict(zip(self.examples, tensors, strict=True)) if self.form is dict else tuple(tensors)]


def sorted_out(
    module: torch.nn.Module, inputs: Mapping[str, Any], target: Any, loss: Loss | None
) -> tuple[Mapping[str, Any], Targets, Loss | None]:
    """The inputs that prediction needs too, the targets, and the loss, which may be the module's own."""
    if target is None and _LABELS in inputs and len(inputs) > 1 and takes_keyword(module, _LABELS):
        target = inputs[_LABELS]
        inputs = {name: example for name, example in inputs.items() if name != _LABELS}
    if target is None:
        if loss is not None and not _takes(loss, 1):
            raise InputError("a loss needs an example of its second argument. Pass a batch of labels as target.")
        return inputs, Targets(), loss

    examples = {_LABELS: target}
    form: type | None = None
    if isinstance(target, Mapping):
        examples, form = {str(name): example for name, example in target.items()}, dict
    elif isinstance(target, tuple) and all(getattr(item, "ndim", 0) for item in target):
        examples, form = {str(number): item for number, item in enumerate(target, 1)}, tuple
    if not examples:
        raise InputError("target is empty. Give an example batch for each target, or leave it out.")
    if loss is not None and _takes(loss, 2):
        return inputs, Targets(examples, form), loss
    unknown = [name for name in examples if name in inputs or not takes_keyword(module, name)]
    if not unknown:
        return inputs, Targets(examples, go_to_forward=True), loss or _own_loss
    if loss is None and form is None:
        return inputs, Targets(), None
    raise InputError(
        f'nothing takes the target: forward() has no free parameter "{unknown[0]}". '
        "Pass a loss that is called as loss(output, target)."
    )


def _takes(loss: Loss, count: int) -> bool:
    try:
        signature = inspect.signature(loss.forward if isinstance(loss, torch.nn.Module) else loss)
    except (TypeError, ValueError):  # a built-in
        return count == 2
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _own_loss(output: Any) -> torch.Tensor:
    named = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
    scalars = [tensor for tensor in tensors_in(output) if tensor.ndim == 0] if named is None else [named]
    if len(scalars) != 1:
        raise InputError("forward() takes the target, but does not give one number as its loss. Pass a loss.")
    return scalars[0]

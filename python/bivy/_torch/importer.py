"""from_torch."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from bivy._dim import Dim
from bivy._errors import InputError
from bivy._model import Model
from bivy._torch import classifier, hooks, reference
from bivy._torch.broadcasting import refuse_broadcast
from bivy._torch.building import Built, Traced, build
from bivy._torch.lengths import FixedBatchError
from bivy._torch.network import Loan, Network
from bivy._torch.noise import Noise, SteadyNoise
from bivy._torch.padding import NO_PADDING, Padding
from bivy._torch.targets import LABEL, Loss, sorted_out
from bivy._torch.tensors import is_plain
from bivy._torch.tracing import TraceError, trace
from bivy._torch.trials import Trials


def from_torch(
    module: torch.nn.Module,
    inputs: Mapping[str, Any],
    target: Any = None,
    loss: Loss | None = None,
    *,
    padding: Mapping[str, float] | None = None,
    max_length: int = 512,
    check: bool = True,
) -> Model:
    """Imports a PyTorch module with its loss. The module, its gradients and the random state are left as they were.

    Args:
        module: It may return a tensor, a tuple, a dict or a Hugging Face ModelOutput.
        inputs: An example batch for each of forward()'s arguments, under the name of the column that will feed it.
            Those that forward() has no such name for go by their order. The first axis is the batch. The other axes
            keep the example's lengths, unless `padding` names the input.
        target: An example batch of labels, or a dict or a tuple of several.
        loss: A function or a module that gives one number. It is called as `loss(output, target)`, or as
            `loss(output)` if there is no target. Without it, a forward() that has a parameter `labels`, or one for
            each name in a dict of targets, gets them in training and gives its own loss. Otherwise training chooses
            a loss from the label.
        padding: The inputs whose rows differ in length, along the second axis, each with the value that pads it.
            The target goes by the name "label". The model's results must not depend on how much padding there is.
        max_length: The most that such a row may have.
        check: Whether to compare one step's outputs, loss, gradients and buffers with PyTorch's, and to refuse
            gradient hooks and Python state, which an import loses.

    Raises:
        InputError: With every op that cannot be imported, or with the first tensor that differs from PyTorch's.
    """
    _check_arguments(module, inputs, loss)
    if check:
        hooks.refuse_registered(module, loss)
    loan, traced, built = translate(module, inputs, target, loss, Padding(dict(padding or {}), max_length))
    trials = Trials(loan, traced)
    trials.refuse_forgotten_train()
    model = Model(built.graph)
    model._classes = classifier.class_names(module)
    model._conventions = {
        "padding": {name: [float(value), max_length] for name, value in traced.padding.values.items()}
    }
    trials.refuse_use_of_padding()
    if check:
        trials.refuse_hooks_and_state()
        trials.refuse_use_of_longest_row()
        reference.check(loan, traced, build(traced, SteadyNoise) if built.draws else built)
    return model


def translate(
    module: torch.nn.Module,
    inputs: Mapping[str, Any],
    target: Any = None,
    loss: Loss | None = None,
    padding: Padding = NO_PADDING,
) -> tuple[Loan, Traced, Built]:
    """Traces the module and builds its graph: for any batch if that can be done, and else for the example's."""
    inputs, targets, loss = sorted_out(module, inputs, target, loss)
    loan = Loan(Network(module, loss, list(inputs), targets))
    names = {own: name for own, name in targets.input_names().items() if own not in inputs}
    padding = Padding({names.get(name, name): value for name, value in padding.values.items()}, padding.longest)
    labelled = {**inputs, **dict(zip(targets.input_names().values(), targets.examples.values(), strict=True))}
    examples = padding.fitted(_examples(labelled, loan.float_type))
    rows = len(next(iter(examples.values())))
    try:
        # Tracing takes a length of 1 to be fixed.
        several = examples if rows > 1 else {name: torch.cat([row, row]) for name, row in examples.items()}
        traced = _trace(loan, several, any_batch=True, padding=padding)
        built = build(traced, Noise)
    except (FixedBatchError, TraceError) as obstacle:
        if padding.values:
            raise InputError(f"the model cannot take rows of any length: {str(obstacle).rstrip('.')}.") from obstacle
        traced = _trace_fixed(loan, examples)
        built = build(traced, Noise)
        warnings.warn(f"the model will take batches of exactly {rows}: {str(obstacle).rstrip('.')}.", stacklevel=3)
    return loan, traced, built


def _check_arguments(module: object, inputs: object, loss: object) -> None:
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch needs a torch.nn.Module, but got a {type(module).__name__}.")
    for name, layer in module.named_modules():
        if isinstance(layer, torch.jit.ScriptModule):
            raise InputError(f'"{name or "the module"}" is TorchScript. Use the module that it was scripted from.')
    if not isinstance(inputs, Mapping) or not inputs or not all(isinstance(name, str) and name for name in inputs):
        raise InputError('inputs must give an example batch for each column by name, as in inputs={"x": x}.')
    if taken := [name for name in inputs if name.partition("/")[0] == LABEL]:
        raise InputError(
            f'an input cannot be called "{taken[0]}", which is the name of the model\'s target. Rename it.'
        )
    if isinstance(loss, type):
        raise InputError(f"the loss is a class. Pass an instance, as in loss={loss.__name__}().")
    if loss is not None and not callable(loss):
        raise InputError(f"the loss must be a function or a module, such as F.cross_entropy, but is {loss!r}.")


def _examples(given: Mapping[str, Any], float_type: torch.dtype) -> dict[str, torch.Tensor]:
    """Copies on the CPU, with floats in the module's own type."""
    examples: dict[str, torch.Tensor] = {}
    for name, example in given.items():
        what = "the target" if name == LABEL else f'the input "{name}"'.replace(f'input "{LABEL}/', 'target "')
        try:
            tensor = example if isinstance(example, torch.Tensor) else torch.from_numpy(np.array(example))
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must be a tensor or an array of numbers. {error}") from error
        if not is_plain(tensor) or tensor.ndim == 0 or tensor.numel() == 0:
            raise InputError(
                f"{what} must be a dense batch of real numbers, but is {tensor.dtype}{list(tensor.shape)}."
            )
        first_name, first = next(iter(examples.items()), (name, tensor))
        if len(tensor) != len(first):
            raise InputError(
                f'{what} has {len(tensor)} rows, and the input "{first_name}" has {len(first)}. '
                "Each needs the batch as its first axis. Keep what all rows share in a buffer."
            )
        dtype = float_type if tensor.is_floating_point() else tensor.dtype
        with torch.inference_mode(False):
            examples[name] = tensor.detach().to("cpu", dtype).clone(memory_format=torch.contiguous_format)
    return examples


def _trace(loan: Loan, examples: Mapping[str, torch.Tensor], any_batch: bool, padding: Padding = NO_PADDING) -> Traced:
    tensors, with_loss = list(examples.values()), loan.network.with_loss
    free_axes = [int(any_batch) + (name in padding.values) for name in examples]
    training = trace(loan, tensors, True, free_axes, with_loss)
    refuse_broadcast(training)
    try:
        in_use = trace(loan, tensors, False, free_axes, with_loss) if training.depends_on_mode else training
    except TraceError:
        # The loss may need what the module gives only in training, such as an auxiliary head's scores.
        in_use = trace(loan, tensors, False, free_axes, False)
    padding.dimensions(list(examples), in_use.inputs)  # to refuse what only that pass cannot take
    lengths = padding.dimensions(list(examples), training.inputs)
    batch = Dim("batch") if any_batch else len(tensors[0])
    return Traced(examples, batch, loan.weights, training, in_use, padding, lengths)


def _trace_fixed(loan: Loan, examples: Mapping[str, torch.Tensor]) -> Traced:
    # The example's own fault, such as a wrong shape, is clearer from PyTorch than from its tracer.
    with loan.lent(True) as network, reference.blaming_the_module():
        network(*(example.clone() for example in examples.values()))
    return _trace(loan, examples, any_batch=False)

"""What takes the place, while a model is traced, of the parts of PyTorch that torch.export handles badly."""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.nn.utils import rnn
from torch.utils._pytree import tree_map_only

from bivy._torch.branches import RandomBranches
from bivy._torch.counting import BUILTINS, with_counted_rows
from bivy._torch.places import users_line
from bivy._torch.regions import marking_regions
from bivy._torch.rewritten import REWRITTEN
from bivy._torch.rules.norms import CUMULATIVE

# PyTorch finds a recurrent layer's shapes by unrolling it, at a third of a second for each step.
_LIBRARY = torch.library.Library("bivy", "DEF")
_LIBRARY.define(
    "recurrent(str cell, Tensor x, Tensor[] states, Tensor[] weights, Tensor? lengths, bool has_biases, int layers,"
    " float dropout, bool bidirectional, bool batch_first) -> (Tensor, Tensor, Tensor)"
)
_CELLS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}
# The tracer finds their shapes with code that takes the reduction for a string, and so fails or gets them wrong.
_MISREAD_LOSSES = [
    getattr(torch.ops.aten, name).default for name in ("nll_loss", "hinge_embedding_loss", "margin_ranking_loss")
]
_IN_PLACE = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__")
_TRANSPOSES = (torch.Tensor.T.__get__, torch.Tensor.mT.__get__)


def _recurrent_shapes(_cell: str, x: torch.Tensor, states: Sequence[torch.Tensor], *rest: Any) -> tuple[Any, ...]:
    width = states[0].shape[2] * (2 if rest[-2] else 1)
    return x.new_empty(*x.shape[:2], width), x.new_empty(states[0].shape), x.new_empty(states[-1].shape)


torch.library.register_fake("bivy::recurrent", _recurrent_shapes, lib=_LIBRARY)


@dataclass(frozen=True)
class _Packed:
    """A packed sequence, kept padded as [batch, steps, ...]."""

    padded: torch.Tensor
    lengths: torch.Tensor


def _pack(input: torch.Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True) -> _Packed:
    return _Packed(input if batch_first else input.transpose(0, 1), torch.as_tensor(lengths).long())


def _unpack(
    seen: "Seen",
    sequence: _Packed,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    padded = sequence.padded
    if total_length is None:
        seen.unpacks_to_longest = True
    else:
        padded = functional.pad(padded, [0, 0] * (padded.ndim - 2) + [0, total_length - padded.shape[1]])
    beyond = torch.arange(padded.shape[1]) >= sequence.lengths[:, None]
    padded = padded.masked_fill(beyond[(..., *[None] * (padded.ndim - 2))], padding_value)
    return padded if batch_first else padded.transpose(0, 1), sequence.lengths


def _gradients_are_off() -> bool:
    """Not so within a custom function's forward(), whose own gradient is the best guess at its backward()."""
    in_custom_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return not torch.is_grad_enabled() and not in_custom_function


def _without_gradients(call: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Says with detach what no_grad says, since the trace forgets no_grad."""
    name = getattr(function, "__name__", "")
    if name in ("__get__", "__set__") and function not in _TRANSPOSES and function not in REWRITTEN:
        return call(function, args, kwargs)
    detached, kwargs = tree_map_only(torch.Tensor, lambda x: x.detach() if x.requires_grad else x, (args, kwargs))
    in_place = kwargs.get("inplace") or name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
    x = args[0] if args else None
    if not in_place or not isinstance(x, torch.Tensor) or x.is_leaf:
        return call(function, detached, kwargs)
    # The values change, and the gradient passes as if they had not.
    changed = x.detach().clone()
    call(function, (changed, *detached[1:]), kwargs)
    with torch.enable_grad():
        return x.copy_(changed + (x - x.detach()))


@dataclass
class Seen:
    """What came to light during a trace."""

    mode_matters: bool
    """If nothing reads Module.training, one trace serves both training and use."""
    batch_fixed_at: str | None = None
    unpacks_to_longest: bool = False
    """pad_packed_sequence had no total_length, and gave all the steps that were packed."""
    branches: int = 0
    """The network gives the condition of each random branch, before its own results."""


class StandIns(torch.overrides.TorchFunctionMode):
    """Enter it within the traced forward(), so that it sees each call before torch.export does."""

    def __init__(self, seen: Seen) -> None:
        super().__init__()
        self.batches: list[torch.SymInt] = []
        self._seen = seen
        self._lengths: torch.Tensor | None = None
        self._counts: dict[str, torch.SymInt] = {}

    def __torch_function__(self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if _gradients_are_off():
            return _without_gradients(self._call, function, args, kwargs or {})
        return self._call(function, args, kwargs or {})

    def _call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            args = (args[0], with_counted_rows(args[1]), *args[2:])
        if function in _CELLS:
            return self._recurrent(_CELLS[function], *args)
        result = REWRITTEN.get(function, function)(*args, **kwargs)
        if not self._seen.batch_fixed_at and any(batch.node.expr.is_number for batch in self.batches):
            self._seen.batch_fixed_at = users_line(traceback.extract_stack())
        if function in (torch.Tensor.__getitem__, torch.Tensor.masked_select, torch.masked_select) and len(args) > 1:
            self._share_count(args[1][0] if isinstance(args[1], tuple) and args[1] else args[1], result)
        return result

    def _recurrent(self, cell: str, x: torch.Tensor, state: Any, weights: Any, *settings: Any) -> tuple[Any, ...]:
        has_biases, layers, dropout, training, bidirectional, batch_first = settings
        states = list(state) if cell == "lstm" else [state]
        layout = (has_biases, layers, dropout * training, bidirectional, batch_first)
        return tuple(torch.ops.bivy.recurrent(cell, x, states, weights, self._lengths, *layout))[: 1 + len(states)]

    def _share_count(self, mask: object, selected: torch.Tensor) -> None:
        """Lets x[mask] meet y[mask]. Whether the two masks are the same is checked when they do."""
        if isinstance(mask, torch.Tensor) and mask.dtype == torch.bool and mask.ndim and selected.ndim:
            count = selected.shape[0]
            if isinstance(count, torch.SymInt):
                torch._check(count > 0)
                torch._check(count == self._counts.setdefault(str(mask.shape), count))

    def with_packed(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(forward)
        def run(layer: torch.nn.RNNBase, input: Any, hx: Any = None) -> Any:
            if not isinstance(input, _Packed):
                return forward(layer, input, hx)
            with mock.patch.object(self, "_lengths", input.lengths), mock.patch.object(layer, "batch_first", True):
                outputs, state = forward(layer, input.padded, hx)
            return replace(input, padded=outputs), state

        return run


class _ModeWatch:
    """Takes the place of Module.training."""

    def __init__(self, seen: Seen) -> None:
        self._seen = seen

    def __get__(self, module: torch.nn.Module | None, _owner: object = None) -> Any:
        self._seen.mode_matters = True
        return self if module is None else vars(module).get("training", True)

    def __set__(self, module: torch.nn.Module, training: bool) -> None:
        vars(module)["training"] = training


@contextlib.contextmanager
def standing_in(network: torch.nn.Module, flipped: Container[int]) -> Iterator[Seen]:
    """Prepares a lent network for one trace, in which these random branches go their less likely way."""
    seen = Seen(mode_matters=any(type(module).train is not torch.nn.Module.train for module in network.modules()))
    mode, forward = StandIns(seen), network.forward

    def traced_forward(*tensors: torch.Tensor) -> Any:
        mode.batches = [tensor.shape[0] for tensor in tensors if isinstance(tensor.shape[0], torch.SymInt)]
        with mode, mock.patch.object(torch.nn.Module, "training", _ModeWatch(seen), create=True):
            buffers = [(module, dict(module._buffers)) for module in network.modules()]
            with RandomBranches(flipped) as branches, marking_regions():
                result = forward(*tensors)
            for module, before in buffers:
                _change_in_place(module, before)
            seen.branches = len(branches.conditions)
            return *branches.conditions, *result

    network.forward = traced_forward
    for module in network.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm) and module.momentum is None:
            module.momentum = CUMULATIVE
    packing = {rnn.pack_padded_sequence: _pack, rnn.pad_packed_sequence: functools.partial(_unpack, seen)}
    with contextlib.ExitStack() as patches:

        def patch(owner: object, name: str, stand_in: object) -> None:
            patches.enter_context(mock.patch.object(owner, name, stand_in))

        # These two look at a tensor's values, only to choose a faster kernel or to check an argument.
        patch(torch.nn.modules.transformer, "_detect_is_causal_mask", lambda _mask, said, _size=None: said is True)
        patch(torch.distributions.Distribution, "_validate_args", False)
        for loss in _MISREAD_LOSSES:
            if loss in decomposition_table:
                patches.callback(decomposition_table.__setitem__, loss, decomposition_table.pop(loss))
        for layer in (torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM):
            patch(layer, "forward", mode.with_packed(layer.forward))
        for names in [vars(rnn), *_user_namespaces(network)]:
            changes = {name: new for name, new in BUILTINS.items() if name not in names and names is not vars(rnn)}
            changes |= {name: new for name, held in names.items() for old, new in packing.items() if held is old}
            for name, new in changes.items():
                if name in names:
                    patches.callback(names.__setitem__, name, names[name])
                else:
                    patches.callback(names.pop, name)
                names[name] = new
        yield seen


def _change_in_place(module: torch.nn.Module, before: dict[str, Any]) -> None:
    """Turns `self.buffer = new` into a copy. torch.export sees that assignment only in the outermost module."""
    for name, old in before.items():
        new = module._buffers.get(name)
        if old is not None and new is not None and new is not old and new.shape == old.shape:
            module._buffers[name] = old.copy_(new.detach())


def _user_namespaces(network: torch.nn.Module) -> list[dict[str, Any]]:
    """The globals of the code that the network's modules are written in, PyTorch's own aside."""
    functions = [
        inspect.unwrap(function)
        for module in network.modules()
        for function in (inspect.getattr_static(type(module), "forward"), *vars(module).values())
        if inspect.isfunction(function) or inspect.ismethod(function)
    ]
    spaces = {
        id(function.__globals__): function.__globals__ for function in functions if hasattr(function, "__globals__")
    }
    return [names for names in spaces.values() if names.get("__name__", "").split(".")[0] not in ("torch", "bivy")]

"""How the inputs reach forward()."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import torch

from bivy._binding import bind, resembles, unclear


@dataclass(frozen=True)
class Arguments:
    """Names of inputs."""

    positional: Sequence[str]
    keywords: Sequence[str]

    def call(self, module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], /, **more: torch.Tensor) -> Any:
        keywords = {name: tensors[name] for name in self.keywords}
        return module(*(tensors[name] for name in self.positional), **keywords, **more)


def takes_keyword(module: torch.nn.Module, name: str) -> bool:
    """Whether forward() has such a parameter, and can do without it."""
    return any(p.name == name and p.default is not p.empty for p in _parameters_reached(module, [name]))


def arguments_of(module: torch.nn.Module, names: Sequence[str]) -> Arguments:
    parameters = _parameters_reached(module, names)
    kinds = {parameter.kind for parameter in parameters}
    slots = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)}
    if len(names) == 1 and slots and next(iter(slots.values())).default is Parameter.empty:
        return Arguments(names, ())
    keyword_only = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    keywords = [name for name in names if name in keyword_only]
    rest = [name for name in names if name not in keyword_only]

    # Where there are more inputs than parameters, the last that have no parameter's name go to *args or **kwargs.
    unknown = [name for name in rest if name not in slots]
    surplus = unknown[len(unknown) - max(len(rest) - len(slots), 0) :]
    if surplus and not kinds & {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}:
        raise unclear(surplus[0], names, [*slots, *keyword_only], "forward()")
    bound = bind([name for name in rest if name not in surplus], list(slots), "forward()")
    if Parameter.VAR_KEYWORD in kinds and len(unknown) < len(names):
        # Beside inputs that go by name, another could be meant for **kwargs as well as for the next optional parameter.
        for slot, name in bound.items():
            if slots[slot].default is not Parameter.empty and slot != next(iter(slots)) and not resembles(name, slot):
                raise unclear(name, names, [*slots, *keyword_only], "forward()")

    # By position as far as that goes, since hooks and wrappers may look only there.
    leading = next((place for place, slot in enumerate(slots) if slot not in bound), len(slots))
    positional = [bound[slot] for slot in list(slots)[:leading]]
    keywords += [bound[slot] for slot in list(slots)[leading:] if slot in bound]
    if Parameter.VAR_POSITIONAL in kinds:
        return Arguments([*positional, *surplus], keywords)
    return Arguments(positional, [*keywords, *surplus])


def _parameters(module: torch.nn.Module) -> list[Parameter]:
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):
        return [Parameter("inputs", Parameter.VAR_POSITIONAL)]


def _parameters_reached(module: torch.nn.Module, names: Sequence[str]) -> list[Parameter]:
    """A forward(*args, **kwargs) passes them on: to the first layer that has parameters of those names, if any has."""
    own = _parameters(module)
    if [parameter.kind for parameter in own] != [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]:
        return own
    inner = [parameters for parameters in map(_parameters, module.modules()) if parameters]
    for enough in (all, any):
        for parameters in inner:
            known = {parameter.name for parameter in parameters}
            if len(known) >= len(names) and enough(name in known for name in names):
                return parameters
    return own

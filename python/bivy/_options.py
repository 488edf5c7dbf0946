"""Turns keywords into a job's dotted keys and plain values. The engine's table of options judges them."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bivy._errors import InputError, did_you_mean
from bivy._staging import Stage, is_path, is_table, path_text

WORKER_OPTIONS = ("workers", "on", "min_workers", "memory", "wait", "listen", "advertise", "ports", "cluster")
# A frame's columns may be named by anything, and go by the text of that.
_COLUMN_KEYS = ("label", "weight", "exposure", "valid_group", "valid_time", "inputs")
_PATH_KEYS = ("out", "model", "model.name", "init_from", "bad_rows", "cache", "stream.config", "valid")


def dotted(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same options, with nested keys and those of `set` spelled out. None leaves an option at its default."""
    more = options.get("set") or {}
    if not isinstance(more, Mapping):
        raise InputError('set must be a dict, such as {"optimizer.momentum": 0.9}.')
    return dict([*_leaves({**options, "set": None}, ""), *_leaves(more, "")])


def flatten(options: Mapping[str, Any], stage: Stage, only: Sequence[str] | None = None) -> list[tuple[str, Any]]:
    """Pairs of a key and a value, in order. `only` limits the first words."""
    pairs = dotted(options).items()
    for key, _ in pairs:
        if only is not None and key.split(".")[0] not in only:
            raise InputError(f'there is no option "{key}" here.{did_you_mean(key, only)} There are {", ".join(only)}.')
    stage.column_names = dict(pairs).get("column_names", stage.column_names)
    return [(key, _value(key, value, stage)) for key, value in pairs]


def _leaves(table: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in {"valid", "class_weights"}:
            yield from _leaves(value, f"{key}.")
        elif value is not None:
            yield key, value


def column_names(given: Any) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str | tuple)
    return [str(name) for name in (given if several else [given])]


def _value(key: str, given: Any, stage: Stage) -> Any:
    if hasattr(given, "_file"):  # a model
        return given._file(stage)
    if key in _PATH_KEYS and is_path(given):
        return path_text(given)
    if key == "valid" and (is_table(given) or isinstance(given, Iterable)):
        return stage.paths(given, "validation")
    if key.startswith("inputs.") and not isinstance(given, str):
        return column_names(list(given) if isinstance(given, tuple) else given)
    if key in {"users", "items"}:
        return stage.paths(given, key)
    if key in {"ignore", "text"} or (key == "label" and isinstance(given, list)):
        return column_names(list(given) if isinstance(given, tuple) else given)
    if key == "class_weights" and isinstance(given, Mapping):
        return [f"{str(name).lower() if isinstance(name, bool) else name}:{weight}" for name, weight in given.items()]
    if key in {"image.mean", "image.std"} and isinstance(given, int):
        return str(given)
    if key in _COLUMN_KEYS and not isinstance(given, list):
        return str(given)
    if key == "model" and any(hasattr(given, method) for method in ("forward", "layers", "set_output")):
        raise InputError("model must be imported first, with bivy.from_torch, bivy.from_keras or bivy.Model(graph).")
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, Iterable) and not is_path(given):
        items = [_scalar(key, item) for item in given]
        if key.startswith("image.") or key in {"model.classes", "model.quantiles"}:
            return [str(item) for item in items]
        if not {type(item) for item in items} <= {int} and not all(isinstance(item, str) for item in items):
            raise InputError(f"{key} cannot be {given!r}. List only text, or only whole numbers.")
        return items
    return _scalar(key, given)


def _scalar(key: str, given: Any) -> bool | int | float | str:
    if isinstance(given, np.floating):
        given = float(str(given))  # float32's 0.1 means 0.1
    elif isinstance(given, np.generic):
        given = given.item()
    if isinstance(given, str | bool):
        return given
    if isinstance(given, int | float):
        # What JSON cannot carry goes as text, for the engine to refuse in its own words.
        return given if (abs(given) < 2**63 if isinstance(given, int) else math.isfinite(given)) else str(given)
    if is_path(given):
        return path_text(given)
    if isinstance(given, datetime.timedelta):
        return f"{given.total_seconds()}s"
    if isinstance(given, datetime.date):
        return given.isoformat()
    raise InputError(f"{key} cannot be a {type(given).__name__}. Give text, a number, a list or a dict.")

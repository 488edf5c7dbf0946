"""The exceptions that Bivy raises."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class Error(Exception):
    """The root of Bivy's exceptions. Raised as it is when the world is at fault: a full disk, a loss that diverged."""

    __module__ = "bivy"


class InputError(Error, ValueError):
    """The data, the model or the options are at fault. The message names the place and the remedy."""

    __module__ = "bivy"


def result_of(reply: Mapping[str, Any]) -> Any:
    """What a reply from the library or the engine holds, or its error, raised."""
    if "error" in reply:
        raise (InputError if reply["input"] else Error)(reply["error"])
    return reply["result"]


def did_you_mean(given: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(given, list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""

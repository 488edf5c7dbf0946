"""Shows the engine's notes and progress on Python's own standard error, wherever that leads."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

_ERASE_LINE = "\r\x1b[K"
_NOTEBOOK_COLUMNS = 100
_USUAL_COLUMNS = 80


class Screen:
    """A listener for `Engine.ask`. The engine draws the bar, as it does for the command line."""

    def __init__(self, verbose: bool, reword: Callable[[str], str]) -> None:
        self._stream = sys.stderr if verbose else None
        self._reword = reword
        self._in_notebook = any(kind.__module__.startswith("ipykernel") for kind in type(self._stream).__mro__)

    @property
    def columns(self) -> int:
        """The width of a line that can be redrawn, or 0 if none can."""
        if self._in_notebook:
            return _NOTEBOOK_COLUMNS
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if self._stream and os.environ.get("TERM") != "dumb":
                return os.get_terminal_size(self._stream.fileno()).columns or _USUAL_COLUMNS
        return 0

    def __call__(self, message: dict[str, Any]) -> None:
        if self._stream is None or not message.keys() & {"shown", "note"}:
            return
        text = self._reword(message["shown"] if "shown" in message else message["note"] + "\n")
        if self._in_notebook:
            # A notebook goes back to the start of a line, but cannot erase it.
            text = text.replace(_ERASE_LINE, "\r" + " " * _NOTEBOOK_COLUMNS + "\r")
        # Nobody watching is no reason to end a job.
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(text)
            self._stream.flush()

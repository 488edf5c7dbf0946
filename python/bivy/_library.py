"""The shared library that builds graphs. Its source is in python/native."""

from __future__ import annotations

import ctypes
import functools
import weakref

from bivy import _locate


@functools.cache
def _load() -> ctypes.PyDLL:
    # A PyDLL keeps the interpreter's lock through a call, so no two threads are ever inside one graph.
    library = ctypes.PyDLL(str(_locate.library()))
    library.bivy_open.argtypes, library.bivy_open.restype = [], ctypes.c_void_p
    library.bivy_close.argtypes, library.bivy_close.restype = [ctypes.c_void_p], None
    library.bivy_call.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    library.bivy_call.restype = ctypes.c_char_p
    return library


class Builder:
    """Owns one C++ graph."""

    def __init__(self) -> None:
        self._address = _load().bivy_open()
        # Not at exit, when another thread may still be using it.
        weakref.finalize(self, _load().bivy_close, self._address).atexit = False  # type: ignore[misc]

    def __reduce__(self) -> str:
        raise TypeError("a bivy.Graph cannot be copied or pickled. Save it with bivy.Model(graph).save(path).")

    def call(self, name: str, arguments: str) -> bytes:
        """JSON in, JSON out."""
        reply: bytes = _load().bivy_call(self._address, name.encode(), arguments.encode())
        return reply

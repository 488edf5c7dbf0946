"""The child process that runs everything, and Python's end of its socket. src/cli/engine is the other end."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from bivy import _locate
from bivy._arrays import Array
from bivy._errors import Error, result_of
from bivy._spark_session import storage_variables

# Goes up with any change to the messages. src/cli/engine/serve.cpp has the same number.
PROTOCOL = 9

_LENGTH = struct.Struct("=Q")
_LOG_TAIL_BYTES = 2000
_EXIT_SECONDS = 5
_POLL_MILLISECONDS = 200

# Is given each message that comes before the reply: {"note": line}, {"shown": text}, {"launch": order},
# {"pull": request}, {"read_again": path} or {"validated": line}.
# While none comes, it is given {} a few times a second.
Listener: TypeAlias = Callable[[dict[str, Any]], None]


class Reply(NamedTuple):
    result: Any
    tensors: dict[str, Array]


class Engine:
    """One `bivy engine` process. It ends when this is closed or dropped, or when Python ends in any way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owner = os.getpid()
        self._unanswered = 0
        with _forking, contextlib.ExitStack() as on_failure:
            # A file, as a pipe that nobody reads would fill up.
            self._log = on_failure.enter_context(tempfile.TemporaryFile())
            self._socket, theirs = socket.socketpair()
            on_failure.enter_context(self._socket).settimeout(None)
            with theirs:
                self._process = _start(theirs, self._log)
            on_failure.pop_all()
            self._end = weakref.finalize(self, _end, self._process, self._socket, self._log)
            _engines.add(self)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        try:
            hello = self.ask("hello").result
            if hello["protocol"] != PROTOCOL:
                raise Error(
                    f"{_locate.program()} is of Bivy {hello['version']}, unlike this package. Install it again."
                )
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._end()

    def check_owner(self) -> None:
        if self._owner != os.getpid():
            raise Error("this session belongs to the process that opened it. Open another after a fork.")

    def ask(
        self, name: str, tensors: Mapping[str, Array] | None = None, listener: Listener | None = None, /, **fields: Any
    ) -> Reply:
        """Has a handler of src/cli/engine/serve.cpp answer `fields` and `tensors`, which are dense arrays."""
        self.check_owner()
        tensors = tensors or {}
        entries = [(key, array.dtype.name, array.shape) for key, array in tensors.items()]
        header = json.dumps([{"do": name, **fields}, entries], allow_nan=False).encode()
        with self._lock:
            if not self._end.alive:
                raise Error("this session is closed.")
            self._last_reply(None)  # to a request whose wait was interrupted
            with self._whole_message():
                self._socket.sendall(_LENGTH.pack(len(header)) + header, socket.MSG_NOSIGNAL)
                for array in tensors.values():
                    self._socket.sendall(_bytes_of(array), socket.MSG_NOSIGNAL)
                self._unanswered += 1
            body, results = self._last_reply(listener)
        return Reply(result_of(body), results)

    def stop(self, listener: Listener | None = None) -> None:
        """Hangs up, and waits while a running job writes its checkpoint. If that is interrupted, kills the job."""
        try:
            with self._lock, contextlib.suppress(Error, OSError):
                self._socket.shutdown(socket.SHUT_WR)
                self._last_reply(listener)
            self._process.wait()
        except BaseException:
            _kill(self._process)
            raise
        finally:
            self.close()

    def _last_reply(self, listener: Listener | None) -> tuple[dict[str, Any], dict[str, Array]]:
        body: dict[str, Any] = {}
        tensors: dict[str, Array] = {}
        while self._unanswered:
            self._wait(listener)
            with self._whole_message():
                (length,) = _LENGTH.unpack(self._read("uint8", [_LENGTH.size]).tobytes())
                body, entries = json.loads(self._read("uint8", [length]).tobytes())
                tensors = {name: self._read(dtype, shape) for name, dtype, shape in entries}
                is_reply = "result" in body or "error" in body
                self._unanswered -= is_reply
            if listener and not is_reply:
                listener(body)
        return body, tensors

    def _wait(self, listener: Listener | None) -> None:
        # In short waits, since a Ctrl-C that another thread catches, or that a notebook only simulates, ends none.
        while not self._poller.poll(_POLL_MILLISECONDS):
            if not self._end.alive:
                raise Error("this session is closed.")
            if listener:
                listener({})

    def _read(self, dtype: str, shape: list[int]) -> Array:
        array = np.empty(shape, dtype)
        rest = _bytes_of(array)
        while rest:
            count = self._socket.recv_into(rest)
            if count == 0:
                raise ConnectionResetError
            rest = rest[count:]
        return array

    @contextlib.contextmanager
    def _whole_message(self) -> Iterator[None]:
        """Nothing can follow half a message, so whatever goes wrong in here ends the engine."""
        with _interrupt_deferred():
            try:
                yield
            except (OSError, ValueError):
                raise self._loss() from None
            except BaseException:
                self.close()
                raise

    def _loss(self) -> Error:
        if not self._end.alive:
            return Error("this session is closed.")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        status = self._process.returncode or 0
        how = (
            f"was ended by signal {-status} ({signal.strsignal(-status)})"
            if status < 0
            else f"ended with status {status}"
        )
        hint = " The machine may have run out of memory." if status == -signal.SIGKILL else ""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        tail = self._log.read().decode(errors="replace").strip()
        self.close()
        return Error(f"Bivy's engine {how}.{hint}" + (f" Its last words:\n{tail}" if tail else ""))


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds a Ctrl-C back until the end. A second one gets through."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    held: list[tuple[Any, ...]] = []

    def hold(*arguments: Any) -> None:
        held.append(arguments)
        if len(held) > 1:
            usual(*arguments)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if held:
        usual(*held[0])


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _start(connection: socket.socket, log: IO[bytes]) -> subprocess.Popen[bytes]:
    connection.settimeout(None)
    command = [str(_locate.program()), "engine"]
    environment = {"BIVY_PYTHON": sys.executable, **os.environ}  # the one that has Dask or Ray
    environment |= storage_variables()
    try:
        # In a session of its own, a terminal's Ctrl-C reaches only Python.
        return subprocess.Popen(
            command, stdin=connection.fileno(), stdout=log, stderr=log, env=environment, start_new_session=True
        )
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}.") from None


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _end(process: subprocess.Popen[bytes], connection: socket.socket, log: IO[bytes]) -> None:
    with connection, log, contextlib.suppress(OSError, subprocess.TimeoutExpired):
        connection.shutdown(socket.SHUT_RDWR)
        process.wait(_EXIT_SECONDS)


def _disown_engines() -> None:
    """In a forked child, whose copies of the sockets would keep the engines alive after the parent."""
    for engine in _engines:
        engine._end.detach()
        engine._socket.close()
        engine._log.close()
        engine._process.returncode = 0
    _forking.release()


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
# Keeps a fork on another thread from copying a socket that is not yet in `_engines`.
_forking = threading.Lock()
os.register_at_fork(before=_forking.acquire, after_in_parent=_forking.release, after_in_child=_disown_engines)

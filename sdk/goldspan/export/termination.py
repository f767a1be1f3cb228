"""Runs a last flush when a signal is about to end the process, which skips every exit handler.

SIGTERM is how `multiprocessing.Pool` ends its workers, and how systemd and Kubernetes end a script.
SIGHUP comes when its terminal closes. We catch them only while spans wait to be sent, and only in
place of the default action. At all other times the kernel ends the process without our help.

The handler is an ordinary Python one, which runs in the main thread. In case that thread is in a
long call to C, Python's wakeup descriptor also tells a thread of ours. Either one flushes, restores
the default action and sends the signal again.
"""

import ctypes
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from goldspan import private_apis

SIGNALS = () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)


class TerminationHook:
    def __init__(self, has_spans: Callable[[], bool], flush: Callable[[], None]) -> None:
        """Raises AttributeError on a Python other than CPython."""
        self._has_spans, self._flush = has_spans, flush
        # Unlike the `signal` module, these work in any thread, and see handlers that C code set.
        number, action = ctypes.c_int, ctypes.c_void_p  # The default action is None.
        self._get_action = _c_function("PyOS_getsig", action, number)
        self._set_action = _c_function("PyOS_setsig", action, number, action)
        self._handler = private_apis.hidden_signal_handler(self._flush_and_die)
        self._python_action: int | None = None  # The C function behind every Python handler.
        self._sockets: tuple[socket.socket, socket.socket] | None = None
        self._updating = threading.Lock()
        self._forking = threading.local()
        if SIGNALS:
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork,
                after_in_child=self._after_fork_in_child,
            )

    def update(self) -> None:
        """Catches the signals if spans wait, and gives them back if none does. It never blocks."""
        while self._updating.acquire(blocking=False):
            has_spans = self._has_spans()
            try:
                if threading.get_ident() == threading.main_thread().ident:
                    self._prepare(has_spans)
                for number in SIGNALS:
                    (self._catch if has_spans else self._give_back)(number)
            except (OSError, RuntimeError, ValueError):  # No descriptor or thread can be had.
                return
            finally:
                self._updating.release()
            if has_spans == self._has_spans():  # Or another thread's update found the lock taken.
                return

    def _is_registered(self, number: int) -> bool:
        return private_apis.signal_handler(number) is self._handler

    def _prepare(self, has_spans: bool) -> None:
        """What only the main thread can do: enter our handler in Python's table, and watch."""
        for number in SIGNALS:
            is_free = not self._is_registered(number) and self._get_action(number) is None
            if is_free and private_apis.set_signal_handler(number, self._handler):
                self._python_action = self._set_action(number, None)
                self._stop_watching()  # It may yet read a signal that was the previous handler's.
        # Trio warns if it finds the wakeup descriptor set, so it gets the chance to be first.
        if any(map(self._is_registered, SIGNALS)) and (has_spans or "trio" not in sys.modules):
            self._start_watching()

    def _catch(self, number: int) -> None:
        if not self._is_registered(number):
            self._follow_uvicorn(number)
        elif self._get_action(number) is None:
            self._set_action(number, self._python_action)

    def _give_back(self, number: int) -> None:
        if self._is_registered(number) and self._get_action(number) == self._python_action:
            previous = self._set_action(number, None)
            if not self._is_registered(number):  # The main thread has just set a handler.
                self._set_action(number, previous)

    def _follow_uvicorn(self, number: int) -> None:
        """After its shutdown, uvicorn restores the default action and raises the signal again."""
        server: Any = getattr(signal.getsignal(number), "__self__", None)
        libraries = {base.__module__.partition(".")[0] for base in type(server).__mro__}
        if "uvicorn" not in libraries or "shutdown" in vars(server):
            return
        if shutdown := getattr(server, "shutdown", None):

            async def shutdown_and_flush(*args: Any, **kwargs: Any) -> None:
                try:
                    await shutdown(*args, **kwargs)
                finally:
                    self._flush()

            server.shutdown = shutdown_and_flush

    def _start_watching(self) -> None:
        if not self._sockets:
            reader, writer = socket.socketpair()
            reader.setblocking(True)
            writer.setblocking(False)
            name = "goldspan-signals"
            threading.Thread(target=self._watch, args=(reader,), name=name, daemon=True).start()
            self._sockets = reader, writer
            _replace_wakeup(-1, writer.fileno())

    def _stop_watching(self) -> None:
        if self._sockets:
            writer, self._sockets = self._sockets[1], None
            _replace_wakeup(writer.fileno(), -1)
            writer.close()

    def _watch(self, reader: socket.socket) -> None:
        with suppress(OSError), reader:
            while received := reader.recv(1):
                if reader in (self._sockets or ()) and self._is_registered(received[0]):
                    self._flush_and_die(received[0])

    def _flush_and_die(self, number: int, _frame: object = None) -> None:
        try:
            self._flush()
        finally:
            self._set_action(number, None)
            os.kill(os.getpid(), number)

    def _before_fork(self) -> None:
        """Until a child has given the signals back, one of them would wake the parent's thread."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)

    def _after_fork(self) -> None:
        if (mask := vars(self._forking).pop("mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _after_fork_in_child(self) -> None:
        self._updating = threading.Lock()
        for number in SIGNALS:
            self._give_back(number)
        with suppress(OSError, ValueError):  # The application may have closed a descriptor.
            if self._sockets:
                self._sockets[0].close()
            self._stop_watching()
        self._after_fork()


def _replace_wakeup(old: int, new: int) -> None:
    """A process has one such descriptor. If an event loop has set it, it stays the loop's."""
    if (found := signal.set_wakeup_fd(new)) != old:
        signal.set_wakeup_fd(found, warn_on_full_buffer=False)


def _c_function(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))

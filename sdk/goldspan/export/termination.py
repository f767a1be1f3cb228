"""Runs a last flush when a signal is about to end the process, which skips every exit handler.

SIGTERM is how `multiprocessing.Pool` ends its workers, and how systemd and Kubernetes end a script.
SIGHUP comes when its terminal closes.
The process still dies of the signal. A handler of the application's own is left alone, because
such a process leaves through `sys.exit`, and so runs the exit handlers.
"""

import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from goldspan import private_apis

# On Windows, no process sees these.
SIGNALS = (signal.SIGTERM, signal.SIGHUP) if hasattr(faulthandler, "register") else ()


class TerminationHook:
    def __init__(self, number: signal.Signals, flush: Callable[[], object]) -> None:
        # Slow to import. The sending thread must not do it: it would hold a lock during a fork.
        import ctypes
        import socket

        self._number, self._flush, self._socketpair = number, flush, socket.socketpair
        # These two see handlers that C code has set, and work in any thread.
        self._get_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
            ("PyOS_getsig", ctypes.pythonapi)
        )
        self._set_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
            ("PyOS_setsig", ctypes.pythonapi)
        )
        self._sockets: tuple[socket.socket, socket.socket] | None = None
        self._action: int | None = None  # The address of the C handler that we installed.
        self._installing = threading.Lock()
        self._dying = threading.RLock()
        self._forking = threading.local()
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=self._after_fork,
            after_in_child=self._after_fork_in_child,
        )

    def install(self) -> None:
        """Takes over the signal if it has its default action. It never waits for a lock."""
        if not self._installing.acquire(blocking=False):
            return
        try:
            if self._get_action(self._number) is None:
                self._replace_default_action()
            else:
                self._follow_uvicorn()
        except (OSError, RuntimeError):  # No descriptor is left, or the interpreter is ending.
            pass
        finally:
            self._installing.release()

    def wait(self) -> None:
        """Keeps a process that has had the signal from exiting normally in the meantime."""
        with self._dying:
            pass

    def _replace_default_action(self) -> None:
        # Python runs a handler only in the main thread, and not while that is in a call to C.
        # So faulthandler, whose handler is written in C, also wakes a thread through a socket.
        if self._sockets is None:
            reader, writer = self._socketpair()
            reader.setblocking(True)
            writer.setblocking(False)
            name = f"goldspan-{self._number.name.lower()}"
            threading.Thread(target=self._watch, args=(reader,), name=name, daemon=True).start()
            self._sockets = reader, writer
        faulthandler.unregister(self._number)  # Or a second `register` would install nothing.
        self._set_action(self._number, None)
        in_main_thread = private_apis.set_hidden_signal_handler(self._number, self._die)
        # Reading the frames of other threads while they run can crash the process.
        faulthandler.register(
            self._number, self._sockets[1].fileno(), all_threads=False, chain=in_main_thread
        )
        self._action = self._get_action(self._number)

    def _follow_uvicorn(self) -> None:
        """After its shutdown, uvicorn restores the default action and raises the signal again."""
        server: Any = getattr(signal.getsignal(self._number), "__self__", None)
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

    def _watch(self, reader: Any) -> None:
        with suppress(OSError):
            if reader.recv(1):
                self._die()

    def _die(self, *_: object) -> None:
        with self._dying:
            try:
                self._flush()
            finally:
                self._set_action(self._number, None)
                os.kill(os.getpid(), self._number)

    def _before_fork(self) -> None:
        """Until a child has dropped our handler, its signal would wake the parent's thread."""
        if self._sockets:
            self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [self._number])

    def _after_fork(self) -> None:
        if (mask := vars(self._forking).pop("mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _after_fork_in_child(self) -> None:
        self._installing, self._dying = threading.Lock(), threading.RLock()
        if self._action and self._get_action(self._number) == self._action:
            faulthandler.unregister(self._number)
            signal.signal(self._number, signal.SIG_DFL)
        for end in self._sockets or ():
            end.close()
        self._sockets = self._action = None
        self._after_fork()

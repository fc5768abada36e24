"""Running a fit so that Ctrl-C can stop it."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from . import _core

T = TypeVar("T")

# Seconds between looks for a signal that does not end a wait by itself, as on Windows.
_LOOK = 0.1
# Seconds that an interrupted fit is waited for. If it needs longer, it ends in the background.
_GRACE = 0.4

# The inboxes of the threads that are waiting for a fit. A new thread would cost a short one a twentieth of its time.
_idle: list[SimpleQueue[Callable[[], None]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _borrow_thread() -> SimpleQueue[Callable[[], None]]:
    with suppress(IndexError):
        return _idle.pop()
    inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            inbox.get()()

    Thread(target=serve, name="layerwise", daemon=True).start()
    return inbox


class Job:
    """A fit on a thread of its own, while the caller's thread waits, handles signals and runs the caller's code."""

    def __init__(self) -> None:
        self._interrupt = _core.Interrupt()
        self._requests: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[Any] | None] = SimpleQueue()

    def run(self, work: Callable[[_core.Interrupt], T]) -> T:
        outcome: Future[T] = Future()
        inbox = _borrow_thread()

        def perform() -> None:
            try:
                outcome.set_result(work(self._interrupt))
            except BaseException as error:
                outcome.set_exception(error)
            _idle.append(inbox)
            self._requests.put(None)

        try:
            inbox.put(perform)
            while (request := self._next_request()) is not None:
                self._replies.put((request(),))
        finally:
            self._interrupt.trigger()
            self._replies.put(None)
            wait([outcome], _GRACE)
        return outcome.result()

    def call(self, function: Callable[[], T]) -> T:
        """From the fit's thread, has the caller's thread call `function`."""
        self._requests.put(function)
        if (reply := self._replies.get()) is None:
            self._replies.put(None)
            raise InterruptedError
        return reply[0]

    def source(self, chunks: Callable[[], Iterable[T]]) -> Callable[[], Iterator[T]]:
        """The same `chunks`, opened, read and closed on the caller's thread, as a database may insist."""
        reading: Iterator[T] = iter(())

        def restart() -> None:
            nonlocal reading
            reading = iter(chunks())

        def read() -> Iterator[T]:
            self.call(restart)
            while (chunk := self.call(lambda: next(reading, None))) is not None:
                yield chunk

        return read

    def _next_request(self) -> Callable[[], Any] | None:
        while True:
            with suppress(Empty):
                return self._requests.get(timeout=_LOOK)

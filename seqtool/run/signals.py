"""Stops a run on a signal. This module is needed first, so it imports nothing slow."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

Result = TypeVar("Result")
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_received: list[int] = []


def exit_if_stopped() -> None:
    """Exits if a stop signal has arrived. The signal handler's SystemExit may get lost, since
    Python drops an exception that is raised in a finaliser or in an import's callback."""
    if _received:
        raise SystemExit(128 + _received[0])


def _stop(number: int, frame: FrameType | None) -> None:
    """Raises SystemExit, whose unwinding removes temporary files. A second signal kills at once."""
    _received.append(number)
    for each in _STOPPING:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, signal.SIG_DFL)
    exit_if_stopped()


def stop_on_signals() -> None:
    for number in _STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delays signals, so that a stop cannot leave some files replaced and others not."""
    exit_if_stopped()
    caught: list[int] = []
    handlers = [signal.signal(number, lambda n, _: caught.append(n)) for number in _STOPPING]
    try:
        yield
    finally:
        for number, handler in zip(_STOPPING, handlers, strict=True):
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls the function on another thread, so that a signal can stop the run at once.

    Python handles a signal only on the main thread, and only between native calls. One long row
    can be a single native call of many seconds.
    """
    from concurrent.futures import ThreadPoolExecutor, wait

    exit_if_stopped()
    pool = ThreadPoolExecutor(1, "seqtool-run")
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    # The system may give the signal to another thread, which would not end an endless wait.
    while not wait([future], timeout=0.2).done:
        exit_if_stopped()
    return future.result()

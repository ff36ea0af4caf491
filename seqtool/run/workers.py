"""Threads for the stages of a run."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from seqtool.run.signals import exit_if_stopped

Item = TypeVar("Item")
Result = TypeVar("Result")


def awaited(future: Future[Result]) -> Result:
    """The system may give a signal to another thread, which would not end an endless wait."""
    exit_if_stopped()
    while not wait([future], timeout=0.2).done:
        exit_if_stopped()
    return future.result()


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls it on another thread. Python handles a signal only on the main one, and only between
    native calls, of which a long row is a single one."""
    pool = ThreadPoolExecutor(1, "seqtool-run")
    try:
        return awaited(pool.submit(function, *arguments))
    finally:
        pool.shutdown(wait=False)


class Workers:
    """One pool that all stages share, so that whichever stage is slow gets the cores."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads, "seqtool-worker")
        self._closed = False
        self._slots: list[threading.Semaphore] = []

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results and failures in the order of the items, only a few ahead of their reader.

        A thread of its own draws the items, so results flow while it waits for input.
        """
        if self.threads == 1:
            yield from map(function, items)
            return
        futures: SimpleQueue[Future[Any] | None] = SimpleQueue()
        slots = threading.Semaphore(self.threads)
        self._slots.append(slots)

        def feed() -> None:
            try:
                for item in items:
                    slots.acquire()
                    if self._closed:
                        raise InterruptedError
                    futures.put(self._pool.submit(function, item))
                    del item
            except BaseException as error:
                failed: Future[Any] = Future()
                failed.set_exception(error)
                futures.put(failed)
            futures.put(None)

        threading.Thread(target=feed, name="seqtool-feeder", daemon=True).start()
        while future := futures.get():
            result = future.result()
            slots.release()
            yield result

    def close(self) -> None:
        """Abandons whatever has not started."""
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for slots in self._slots:
            slots.release()

"""Runs a function over many items on several threads, and gives the results in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice, takewhile
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _has_one_at_most(items: Iterator[Item]) -> tuple[Iterator[Item], bool]:
    """Looks ahead, and returns the same items. A failure among them stays in its place."""
    first: deque[Item] = deque()
    failures = []
    try:
        first.extend(islice(items, 2))
    except Exception as error:
        failures.append(error)

    def again() -> Iterator[Item]:
        while first:
            yield first.popleft()
        for failure in failures:
            raise failure
        yield from items

    return again(), len(first) < 2


class Workers:
    """One pool that all stages share, so that whichever stage is slow gets the cores.

    Each `map` works on at most `ahead` items that its caller has not taken yet. By default that is
    one for each thread, since every result takes memory. If it `may_wait` for the second item
    before it starts on the first, a single item is spared the time of starting threads.
    """

    def __init__(self, threads: int, ahead: int | None = None, may_wait: bool = False) -> None:
        self.threads, self._ahead, self._may_wait = threads, ahead or threads, may_wait
        self._pool: ThreadPoolExecutor | None = None
        self._closed = False
        self._slots: list[threading.Semaphore] = []

    def _check_open(self) -> bool:
        if self._closed:
            raise InterruptedError
        return True

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yields results, or raises failures, in the order of the items, working only a few ahead.

        A separate thread draws the items, so results keep coming while it waits for input.
        """
        is_serial = self.threads == 1
        if self._may_wait and not is_serial:
            items, is_serial = _has_one_at_most(iter(items))
        if is_serial:
            yield from map(function, takewhile(lambda _: self._check_open(), items))
            return
        pool = self._pool = self._pool or ThreadPoolExecutor(self.threads, "seqtool-worker")
        futures: SimpleQueue[Future[Any] | None] = SimpleQueue()
        slots = threading.Semaphore(self._ahead)
        self._slots.append(slots)

        def feed() -> None:
            try:
                for item in items:
                    slots.acquire()
                    self._check_open()
                    futures.put(pool.submit(function, item))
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
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        for slots in self._slots:
            slots.release()


def map_io_bound(
    function: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> list[Result]:
    """A parallel map for calls that mostly wait for a disk or a server, and so need no core."""
    if at_once == 1:
        return list(map(function, items))
    with closing(Workers(at_once, ahead=16 * at_once)) as workers:
        return list(workers.map(function, items))

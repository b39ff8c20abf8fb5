"""One thread pool, safe under the user's own threads and after a fork.

Idle BLAS threads spin, and would take the cores that the pool needs. So while any solve runs,
BLAS is held to one thread, and the pool uses as many as BLAS was allowed.
"""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from phaseless.arrays import Array
from phaseless.runtime import blas

T = TypeVar("T")
R = TypeVar("R")
_CPUS = os.cpu_count() or 1
_NAME = "phaseless-thread"
allowed: ContextVar[int | None] = ContextVar("allowed", default=None)  # in place of BLAS's count


class _Cores:
    """Some builds of BLAS have one limit for the process, and others one for each thread.

    Both end as they began if a thread that finds BLAS unlimited limits it, and restores it itself.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(_CPUS, thread_name_prefix=_NAME)
        self.depths: Counter[int] = Counter()  # how often each thread has entered
        self.limits: dict[int, ExitStack] = {}  # of the threads that have limited BLAS
        self.width = 1  # BLAS's thread count before it was limited

    def hold(self) -> None:
        thread = threading.get_ident()
        with self.lock:
            if thread not in self.limits:
                counts = blas.thread_counts()
                if not self.depths:
                    self.width = min(counts, default=_CPUS)
                if max(counts, default=1) > 1:
                    self.limits[thread] = ExitStack()
                    self.limits[thread].enter_context(blas.one_thread())
            self.depths[thread] += 1

    def count(self) -> int:
        with self.lock:
            width = self.width if self.depths else min(blas.thread_counts(), default=_CPUS)
        return allowed.get() or width

    def release(self) -> None:
        thread = threading.get_ident()
        with self.lock:
            self.depths[thread] -= 1
            if not self.depths[thread]:
                del self.depths[thread]
                self.limits.pop(thread, ExitStack()).close()


class _Worker(threading.local):
    busy = False  # work inside one of these threads starts no others


_cores, _worker = _Cores(), _Worker()


def _after_fork() -> None:
    global _cores
    for limit in _cores.limits.values():
        limit.close()
    _cores = _Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def cores(wanted: bool = True) -> Iterator[int]:
    """Take the cores over from BLAS, if wanted, and yield the number taken."""
    if not wanted:
        yield 1
        return
    held = _cores
    held.hold()
    try:
        yield held.count()
    finally:
        if held is _cores:  # else this is a forked child, whose BLAS is restored
            held.release()


def _in_thread(work: Callable[[T], R], item: T) -> R:
    _worker.busy = True
    try:
        with cores():
            return work(item)
    finally:
        _worker.busy = False


def in_threads(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Give each core one run of `items`. Results come in order, so that sums are repeatable."""
    if len(items) == 1 or _worker.busy:
        return [work(items)]
    with cores() as count:
        first, *others = (items[part] for part in split(len(items), count))
        futures = [
            _cores.pool.submit(copy_context().run, _in_thread, work, share) for share in others
        ]
        try:
            return [_in_thread(work, first), *(future.result() for future in futures)]
        except BaseException:
            wait(futures)
            raise


def for_each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, on all cores."""
    runs = in_threads(lambda share: [work(item) for item in share], items)
    return [result for run in runs for result in run]


def add_shares(shares: Sequence[tuple[Array, Any]]) -> tuple[Array, Array]:
    """Add up the threads' shares of a sweep, in order."""
    out, sums = shares[0]
    for more, more_sums in shares[1:]:
        out += more
        sums = None if sums is None else sums + more_sums
    return out, sums


def streamed(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` for work that may wait for a disk: one more runs than there are cores."""
    width = thread_count() + 1
    with ThreadPoolExecutor(width, thread_name_prefix=_NAME) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(copy_context().run, _in_thread, work, item))
            if len(running) > width:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def split(stop: int, parts: int, start: int = 0) -> list[slice]:
    """Up to `parts` consecutive slices of nearly equal size."""
    length = stop - start
    parts = max(1, min(parts, length))
    return [
        slice(start + length * i // parts, start + length * (i + 1) // parts) for i in range(parts)
    ]


def split_evenly(length: int, parts: int) -> list[slice]:
    """At least `parts` slices, in a number that keeps every core busy to the end."""
    if parts <= 1:
        return [slice(0, length)]
    count = thread_count()
    return split(length, -(-parts // count) * count)


def thread_count() -> int:
    """How many cores this thread may spread work over."""
    return 1 if _worker.busy else _cores.count()

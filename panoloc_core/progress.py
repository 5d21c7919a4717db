"""Progress of long work, on standard error."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """A bar once the work has taken a second; in a log file, a line every ten seconds."""
    interval_s = 0.2 if sys.stderr.isatty() else 10
    yield from tqdm(items, label, total, delay=1, mininterval=interval_s, unit="")


def stream_parallel(work: Callable[[T], R], items: Sequence[T], label: str, threads: int) -> Iterator[R]:
    """`work` on every item, in order, and never far ahead. An error or Ctrl-C drops what has not started."""
    pool = ThreadPoolExecutor(threads)
    futures = (pool.submit(work, item) for item in items)
    try:
        ahead = deque(islice(futures, 8 * threads))
        for _ in track(items, label, len(items)):
            yield ahead.popleft().result()
            ahead.extend(islice(futures, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def track_parallel(work: Callable[[T], R], items: Sequence[T], label: str, threads: int) -> list[R]:
    return list(stream_parallel(work, items, label, threads))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.10 lacks."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch

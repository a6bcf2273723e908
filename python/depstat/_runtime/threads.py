"""Python's own threads, for work that leaves the interpreter for long."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[..., Iterable[Any]]]:
    """A `map` that takes its items only a little before their results are wanted."""
    if threads == 1:
        yield map
        return
    from concurrent.futures import ThreadPoolExecutor

    def each(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        futures: deque[Any] = deque()
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > threads + 1:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()

    pool = ThreadPoolExecutor(threads)
    try:
        yield each
    finally:
        pool.shutdown(cancel_futures=True)

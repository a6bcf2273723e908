"""Python's own threads, for work that leaves the interpreter for long."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_PREFIX = "depstat"
#: Only one call at a time changes BLAS's threads, so that each restores what the user chose.
_limiting = threading.Lock()


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[..., Iterable[Any]]]:
    """A `map` that takes its items only a little before their results are wanted."""
    # A pool's own threads are busy enough.
    if threads == 1 or threading.current_thread().name.startswith(_PREFIX):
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

    pool = ThreadPoolExecutor(threads, _PREFIX)
    try:
        yield each
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def quiet_blas() -> Iterator[None]:
    """Holds BLAS to one thread, since its idle ones would spin on the cores of a `thread_map`."""
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_blas().limit(limits=1))
        yield

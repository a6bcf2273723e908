"""Ctrl-C and SIGTERM as exceptions, so that unfinished outputs are removed."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

REPEAT_SECONDS = 0.1


class _Interrupt(KeyboardInterrupt):
    """Once the base class has passed through `exec`, Python exits by the signal, even if caught."""


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The exception repeats until it gets through: Cython's modules swallow it as they load."""
    received = 0

    def stop(number: int, _: object) -> None:
        nonlocal received
        if number != signal.SIGALRM:
            received = number
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, REPEAT_SECONDS, REPEAT_SECONDS)
        elif sys.exc_info()[1] is not None:
            return  # It may be on its way, and cleaning up.
        raise _Interrupt if received == signal.SIGINT else SystemExit(128 + received)

    before = {s: signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)}
    signal.signal(signal.SIGTERM, stop)
    # A shell starts background jobs with Ctrl-C ignored.
    if before[signal.SIGINT] != signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        if received:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)

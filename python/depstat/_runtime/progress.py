"""Progress bars, in terminals and notebooks."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from .options import check_flag

#: Takes the share of the work that is done.
Report: TypeAlias = Callable[[float], None]

DELAY_SECONDS = 1.5
LAYOUT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(progress: bool | None, title: str) -> Iterator[Report | None]:
    """With None, a bar appears only where someone sees it, and once the work proves long."""
    if not (_is_interactive() if progress is None else check_flag("progress", progress)):
        yield None
        return
    due = time.monotonic() + (0 if progress else DELAY_SECONDS)
    bar: Any = None

    def report(share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= due:
            from tqdm.auto import tqdm  # type: ignore[import-untyped]

            bar = tqdm(desc=title, total=1, initial=share, bar_format=LAYOUT, leave=bool(progress))
        if bar is not None:
            bar.update(min(share, 1) - bar.n)

    try:
        yield report
        if progress:
            report(1)
    finally:
        if bar is not None:
            bar.close()

"""What the command prints. Text from files is escaped, so that it cannot steer a terminal."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np

from .._results.text_table import aligned_lines
from .._runtime.options import Doubles

#: Columns of a result that only the file gets.
DETAILS = ("neg_log10_pvalue", "is_upper_bound", "standard_error", "n_resamples", "is_estimate")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """A failure on standard output ends the run. One on standard error costs only the messages."""
    try:
        yield
        stream.flush()
    except OSError as error:
        # Or Python would fail again as it flushes at exit.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if stream is not sys.stderr:
            raise OSError(error.errno, error.strerror, "standard output") from error


def write_out(pieces: Iterable[bytes]) -> None:
    """Under PYTHONUNBUFFERED a write may take only a part, and raise nothing."""
    with _writing(sys.stdout):
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                rest = rest[sys.stdout.buffer.write(rest) :]


def say(text: str, stream: TextIO | None = None) -> None:
    """Print one line, to standard error unless told otherwise."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    with _writing(stream):
        # The line's end is a write of its own, which fails if the text was cut short.
        print(_printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def note(args: Namespace, text: str) -> None:
    if not args.quiet:
        say(text)


def warn(text: str) -> None:
    say(f"depstat: warning: {text}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + rest


def _cell(key: str, value: Any) -> str:
    if isinstance(value, float):
        digits = 3 if key.endswith(("pvalue", "qvalue")) else 6
        return "NA" if np.isnan(value) else f"{value:.{digits}g}"
    text = _printable(str(value))
    return text if len(text) <= 60 else text[:57] + "..."


def summarise(args: Namespace, title: str, columns: Mapping[str, Any]) -> None:
    """Print a title and the first rows of a table that is sorted best first."""
    if args.quiet:
        return
    stream = sys.stderr if str(args.output) == "-" else sys.stdout
    say(title, stream)
    shown = {}
    for key, values in columns.items():
        cells = [_cell(key, value) for value in values[: args.top]]
        if key in ("pvalue", "qvalue") and "is_upper_bound" in columns:
            # A p-value stops at the least double.
            marks = zip(columns["is_upper_bound"], columns["pvalue"], cells, strict=False)
            cells = [
                "<=" * bool(bound or p <= sys.float_info.min) + cell for bound, p, cell in marks
            ]
        if any(cells) and key not in DETAILS:
            shown[key] = cells
    for line in aligned_lines(shown):
        say(line, stream)
    if (rest := len(next(iter(columns.values()))) - args.top) > 0 and args.top:
        say(f"... and {rest:,} more" + ("" if args.output else "; --output saves all"), stream)


def discoveries(qvalues: Doubles | None) -> str:
    """The end of a title."""
    return "" if qvalues is None else f"; {np.sum(qvalues <= 0.05):,} with q <= 0.05"


def note_reasons(args: Namespace, reasons: Iterable[tuple[str, str]]) -> None:
    """Say which names have each reason for a missing or trivial score."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            names.setdefault(reason, []).append(name)
    for reason, alike in names.items():
        note(args, f"Not scored ({reason}): {listed(alike)}")

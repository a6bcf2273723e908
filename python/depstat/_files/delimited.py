"""From a text file to a header and a grid of cells.

The csv module splits the lines. Unlike polars' reader it tells a short row from empty cells, counts
lines, and costs the same for each cell however wide the table is.
"""

import csv
import gzip
import io
import re
import zlib
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, chain, compress, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeAlias

from .._inputs.text_columns import MISSING
from .._runtime.extras import require
from .cells import ID_NAME

pl = require("polars", "cli")

SAMPLED_LINES = 200
SAMPLED_CHARACTERS = 1_000_000
BATCH_CELLS = 100_000
#: Few enough lists that they do not wake the garbage collector.
BATCH_ROWS = 128
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

#: The lines on which some rows start, and their cells.
Batch: TypeAlias = tuple[Sequence[int], list[list[str]]]


class NoHeaderError(ValueError):
    """The first row of a table looks like data."""


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    names: list[str]
    #: A polars Series of stripped text, row after row.
    cells: Any
    lines: list[int]
    separator: str
    notes: list[str]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8 text, gzipped or not."""
    with path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            with io.TextIOWrapper(source, encoding="utf-8-sig") as text:
                yield text
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')"
            ) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is cut short or damaged: {error}") from error
        except csv.Error as error:
            raise ValueError(f"{path}, {error}") from error


def _batches(lines: Iterable[str], separator: str) -> Iterator[Batch]:
    """The rows that are not blank. Regular ones pass through no Python code of their own."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # An open quote swallows the rest of the file, and with it the empty line added here. The
    # reader's strict mode would tell too, but it also refuses a space after a closing quote.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    line, size = 1, 1
    rows: list[list[str]] = []
    while True:
        held, fault = len(rows), None
        try:
            rows.extend(islice(reader, size))
        except csv.Error as error:
            fault = error
        starts: Sequence[int] = range(line, line + len(rows) + 1)
        if starts[-1] != reader.line_num + 1:
            starts = list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=line))
        # The last row is held back until it is known not to end the file.
        ended, whole = len(rows) == held, len(rows) - (fault is None)
        yield _without_blanks(starts[:whole], rows[:whole])
        line, rows = starts[whole], rows[whole:]
        if fault:
            raise csv.Error(f"line {line}: {fault}; is a quote left open?") from fault
        if ended and rows[0]:
            raise csv.Error(f"line {line}: a quote is left open")
        if ended:
            return
        size = min(2 * size, BATCH_ROWS, 1 + BATCH_CELLS // (1 + len(rows[0])))


def _without_blanks(lines: Sequence[int], rows: list[list[str]]) -> Batch:
    if all(rows) and all(map(str.strip, map(itemgetter(0), rows))):
        return lines, rows
    filled = [any(map(str.strip, cells)) for cells in rows]
    return list(compress(lines, filled)), list(compress(rows, filled))


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    for batch in _batches(lines, separator):
        yield from map(Row, *batch)


def _sample(head: list[str], separator: str) -> list[Row]:
    rows = []
    # A wrong separator can make a wide line one field, which is too long for the reader.
    with suppress(csv.Error):
        for line, cells in _rows(head, separator):
            rows.append(Row(line, [cell.strip() for cell in cells]))
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number."""
    widths = Counter(len(row.cells) for row in rows if not _is_comment(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _is_comment(row: Row) -> bool:
    # PLINK's header starts with #FID, which is not a comment.
    return (row.cells[0] + " ").startswith(("# ", "##"))


def _separator(head: list[str]) -> str:
    """The one that cuts the most lines alike. Spaces are the last resort, since names hold them."""
    scores = {}
    for separator in "\t;,|":
        if any(separator in line for line in head):
            count, width = _usual_width(_sample(head, separator))
            scores[separator] = count if width > 1 else 0
    best = max(scores, key=scores.__getitem__, default=" ")
    if not scores.get(best):
        return " " if _usual_width(_sample(head, " "))[1] > 1 else "\t"
    if best == "\t" and "\t" not in head[0]:
        # Some programs put spaces in the header and tabs in the rows.
        rows = _sample(head, " ")
        if _usual_width(rows)[0] == len(rows) > 1 and any(map(NUMBER.fullmatch, rows[1].cells)):
            return " "
    return best


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _find_header(rows: list[Row]) -> Row:
    """The first row that is as full as a header, and so not a title."""
    width = _usual_width(rows)[1]
    most = max((_filled(row) for row in rows if len(row.cells) == width), default=0)
    for row, below in zip(rows, [*rows[1:], rows[-1]], strict=True):
        if _is_comment(row) and not any(map(NUMBER.fullmatch, below.cells)):
            continue
        # Over row names the header has an empty cell or, from R, none.
        over_row_names = _filled(row) == most - 1 and (
            not row.cells[0]
            or (len(row.cells) == width - 1 and below.line == 2 and " " not in row.cells[0])
        )
        if over_row_names or (2 * _filled(row) > most and not _is_comment(row)):
            return row
        if len(row.cells) == width and _is_comment(row):
            return row
    return rows[0]


def _looks_like_data(header: Row, rows: list[Row]) -> bool:
    """Whether it has numbers wherever the next row has."""
    below = next((row.cells for row in rows if row.line > header.line), [])
    counted = [str(k) for k in range(len(header.cells))]
    over_ids = not header.cells[0] or ID_NAME.fullmatch(header.cells[0])
    if len(below) != len(counted) or over_ids or header.cells == counted:
        return False
    pairs = zip(header.cells, below, strict=True)
    above = [name for name, cell in pairs if NUMBER.fullmatch(cell) and name not in MISSING]
    return bool(above) and all(map(NUMBER.fullmatch, above))


def _header(path: Path, rows: list[Row], line: int | None) -> Row:
    if line == 0:
        return Row(0, [f"V{k + 1}" for k in range(_usual_width(rows)[1])])
    if line is not None:
        if not (chosen := [row for row in rows if row.line == line]):
            raise ValueError(f"{path} has no header on line {line}")
        return chosen[0]
    header = _find_header(rows)
    if _looks_like_data(header, rows):
        raise NoHeaderError(
            f"{path}, line {header.line}: numbers stand where the column names should; pass "
            f"--header {header.line} if they are the names, or --header 0 if there are none"
        )
    return header


def _head(text: TextIO, least: int) -> list[str]:
    lines = list(islice(text, least))
    size = sum(map(len, lines))
    while len(lines) < SAMPLED_LINES and size < SAMPLED_CHARACTERS and (line := text.readline()):
        lines.append(line)
        size += len(line)
    return lines


def _trim(path: Path, row: Row, width: int) -> None:
    line, cells = row
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise ValueError(
            f"{path}, line {line}: the table has {width:,} columns, but this row, which "
            f"starts with {cells[0][:30]!r}, has {len(cells):,}"
        )
    del cells[width:]


def _body(path: Path, batches: Iterable[Batch], header: int, width: int) -> tuple[Any, list[int]]:
    parts = []
    lines: list[int] = []
    cells: list[str] = []
    for starts, rows in batches:
        above = bisect(starts, header)
        del rows[:above]
        if set(map(len, rows)) != {width}:
            for row in map(Row, starts[above:], rows):
                _trim(path, row, width)
        cells += chain.from_iterable(rows)
        lines += starts[above:]
        if len(cells) >= BATCH_CELLS:
            parts.append(pl.Series(cells, dtype=pl.String).str.strip_chars())
            cells = []
    parts.append(pl.Series(cells, dtype=pl.String).str.strip_chars())
    return pl.concat(parts, rechunk=False), lines


def read_grid(path: Path, separator: str | None, header_line: int | None) -> Grid:
    with open_text(path) as text:
        head = _head(text, (header_line or 0) + 8)
        separator = separator or _separator(head)
        # If sampling gave up at the first row, reading it again says why.
        if not (rows := _sample(head, separator) or list(islice(_rows(head, separator), 1))):
            raise ValueError(f"{path} holds no table")
        start, names = _header(path, rows, header_line)
        notes = [f"{path}: the header is on line {start}"] if rows[0].line < start else []
        names = names.copy()
        names[0] = names[0].removeprefix("# ")
        below = [row for row in rows if row.line > start]
        width = _usual_width(below)[1]
        longer = [row.cells for row in below if len(row.cells) == len(names) + 1 == width]
        if any(cells[-1] for cells in longer) and len({c[0] for c in longer}) == len(longer):
            # R writes no name over its row names.
            names.insert(0, "")
        while len(names) > max(width, 1) and not names[-1]:
            names.pop()
        cells, lines = _body(path, _batches(chain(head, text), separator), start, len(names))
    return Grid(names, cells, lines, separator, notes)

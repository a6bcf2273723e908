"""From a text file to a header and a grid of cells.

polars reads a regular table. The csv module takes every other, since it tells a short row from
empty cells, counts lines, and costs the same for each cell however wide the table is.
"""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from .._inputs.identity import is_id_name
from .._inputs.text_columns import MISSING
from .._runtime.extras import require

pl = require("polars", "cli")

SAMPLED_LINES = 200
SAMPLED_CHARACTERS = 1_000_000
BATCH_CELLS = 100_000
#: Past this, polars' cost for each column outweighs its speed.
MAX_POLARS_COLUMNS = 1000
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


class NoHeaderError(ValueError):
    """The first row of a table looks like data."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def _artifact_table(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+/data/.*\.tsv", name)]
        if len(names) != 1:
            raise ValueError(
                f"{path} holds no single table of text, as a distance matrix does; export it with "
                "`qiime tools export`, and a feature table then with `biom convert --to-tsv`"
            )
        return archive.read(names[0])


def read_bytes(path: Path) -> bytes:
    """Plain, gzipped, or in an artifact of QIIME 2."""
    try:
        data = _artifact_table(path) if path.suffix == ".qza" else path.read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is cut short or damaged: {error}") from error


@contextmanager
def open_text(path: Path, data: bytes) -> Iterator[TextIO]:
    try:
        yield io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')"
        ) from error
    except csv.Error as error:
        raise ValueError(f"{path}, {error}") from error


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Those that are not blank."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # An open quote swallows the rest of the file, and with it the last line, which is added here.
    # The reader's strict mode would tell too, but it also refuses a space after a closing quote.
    reader = csv.reader(chain(lines, ["\x1c"]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:
                _check_quotes(cells, separator, reader.line_num)
            if any(map(str.strip, cells)):
                if separator == " " and cells[0] == "#":
                    cells[:2] = [" ".join(cells[:2])]
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: a quote is left open: {error}") from error


def _check_quotes(cells: list[str], separator: str, last: int) -> None:
    """Of a row that spans lines. Two lone quotes would swallow the rows between them."""
    if cells[-1].endswith("\x1c"):
        raise csv.Error("it runs to the end of the file")
    lines = list(filter(str.strip, separator.join(cells).split("\n")))
    if all(line.count(separator) >= len(cells) - 1 for line in lines):
        raise csv.Error(f"it takes in the rows down to line {last}")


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


def _separator(head: list[str], prefer_spaces: bool) -> str:
    """The one that cuts the most lines alike. Spaces are the last resort, since names hold them."""
    samples = {s: _sample(head, s) for s in "\t;,|" if any(s in line for line in head)}
    shapes = {s: shape for s, rows in samples.items() if (shape := _usual_width(rows))[1] > 1}
    best = max(shapes, key=lambda s: shapes[s][0], default=None)
    if best not in ("\t", None) or not any(" " in line for line in head):
        return best or "\t"
    rows = _sample(head, " ")
    width = _usual_width(rows)[1]
    if best is None:
        return " " if width > 1 else "\t"
    # Tabs and spaces are mixed if both together cut every line alike, and tabs alone do not.
    alike = {len(row.cells) for row in rows if not row.cells[0].startswith("##")} == {width}
    ragged = any(len(row.cells) != shapes[best][1] for row in samples[best])
    mixed = ragged or (prefer_spaces and width > shapes[best][1])
    return " " if alike and mixed and any(map(NUMBER.fullmatch, rows[:2][-1].cells)) else best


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
    over_ids = not header.cells[0] or is_id_name(header.cells[0])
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
        # np.savetxt writes its header as a comment, with whatever separator it was given.
        for row in [row for row in rows if row.line < header.line and _is_comment(row)][-1:]:
            names = re.findall(r"[^#\s,;]+", " ".join(row.cells))
            if len(names) == len(header.cells):
                return Row(row.line, names)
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


@dataclass(frozen=True)
class Grid:
    path: Path
    data: bytes
    separator: str
    names: list[str]
    #: The first rows of data.
    sample: list[Row]
    #: Those above them, down from the header.
    heading: list[Row]
    notes: list[str]

    def rows(self) -> tuple[Any, list[int]]:
        """A polars Series of stripped text, row after row, and the line of each row."""
        width, above = len(self.names), self.heading[-1].line
        parts, lines = [], []
        batch: list[str] = []
        with open_text(self.path, self.data) as text:
            for line, cells in _rows(text, self.separator):
                # QIIME 2's metadata may have comments among its rows.
                if line <= above or (len(cells) == 1 < width and cells[0].startswith("#")):
                    continue
                if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                    raise ValueError(
                        f"{self.path}, line {line}: the table has {width:,} columns, but this "
                        f"row, which starts with {cells[0][:30]!r}, has {len(cells):,}"
                    )
                batch += cells[:width]
                lines.append(line)
                if len(batch) >= BATCH_CELLS:
                    parts.append(pl.Series(batch, dtype=pl.String).str.strip_chars())
                    batch = []
        parts.append(pl.Series(batch, dtype=pl.String).str.strip_chars())
        return pl.concat(parts, rechunk=True), lines

    def columns(self) -> list[Any] | None:
        """The same text, if each line is a full row and quotes stand only around cells."""
        data, separator, width = self.data, self.separator, len(self.names)
        has_lone_returns = b"\r" in data and re.search(rb"\r(?!\n)", data)
        is_mixed = separator == " " and b"\t" in data
        if not self.sample or width > MAX_POLARS_COLUMNS or has_lone_returns or is_mixed:
            return None
        above = self.sample[0].line - 1
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                quote_char=None,
                skip_lines=above,
                schema=dict.fromkeys(map(str, range(width)), pl.String),
            )
        except (pl.exceptions.PolarsError, ValueError):
            return None
        # polars takes each space for a separator, and pads short rows with nulls.
        if any(column.null_count() for column in frame):
            start = sum(map(len, islice(io.BytesIO(data), above)))
            if separator == " " or data.count(ord(separator), start) != len(frame) * (width - 1):
                return None
        if b'"' in data:
            if not all(frame.select(pl.all().str.contains(r'^("[^"]*"|[^"]*)$').all()).row(0)):
                return None
            frame = frame.select(pl.all().str.strip_chars('"'))
        if not data.isascii() or any(s.encode() in data for s in {" ", "\t"} - {separator}):
            frame = frame.select(pl.all().str.strip_chars())
        first = frame.to_series()
        may_be_blank = first.null_count() or (first == "").any()
        return None if may_be_blank else list(frame)


def read_grid(
    path: Path, data: bytes, separator: str | None, header_line: int | None, prefer_spaces: bool
) -> Grid:
    with open_text(path, data) as text:
        head = _head(text, (header_line or 0) + 8)
        separator = separator or _separator(head, prefer_spaces)
        # If sampling gave up at the first row, reading it again says why.
        if not (rows := _sample(head, separator) or list(islice(_rows(head, separator), 1))):
            raise ValueError(f"{path} holds no table")
    header = _header(path, rows, header_line)
    notes = [f"{path}: the header is on line {header.line}"] if rows[0].line < header.line else []
    names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
    below = [row for row in rows if row.line > header.line]
    heading = [header]
    is_oxford = names[0].upper() == "ID_1" or ".sample" in path.suffixes
    if is_oxford and below and below[0].cells[0] == "0" and {*below[0].cells} <= {*"0DCPB"}:
        heading.append(below.pop(0))
    elif below and below[0].cells[0] == "#q2:types":
        # QIIME 2's types, in the letters of an Oxford sample file.
        line, kinds = below.pop(0)
        heading.append(Row(line, ["0", *("CD"[k.lower() == "categorical"] for k in kinds[1:])]))
    width = _usual_width(below)[1]
    longer = [row.cells for row in below if len(row.cells) == len(names) + 1 == width]
    if any(cells[-1] for cells in longer) and len({c[0] for c in longer}) == len(longer):
        # R writes no name over its row names.
        names.insert(0, "")
    while len(names) > max(width, 1) and not names[-1]:
        names.pop()
    return Grid(path, data, separator, names, below, heading, notes)

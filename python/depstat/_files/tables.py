"""Tables from text and Parquet files, whose columns can be taken as numbers or as text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._inputs.convert import as_sample
from .._inputs.identity import Identity
from .._inputs.name_lookup import Names
from .._inputs.sample import as_floats, is_wide
from .._inputs.text_columns import FORMATTED_NUMBER, MISSING, are_labels
from .._runtime.extras import require
from .._runtime.options import Array, Doubles
from .cells import ISO_TIME, decimal_mark, read_numbers, read_times
from .delimited import Grid, read_bytes, read_grid
from .parquet import read_parquet

pl = require("polars", "cli")

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".rds", ".h5", ".mtx")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
#: How many cells become numbers at once.
PARSED_CELLS = 2**20

#: Gives the text of some columns, end to end in a polars Series.
Cells: TypeAlias = Callable[[Sequence[int] | Array], Any]


class Labels(NamedTuple):
    #: The position of each cell among its column's levels, or -1 if it is missing.
    codes: Array
    #: Each column's, sorted.
    levels: list[list[str]]


@dataclass(frozen=True, eq=False)
class FileTable:
    """No column has a type until it is asked for, so a fault in an unused one does no harm."""

    path: Path
    names: list[str]
    length: int
    #: Some columns' numbers, with NaN for missing values and for words, and which cells are words.
    #: The numbers are float64, unless that would round integers.
    read: Callable[[Array], tuple[Array, Array]]
    cells: Cells
    #: Where a row and a column meet, in the file's own terms.
    place: Callable[[int, int], str]
    #: The labels that are missing values.
    missing: Collection[str] = ()
    #: What the user should hear about how the file was read.
    notes: list[str] = field(default_factory=list)
    #: Whether a column of ISO dates holds times.
    has_dates: bool = False
    #: The columns that the file declares to be numbers, to be labels, and to be no data.
    numeric: Collection[int] = ()
    categorical: Collection[int] = ()
    stored: Collection[int] = ()
    #: In an Oxford sample file: 0 for IDs, D and C for covariates, and B and P for traits.
    types: Sequence[str] = ()
    #: The ascending categories of the columns to which the file gives an order.
    orders: Mapping[int, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.length

    @cached_property
    def lookup(self) -> Names:
        return Names(self.names)

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.path, self.names, self.text, self.stored)

    @cached_property
    def _whole(self) -> tuple[Array, Array]:
        return self.part(range(len(self.names)))

    @property
    def values(self) -> Array:
        return self._whole[0]

    @property
    def is_word(self) -> Array:
        return self._whole[1]

    def part(self, columns: Sequence[int]) -> tuple[Array, Array]:
        """As `read`, with times for dates."""
        at = np.asarray(columns, np.intp)
        if "_whole" in vars(self):
            return self.values[:, at], self.is_word[:, at]
        values, is_word = self.read(at)
        if self.has_dates and len(worded := np.flatnonzero(is_word.any(axis=0))):
            first = self.cell_of_each(at[worded], is_word[:, worded].argmax(axis=0))
            for k in worded[first.str.contains(ISO_TIME).to_numpy()]:
                if np.isnan(values[:, k]).all():
                    values[:, k] = read_times(self.cells([at[k]]))
                    is_word[:, k] &= np.isnan(values[:, k])
        return values, is_word

    def find(self, name: str) -> int:
        """The position of a column. Letter case matters only where it tells columns apart."""
        return self.lookup.find(name, self.path)

    def cell_of_each(self, columns: Array, rows: Array) -> Any:
        return self.cells(columns).gather(len(self) * np.arange(len(columns)) + rows)

    def text(self, column: int, rows: slice = slice(None)) -> list[str]:
        """The cells as they were written, so that the ID 001 stays 001."""
        listed: list[str] = _normalised(self.cells([column])[rows].fill_null("")).to_list()
        return listed

    def factorised(self, columns: Sequence[int], rows: Array | slice = slice(None)) -> Labels:
        """Many columns take no more calls than one."""
        if not columns:
            return Labels(np.empty((len(self), 0), np.int32)[rows], [])
        cells = _normalised(self.cells(columns))
        texts = cells.unique().drop_nulls().sort()
        texts = texts.filter(~texts.is_in(list(self.missing)))
        shared = cells.cast(pl.Enum(texts), strict=False).to_physical().cast(pl.Int64)
        shared = shared.fill_null(-1).to_numpy().reshape(len(columns), -1)[:, rows]
        ascending = np.argsort(shared, axis=1)
        ordered = np.take_along_axis(shared, ascending, axis=1)
        is_new = np.diff(ordered, axis=1, prepend=-1) > 0
        codes = np.empty(shared.shape, np.int32)
        np.put_along_axis(codes, ascending, is_new.cumsum(axis=1) - 1, axis=1)
        levels = texts.to_numpy()[ordered[is_new]].tolist()
        bounds = pairwise([0, *is_new.sum(axis=1).cumsum().tolist()])
        return Labels(codes.T, [levels[start:stop] for start, stop in bounds])

    def labels(self, column: int) -> Array:
        """Text, with None for missing values."""
        codes, (levels,) = self.factorised([column])
        labels: list[str | None] = [*levels, None]
        if column in self.numeric:
            # One missing value turns a column of whole numbers into floats.
            labels[:-1] = [text.removesuffix(".0") for text in levels]
            labels = [None if text in (*MISSING, *self.missing) else text for text in labels]
        return np.array(labels, object)[codes[:, 0]]

    def label_columns(self, columns: Sequence[int]) -> list[int]:
        """Those of labels, as against those of numbers with a few stray words."""
        values, is_word = self.part(columns)
        worded = np.flatnonzero(is_word.any(axis=0))
        found = {k for k in columns if k in self.categorical}
        if len(worded):
            at = np.asarray(columns)[worded]
            words, numbers = is_word[:, worded], np.isfinite(values[:, worded])
            formatted = self.cells(at).str.contains(FORMATTED_NUMBER).fill_null(False).to_numpy()
            formatted = formatted.reshape(len(at), -1).T & words
            mixed = (numbers | formatted).any(axis=0)
            codes = self.factorised(at[mixed].tolist()).codes
            counts = (_counts(codes, kind[:, mixed]) for kind in (numbers, formatted, words))
            found |= {*at[~mixed].tolist(), *at[mixed][are_labels(*counts)].tolist()}
        return sorted(found)

    def numbers(
        self, columns: Sequence[int], advice: str = "", rows: Array | slice = slice(None)
    ) -> Array:
        """A matrix with NaN for missing values. A word is an error, which ends in `advice`."""
        values, is_word = (part[rows] for part in self.part(columns))
        if not (faults := is_word | np.isinf(values)).any():
            return as_floats(values)
        row, position = divmod(int(faults.argmax()), len(columns))
        row, column = int(np.arange(len(self))[rows][row]), columns[position]
        text = self.cells([column])[row]
        if re.fullmatch(r"[+-]?\d*([.,' \u00a0\u202f]\d+)+", text):
            advice = "if it is one, name its decimal mark with --decimal point or --decimal comma"
        elif row == 0 and np.isnan(self.values[0]).all():
            advice = (
                "if the row holds units, delete it, and if it is the header, pass --header LINE"
            )
        raise ValueError(
            f"{self.path}, {self.place(row, column)}: cannot read {text[:60]!r} as a finite number"
            + (advice and f"; {advice}")
        )

    def transposed(self, names: int, columns: Sequence[int]) -> "FileTable":
        """Rows become columns, named by the column `names`. The old header is column 0."""
        header = pl.Series([self.names[column] for column in columns], dtype=pl.String)
        texts = cache(lambda: pl.concat([header, self.cells(columns)], rechunk=True))

        def cells(at: Sequence[int] | Array) -> Any:
            old, row = np.arange(len(columns)), np.asarray(at)[:, None] - 1
            return texts().gather(np.where(row < 0, old, len(old) + len(self) * old + row).ravel())

        def place(row: int, column: int) -> str:
            return self.place(column - 1, columns[row]) if column else f"column {header[row]!r}"

        values = np.vstack([np.full(len(columns), np.nan), self.values[:, columns]]).T
        is_word = np.vstack([np.ones(len(columns), bool), self.is_word[:, columns]]).T
        titles = ["", *(name or f"unnamed {k + 1}" for k, name in enumerate(self.text(names)))]

        def read(at: Array) -> tuple[Array, Array]:
            return values[:, at], is_word[:, at]

        return FileTable(
            self.path, titles, len(columns), read, cells, place, self.missing, self.notes, True
        )


def _normalised(texts: Any) -> Any:
    is_ascii = texts.str.len_bytes().equals(texts.str.len_chars())
    return texts if is_ascii else texts.str.normalize("NFC")


def _counts(codes: Array, marked: Array) -> tuple[Array, Array]:
    """How many cells of each column are marked, and how many of these differ."""
    ordered = np.sort(np.where(marked, codes, -1), axis=0)
    return marked.sum(axis=0), (np.diff(ordered, axis=0, prepend=-1) > 0).sum(axis=0)


def _ends_in_totals(values: Doubles) -> bool:
    """Whether the last row holds, to a few digits, the sums or the means of the others."""
    filled = np.isfinite(values[-1])
    above = np.ma.masked_invalid(values[:-1, filled])
    last = values[-1, filled]
    return any(np.ma.allclose(f(axis=0), last, rtol=0.01) for f in (above.sum, above.mean))


def _parsed(cells: Cells, length: int, at: Array, **spelling: Any) -> tuple[Array, Array]:
    values, is_word = np.empty((len(at), length)), np.empty((len(at), length), bool)
    step = max(1, PARSED_CELLS // length)
    for some in (slice(start, start + step) for start in range(0, len(at), step)):
        numbers, words = read_numbers(cells(at[some]), **spelling)
        values = values.astype(np.result_type(values, numbers), copy=False)
        values[some], is_word[some] = numbers.reshape(-1, length), words.reshape(-1, length)
    return values.T, is_word.T


def _from_text(grid: Grid, decimal: str | None, missing: Collection[str]) -> FileTable:
    names = [unicodedata.normalize("NFC", name) for name in grid.names]
    columns, rows = grid.columns(), cache(grid.rows)
    length = len(columns[0] if columns else rows()[1])
    if not length:
        raise ValueError(f"{grid.path} has column names but no rows")

    def cells(at: Sequence[int] | Array) -> Any:
        if columns:
            return pl.concat([columns[k] for k in at], rechunk=False)
        return rows()[0].gather(np.add.outer(at, len(names) * np.arange(length)).ravel())

    mark: str | None = decimal or "."
    may_hold_commas = (b'"' if grid.separator == "," else b",") in grid.data
    if not decimal and (may_hold_commas or grid.separator == ";"):
        mark = decimal_mark(pl.concat(columns or rows()[:1], rechunk=False), grid.separator)

    def place(row: int, column: int) -> str:
        name = repr(names[column]) if names[column] else column + 1
        return f"line {rows()[1][row]}, column {name}"

    types = [kind for row in grid.heading[1:] for kind in row.cells]
    table = FileTable(
        grid.path,
        names,
        length,
        partial(_parsed, cells, length, missing=missing, mark=mark, is_grouped=bool(decimal)),
        cells,
        place,
        {*MISSING, *missing},
        grid.notes,
        has_dates=True,
        categorical={k for k, kind in enumerate(types) if kind == "D"},
        stored=[k for k, kind in enumerate(types) if kind == "0"],
        types=types,
    )
    _check_last_row(table)
    return table


def _check_last_row(table: FileTable) -> None:
    last = table.cells([0])[-1] or ""
    if last.lower().rstrip(":") in SUMMARY_ROWS:
        row = f"{table.path}, {table.place(len(table) - 1, 0).partition(',')[0]}: the row {last!r}"
        if _ends_in_totals(table.values):
            raise ValueError(f"{row} sums up those above it; delete it")
        table.notes.append(f"{row} is read as data")


def _as_text(series: Any) -> Any:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        return pl.Series([None if v is None else str(v) for v in series.to_list()], dtype=pl.String)
    return series.cast(pl.String)


def _as_numbers(series: Any) -> Array:
    if series.dtype.is_decimal():
        return read_numbers(_as_text(series))[0]
    if series.dtype == pl.Float64:
        return np.asarray(series.to_numpy())
    series = series.to_physical()
    rounded: Array = series.cast(pl.Float64).to_numpy()
    if series.dtype.is_integer() and (np.abs(rounded) >= 2**53).any():
        return as_sample(series, series.name).values[:, 0]
    return rounded


def _holds_labels(series: Any) -> bool:
    """Whatever its values look like. Text that is not all numbers may be numbers with a word."""
    if series.null_count() == len(series) or series.dtype.is_numeric():
        return False
    if series.dtype == pl.String:
        return bool(series.cast(pl.Float64, strict=False).null_count() == series.null_count())
    return not series.dtype.is_temporal()


def from_typed(
    path: Path, columns: Sequence[Any], missing: Collection[str], stored: Collection[int]
) -> FileTable:
    """A table of polars Series, which keep their types. Only null is a missing label."""
    length, names = len(columns[0]) if columns else 0, [series.name for series in columns]
    if not length:
        raise ValueError(f"{path} has column names but no rows")
    dtypes = [series.dtype for series in columns]
    numeric = {k for k, dtype in enumerate(dtypes) if dtype.is_numeric() or dtype.is_temporal()}
    is_text = np.array([dtype == pl.String for dtype in dtypes])
    codes, _ = read_numbers(pl.Series(list(missing), dtype=pl.String))

    def cells(at: Sequence[int] | Array) -> Any:
        return pl.concat([_as_text(columns[k]) for k in at], rechunk=False)

    def read(at: Array) -> tuple[Array, Array]:
        values = np.empty((length, len(at)), order="F")
        is_word = np.zeros_like(values, bool)
        numbers, is_word[:, is_text[at]] = _parsed(cells, length, at[is_text[at]], missing=missing)
        parts: list[tuple[Any, Array]] = [(is_text[at], numbers)]
        for position in np.flatnonzero(~is_text[at]):
            if (k := int(at[position])) in numeric:
                parts.append((position, _as_numbers(columns[k])))
            else:
                values[:, position], is_word[:, position] = np.nan, columns[k].is_not_null()
        for where, numbers in parts:
            values = values.astype(np.longdouble, copy=False) if is_wide(numbers) else values
            values[:, where] = numbers
        for code in codes:
            values[values == code] = np.nan
        return values, is_word

    return FileTable(
        path,
        names,
        length,
        read,
        cells,
        lambda row, column: f"row {row + 1}, column {names[column]!r}",
        missing,
        numeric=numeric,
        categorical={k for k, series in enumerate(columns) if _holds_labels(series)},
        stored=stored,
        orders={
            k: _normalised(dtype.categories).to_list()
            for k, dtype in enumerate(dtypes)
            if dtype == pl.Enum
        },
    )


def read_table(
    path: Path,
    *,
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    missing: Collection[str] = (),
    prefer_spaces: bool = False,
    data: bytes | None = None,
) -> FileTable:
    """Read Parquet, or delimited text that may be gzipped.

    What is left at None is found from the file. `header` is a line number, or 0 for no header,
    which names the columns V1, V2 and so on. `missing` adds spellings of a missing value.
    `prefer_spaces` is for PLINK's files, in which a space among tabs separates too. `data` is the
    file's content, if it has been read.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in OTHER_FORMATS:
        raise ValueError(f"cannot read {suffix} files such as {path}; save it as CSV or Parquet")
    data = read_bytes(path) if data is None else data
    if suffix in (".parquet", ".pq"):
        columns, stored, notes = read_parquet(path, data)
        return replace(from_typed(path, columns, missing, stored), notes=notes)
    # A GCT file starts with its version and its size.
    header = 3 if suffix == ".gct" and header is None and data.startswith(b"#1.") else header
    return _from_text(read_grid(path, data, separator, header, prefer_spaces), decimal, missing)

"""Tables from text and Parquet files, whose columns can be taken as numbers or as text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._inputs.convert import as_sample
from .._inputs.identity import Identity
from .._inputs.name_lookup import Names
from .._inputs.sample import as_floats, is_wide
from .._inputs.text_columns import FORMATTED_NUMBER, MISSING, are_labels
from .._runtime.extras import require
from .._runtime.options import Array, Doubles
from .cells import ISO_TIME, read_numbers, read_times
from .delimited import Grid, read_bytes, read_grid
from .parquet import read_parquet

pl = require("polars", "cli")

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".rds", ".h5", ".mtx")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")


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
    #: The text of the cells at some rows and columns, as a polars Series.
    cells: Callable[[Array, Array], Any]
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
            first = self.cells(is_word[:, worded].argmax(axis=0), at[worded])
            for k in worded[first.str.contains(ISO_TIME).to_numpy()]:
                if np.isnan(values[:, k]).all():
                    values[:, k] = read_times(self._column(at[k]))
                    is_word[:, k] &= np.isnan(values[:, k])
        return values, is_word

    def find(self, name: str) -> int:
        """The position of a column. Letter case matters only where it tells columns apart."""
        return self.lookup.find(name, self.path)

    def _column(self, column: int, rows: slice = slice(None)) -> Any:
        return self.cells(np.arange(len(self))[rows], np.array([column])).fill_null("")

    def text(self, column: int, rows: slice = slice(None)) -> list[str]:
        """The cells as they were written, so that the ID 001 stays 001."""
        listed: list[str] = _normalised(self._column(column, rows)).to_list()
        return listed

    def find_rows(self, wanted: Mapping[int, list[str]]) -> Array | None:
        """The row of each wanted ID or -1, without making Python strings of the table's.

        The first column decides. None leaves it to the caller: an ID repeats, a lacking one
        may be spelt otherwise, none is found, or another column disagrees.
        """
        pairs = [(pl.Series(ids, dtype=pl.String), self._column(k)) for k, ids in wanted.items()]
        ours, theirs = (ids.hash().to_numpy() for ids in pairs[0])
        asked, ascending = np.argsort(ours), np.argsort(theirs)
        ours, theirs = ours[asked], theirs[ascending]
        places = np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)
        rows = np.empty(len(ours), np.intp)
        rows[asked] = np.where(theirs[places] == ours, ascending[places], -1)
        found = rows >= 0
        if not found.all() and any(ids.str.contains(r"\.|e\+|[^ -~]").any() for ids in pairs[0]):
            return None
        agree = all(a.filter(found).equals(b.gather(rows[found])) for a, b in pairs)
        plain = agree and found.any() and np.diff(ours).all() and np.diff(theirs).all()
        return rows if plain else None

    def factorised(self, columns: Sequence[int], rows: Array | slice = slice(None)) -> Labels:
        """Many columns take no more calls than one."""
        chosen, at = np.arange(len(self))[rows], np.asarray(columns, np.intp)
        if not len(at):
            return Labels(np.empty((len(chosen), 0), np.int32), [])
        cells = _normalised(self.cells(np.tile(chosen, len(at)), at.repeat(len(chosen))))
        texts = cells.unique().drop_nulls().sort()
        texts = texts.filter(~texts.is_in(list(self.missing)))
        shared = cells.cast(pl.Enum(texts), strict=False).to_physical().cast(pl.Int64)
        shared = shared.fill_null(-1).to_numpy().reshape(len(at), -1)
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
            at, rows = np.asarray(columns)[worded], np.arange(len(self))
            cells = self.cells(np.tile(rows, len(at)), at.repeat(len(rows)))
            words, numbers = is_word[:, worded], np.isfinite(values[:, worded])
            formatted = cells.str.contains(FORMATTED_NUMBER).fill_null(False).to_numpy()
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
        text = self._column(column)[row]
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
        kept = np.array([names, *columns])
        header = pl.Series([self.names[column] for column in columns], dtype=pl.String)

        def cells(rows: Array, at: Array) -> Any:
            at = np.broadcast_to(at, rows.shape)
            texts = self.cells(np.maximum(at - 1, 0), kept[rows + 1])
            return header.gather(rows).zip_with(pl.Series(at == 0), texts)

        def place(row: int, column: int) -> str:
            return self.place(column - 1, columns[row]) if column else f"column {header[row]!r}"

        values = np.vstack([np.full(len(columns), np.nan), self.values[:, columns]]).T
        is_word = np.vstack([np.ones(len(columns), bool), self.is_word[:, columns]]).T
        titles, read = ["", *self.text(names)], lambda at: (values[:, at], is_word[:, at])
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


def _from_text(grid: Grid, decimal: str | None, missing: Collection[str]) -> FileTable:
    path, width = grid.path, len(grid.names)
    names = [unicodedata.normalize("NFC", name) for name in grid.names]
    written = cache(grid.cells)

    def cells(rows: Array, at: Array) -> Any:
        return written()[0].gather(rows * width + at)

    def place(row: int, column: int) -> str:
        name = repr(names[column]) if names[column] else column + 1
        return f"line {written()[1][row]}, column {name}"

    if columns := None if decimal else grid.columns():
        quick = from_columns(path, columns, missing)
        # Floats have lost their spelling, which is seldom wanted.
        length, read = len(quick), quick.read
        is_float = np.array([column.dtype.is_float() for column in columns])

        def spelt(rows: Array, at: Array) -> Any:
            return (cells if is_float[at].any() else quick.cells)(rows, at)

    else:
        parsed = read_numbers(written()[0], grid.separator, decimal, missing)
        values, is_word = (part.reshape(-1, width) for part in parsed)
        length, read, spelt = len(values), lambda at: (values[:, at], is_word[:, at]), cells
    # The second row of an Oxford sample file gives the types.
    types = [kind for row in grid.heading[1:] for kind in row.cells]
    table = FileTable(
        path,
        names,
        length,
        read,
        spelt,
        place,
        {*MISSING, *missing},
        grid.notes,
        has_dates=True,
        categorical={k for k, kind in enumerate(types) if kind == "D"},
        stored=[k for k, kind in enumerate(types) if kind == "0"],
    )
    if length and (columns is None or not is_float[0]):
        _check_last_row(table)
    return table


def _check_last_row(table: FileTable) -> None:
    last = table.cells(np.array([len(table) - 1]), np.array([0]))[0] or ""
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
        return read_numbers(_as_text(series), "", None, ())[0]
    if series.dtype == pl.Float64:
        return np.asarray(series.to_numpy())
    series = series.to_physical()
    rounded: Array = series.cast(pl.Float64).to_numpy()
    if series.dtype.is_integer() and (np.abs(rounded) >= 2**53).any():
        return as_sample(series, series.name).values[:, 0]
    return rounded


def from_columns(
    path: Path, columns: Sequence[Any], missing: Collection[str] = (), stored: Collection[int] = ()
) -> FileTable:
    """A table of polars Series, which keep their types. Only null is a missing label."""
    length, names = len(columns[0]) if columns else 0, [series.name for series in columns]
    dtypes = [series.dtype for series in columns]
    numeric = {k for k, dtype in enumerate(dtypes) if dtype.is_numeric() or dtype.is_temporal()}
    is_text = np.array([dtype == pl.String for dtype in dtypes])

    def read(at: Array) -> tuple[Array, Array]:
        values = np.empty((length, len(at)), order="F")
        is_word = np.zeros(values.shape, bool, order="F")
        parts: list[tuple[Any, Array]] = []
        if (texts := is_text[at]).any():
            joined = pl.concat([columns[k] for k in at[texts]])
            numbers, words = (
                a.reshape(-1, length).T for a in read_numbers(joined, "", None, missing)
            )
            is_word[:, texts] = words
            parts.append((texts, numbers))
        for position in np.flatnonzero(~texts):
            if (k := int(at[position])) in numeric:
                parts.append((position, _as_numbers(columns[k])))
            else:
                values[:, position], is_word[:, position] = np.nan, columns[k].is_not_null()
        for where, numbers in parts:
            values = values.astype(np.longdouble, copy=False) if is_wide(numbers) else values
            values[:, where] = numbers
        if missing:
            codes, _ = read_numbers(pl.Series(list(missing), dtype=pl.String), "", None, ())
            values[np.isin(values, codes)] = np.nan
        return values, is_word

    def cells(rows: Array, at: Array) -> Any:
        if len(at) == 1:
            return _as_text(columns[int(at[0])].gather(rows))
        needed = np.flatnonzero(np.bincount(at))
        texts = pl.concat([_as_text(columns[k]) for k in needed.tolist()])
        return texts.gather(np.searchsorted(needed, at) * length + rows)

    def place(row: int, column: int) -> str:
        return f"row {row + 1}, column {names[column]!r}"

    return FileTable(
        path, names, length, read, cells, place, missing, numeric=numeric, stored=stored
    )


def from_typed(
    path: Path, columns: Sequence[Any], missing: Collection[str], stored: Collection[int]
) -> FileTable:
    """Text is labels, as in Python, unless it mixes numbers with words."""
    table = from_columns(path, columns, missing, stored)
    categorical, orders = set(), {}
    for k, series in enumerate(columns):
        if series.dtype == pl.Enum:
            orders[k] = _normalised(series.dtype.categories).to_list()
        if series.dtype == pl.String:
            if series.cast(pl.Float64, strict=False).null_count() == series.null_count():
                categorical.add(k)
        elif k not in table.numeric:
            categorical.add(k)
    categorical = {k for k in categorical if columns[k].null_count() < len(table)}
    return replace(table, categorical=categorical, orders=orders)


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
        table = replace(from_typed(path, columns, missing, stored), notes=notes)
    else:
        # A GCT file starts with its version and its size.
        header = 3 if suffix == ".gct" and header is None and data.startswith(b"#1.") else header
        table = _from_text(
            read_grid(path, data, separator, header, prefer_spaces), decimal, missing
        )
    if not len(table):
        raise ValueError(f"{path} has column names but no rows")
    return table

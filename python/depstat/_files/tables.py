"""Tables from text and Parquet files, whose columns can be taken as numbers or as text."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._inputs.convert import as_sample
from .._inputs.name_lookup import Names
from .._inputs.sample import as_floats, is_wide
from .._inputs.text_columns import FORMATTED_NUMBER, MISSING, are_labels
from .._runtime.extras import require
from .._runtime.options import Array, Doubles
from .cells import read_numbers
from .delimited import read_grid

pl = require("polars", "cli")

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".rds", ".h5", ".mtx")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class FileTable:
    """No column has a type until it is asked for, so a fault in an unused one does no harm."""

    path: Path
    names: list[str]
    #: NaN for missing values and for words. They are float64, unless that would round integers.
    values: Array
    is_word: Array
    #: The text of the cells at some rows and columns, as a polars Series.
    cells: Callable[[Array, Array], Any]
    #: Where a row and a column meet, in the file's own terms.
    place: Callable[[int, int], str]
    missing: Collection[str] = ()
    #: What the user should hear about how the file was read.
    notes: list[str] = field(default_factory=list)
    #: The columns to which the file gives a type other than text.
    typed: Collection[int] = ()
    #: The ascending categories of the columns to which the file gives an order.
    orders: Mapping[int, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def lookup(self) -> Names:
        return Names(self.names)

    def find(self, name: str) -> int:
        """The position of a column. Letter case matters only where it tells columns apart."""
        return self.lookup.find(name, self.path)

    def _column(self, column: int) -> Any:
        return self.cells(np.arange(len(self)), np.full(len(self), column)).fill_null("")

    def text(self, column: int) -> list[str]:
        """The cells as they were written, so that the ID 001 stays 001."""
        texts = self._column(column)
        is_ascii = texts.str.len_bytes().equals(texts.str.len_chars())
        listed: list[str] = (texts if is_ascii else texts.str.normalize("NFC")).to_list()
        return listed

    def labels(self, column: int) -> list[str | None]:
        """The same, with None for missing values."""
        missing = {*MISSING, *self.missing}
        texts = self.text(column)
        if column in self.typed and not self.is_word[:, column].any():
            # One missing value turns a column of whole numbers into floats.
            texts = [text.removesuffix(".0") for text in texts]
        return [None if text in missing else text for text in texts]

    def holds_labels(self, column: int) -> bool:
        """Whether it is a column of words, and not one of numbers with a few stray words."""
        is_word = self.is_word[:, column]
        if column in self.typed or not is_word.any():
            return bool(is_word.any())
        words = self._column(column).filter(is_word)
        formatted = words.filter(words.str.contains(FORMATTED_NUMBER))
        numbers = self.values[np.isfinite(self.values[:, column]), column]
        return are_labels(
            (len(numbers), len(np.unique(numbers))),
            (len(formatted), formatted.n_unique()),
            (len(words), words.n_unique()),
        )

    def numbers(
        self, columns: Sequence[int], advice: str = "", rows: Array | slice = slice(None)
    ) -> Array:
        """A matrix with NaN for missing values. A word is an error, which ends in `advice`."""
        values = self.values[:, columns][rows]
        faults = self.is_word[:, columns][rows] | np.isinf(values)
        if not faults.any():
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
            texts = self.cells(np.maximum(at - 1, 0), kept[rows + 1])
            return header.gather(rows).zip_with(pl.Series(at == 0), texts)

        def place(row: int, column: int) -> str:
            return self.place(column - 1, columns[row]) if column else f"column {header[row]!r}"

        values = np.vstack([np.full(len(columns), np.nan), self.values[:, columns]]).T
        is_word = np.vstack([np.ones(len(columns), bool), self.is_word[:, columns]]).T
        titles = ["", *self.text(names)]
        return FileTable(self.path, titles, values, is_word, cells, place, self.missing, self.notes)


def _ends_in_totals(values: Doubles) -> bool:
    """Whether the last row holds, to a few digits, the sums or the means of the others."""
    filled = np.isfinite(values[-1])
    above = np.ma.masked_invalid(values[:-1, filled])
    last = values[-1, filled]
    return any(np.ma.allclose(f(axis=0), last, rtol=0.01) for f in (above.sum, above.mean))


def _from_text(
    path: Path,
    separator: str | None,
    header: int | None,
    decimal: str | None,
    missing: Collection[str],
) -> FileTable:
    grid = read_grid(path, separator, header)
    width = len(grid.names)
    names = [unicodedata.normalize("NFC", name) for name in grid.names]
    values, is_word = read_numbers(grid.cells, grid.separator, decimal, missing)
    notes = grid.notes.copy()
    if grid.lines and (last := grid.cells[-width]).lower().rstrip(":") in SUMMARY_ROWS:
        row = f"{path}, line {grid.lines[-1]}: the row {last!r}"
        if _ends_in_totals(values.reshape(-1, width)):
            raise ValueError(f"{row} sums up those above it; delete it")
        notes.append(f"{row} is read as data")

    def place(row: int, column: int) -> str:
        name = repr(names[column]) if names[column] else column + 1
        return f"line {grid.lines[row]}, column {name}"

    return FileTable(
        path,
        names,
        values.reshape(-1, width),
        is_word.reshape(-1, width),
        lambda rows, columns: grid.cells.gather(rows * width + columns),
        place,
        missing,
        notes,
    )


def _as_text(series: Any) -> Any:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        return pl.Series([None if v is None else str(v) for v in series.to_list()], dtype=pl.String)
    return series.cast(pl.String).str.strip_chars()


def _as_numbers(series: Any) -> Array:
    if series.dtype.is_decimal():
        return read_numbers(_as_text(series), "", None, ())[0]
    series = series.to_physical()
    rounded: Array = series.cast(pl.Float64).to_numpy()
    if series.dtype.is_integer() and (np.abs(rounded) >= 2**53).any():
        return as_sample(series, series.name).values[:, 0]
    return rounded


def from_columns(path: Path, columns: Sequence[Any], missing: Collection[str] = ()) -> FileTable:
    """A table of polars Series. Their types are kept, but plain text may hold numbers."""
    shape = len(columns[0]) if columns else 0, len(columns)
    values, is_word = np.full(shape, np.nan, order="F"), np.zeros(shape, bool, order="F")
    typed = set(range(len(columns)))
    orders = {}
    for k, series in enumerate(columns):
        if (dtype := series.dtype) == pl.String:
            typed.remove(k)
            numbers, is_word[:, k] = read_numbers(_as_text(series), "", None, missing)
        elif dtype.is_numeric() or dtype.is_temporal():
            numbers = _as_numbers(series)
        else:
            is_word[:, k] = series.is_not_null().to_numpy()
            if dtype == pl.Enum:
                orders[k] = _as_text(dtype.categories).str.normalize("NFC").to_list()
            continue
        if is_wide(numbers):
            values = values.astype(np.longdouble, copy=False)
        values[:, k] = numbers
    codes, _ = read_numbers(pl.Series(list(missing), dtype=pl.String), "", None, ())
    values[np.isin(values, codes)] = np.nan
    names = [series.name for series in columns]

    def cells(rows: Array, at: Array) -> Any:
        needed, positions = np.unique(at, return_inverse=True)
        texts = pl.concat([_as_text(columns[k]) for k in needed])
        return texts.gather(positions * shape[0] + rows)

    def place(row: int, column: int) -> str:
        return f"row {row + 1}, column {names[column]!r}"

    return FileTable(
        path, names, values, is_word, cells, place, missing, typed=typed, orders=orders
    )


def _with_pandas_orders(frame: Any, file: BinaryIO) -> tuple[Any, list[str]]:
    """Polars drops the order of a pandas categorical. Also gives notes on any that stay lost."""
    described = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    names = [
        column["field_name"]
        for column in described
        if (column.get("metadata") or {}).get("ordered")
        and frame.schema.get(column.get("field_name")) == pl.Categorical
    ]
    if not names or not find_spec("pyarrow"):
        return frame, [f"Install pyarrow to keep the order of the labels in {n!r}" for n in names]
    stored = import_module("pyarrow.parquet").read_table(file, columns=names)
    orders = {name: stored[name].combine_chunks().dictionary.to_pylist() for name in names}
    columns = [frame[name].cast(pl.String).cast(pl.Enum(orders[name])) for name in names]
    return frame.with_columns(columns), []


def _from_parquet(path: Path, missing: Collection[str]) -> FileTable:
    with path.open("rb") as file:
        try:
            frame, notes = _with_pandas_orders(pl.read_parquet(file), file)
            return replace(from_columns(path, frame.get_columns(), missing), notes=notes)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"cannot read {path} as Parquet: {error}") from error


def read_table(
    path: Path,
    *,
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    missing: Collection[str] = (),
) -> FileTable:
    """Read Parquet, or delimited text that may be gzipped.

    What is left at None is found from the file. `header` is a line number, or 0 for no header,
    which names the columns V1, V2 and so on. `missing` adds spellings of a missing value.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in OTHER_FORMATS:
        raise ValueError(f"cannot read {suffix} files such as {path}; save it as CSV or Parquet")
    if suffix in (".parquet", ".pq"):
        table = _from_parquet(path, missing)
    else:
        table = _from_text(path, separator, header, decimal, missing)
    if not len(table):
        raise ValueError(f"{path} has column names but no rows")
    return table

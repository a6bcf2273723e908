"""From the columns of a result to the bytes of a text or Parquet file."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._runtime.extras import require
from .._runtime.native import core
from .._runtime.options import Array

#: Arrays, lists or `Coded` columns by name.
Columns: TypeAlias = Mapping[str, Any]

UNWRITTEN = (".xlsx", ".xls", ".h5ad", ".json", ".zip", ".bz2", ".xz", ".zst", ".png")
#: A table becomes text in slices, so that Ctrl-C is heard and it is never all in memory.
SLICE_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of few labels, in which row i has `names[codes[i]]`. Indexing gives labels."""

    codes: Array
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        return np.array(self.names, object)[self.codes[rows]]


class _Kind(IntEnum):
    """As in text_rows.hpp."""

    EXACT, SIX_DIGITS, LOGARITHM, INTEGER, CELL, CODED = range(6)


def _typed(values: Any) -> Coded | Array | list[Any]:
    """An array holds numbers or booleans, and a list text or None."""
    if isinstance(values, Coded) or (
        isinstance(values, list) and values and isinstance(values[0], str)
    ):
        return values
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array
    return list((array if array.dtype.kind in "OU" else array.astype(str)).tolist())


def _height(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _frame(columns: Columns) -> Any:
    pl = require("polars", "cli")

    def series(values: Coded | Array | list[Any]) -> Any:
        if isinstance(values, Coded):
            return series(list(values.names)).gather(values.codes)
        if not isinstance(values, list):
            return pl.Series(values, nan_to_null=True)
        if set(map(type, values)) != {str}:
            values = [None if value is None else str(value) for value in values]
        return pl.Series(values, dtype=pl.String)

    return pl.DataFrame({name: series(_typed(values)) for name, values in columns.items()})


def _sink(table: Any, file: BinaryIO, folder: Path) -> None:
    try:
        table.sink_parquet(file, row_group_size=2**17)
    except require("polars", "cli").exceptions.ComputeError as error:
        if "IO error: " not in str(error):
            raise
        raise OSError(f"cannot write in {folder}: {str(error).split('IO error: ')[-1]}") from error


@dataclass(frozen=True)
class Format:
    separator: str = "\t"
    is_gzip: bool = False
    is_parquet: bool = False
    #: Whether text has six significant digits, and six decimals in a column named NEG_LOG10_*.
    rounds: bool = False
    #: The last column of text under each name, with its cells. A block's traits share them.
    _seen: dict[str, tuple[Any, core.TextCells]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, path: Path, *, rounds: bool = False) -> "Format":
        """Parquet, CSV, or else TSV, and gzipped if the name ends in .gz."""
        name = path.name.lower()
        if name.endswith(UNWRITTEN):
            raise ValueError(f"cannot write {path}: name it .tsv, .tsv.gz, .csv or .parquet")
        separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
        return cls(separator, name.endswith(".gz"), name.endswith((".parquet", ".pq")), rounds)

    def _column(self, name: str, values: Any) -> tuple[_Kind, Array | None, Array | None, Any]:
        seen, cells = self._seen.get(name, (None, None))
        if seen is values:
            return _Kind.CELL, None, None, cells
        typed = _typed(values)
        if isinstance(typed, np.ndarray) and typed.dtype == np.uint64:
            typed = typed.tolist()
        if isinstance(typed, list):
            cells = core.TextCells(typed, self.separator)
            self._seen[name] = values, cells
            return _Kind.CELL, None, None, cells
        if not isinstance(typed, Coded) and typed.dtype == bool:
            typed = Coded(typed, ("false", "true"))
        if isinstance(typed, Coded):
            return _Kind.CODED, None, typed.codes, core.TextCells(list(typed.names), self.separator)
        if typed.dtype.kind != "f":
            return _Kind.INTEGER, None, typed, None
        rounded = _Kind.LOGARITHM if name.startswith("NEG_LOG10_") else _Kind.SIX_DIGITS
        return rounded if self.rounds else _Kind.EXACT, typed, None, None

    def encode(self, columns: Columns, *, is_first: bool) -> bytes:
        """A batch on its own. Those of text make the file end to end; see `join_parquet`."""
        if self.is_parquet:
            return bytes(_frame(columns).write_ipc(None, compression="lz4").getvalue())
        bound = [self._column(name, values) for name, values in columns.items()]
        text = core.text_rows(bound, _height(columns), self.separator)
        if is_first:
            names = [self._column("", [name]) for name in columns]
            text = core.text_rows(names, 1, self.separator) + text
        # No time in the header, so that equal results are equal files.
        return gzip.compress(text, 1, mtime=0) if self.is_gzip else text

    def pieces(self, columns: Columns) -> Iterator[bytes]:
        """A whole table as text."""
        step = max(1, SLICE_CELLS // len(columns))
        for start in range(0, max(_height(columns), 1), step):
            some = {name: values[start : start + step] for name, values in columns.items()}
            yield self.encode(some, is_first=not start)

    def write(self, columns: Columns, file: BinaryIO) -> None:
        if self.is_parquet:
            _sink(_frame(columns).lazy(), file, Path(file.name).parent)
        else:
            file.writelines(self.pieces(columns))


def join_parquet(batches: Iterator[bytes], file: BinaryIO, folder: Path) -> None:
    """Streams what `Format.encode` made into one file."""
    frames = map(require("polars", "cli").read_ipc, batches)
    first = next(frames)
    table = require("polars.io.plugins", "cli").register_io_source(
        lambda *_: chain([first], frames), schema=first.schema
    )
    _sink(table, file, folder)

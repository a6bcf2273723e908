"""From the columns of a result to the bytes of a text or Parquet file."""

import gzip
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._runtime.extras import require

pl = require("polars", "cli")

#: Arrays, lists or polars Series by name.
Columns: TypeAlias = Mapping[str, Any]

#: What makes a spreadsheet take a cell for a formula. A leading apostrophe prevents that.
FORMULA = r"^[=+\-@\t\r]"
UNWRITTEN = (".xlsx", ".xls", ".h5ad", ".json", ".zip", ".bz2", ".xz", ".zst", ".png")


def _series(name: str, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
        texts = values.tolist()
        if set(map(type, texts)) != {str}:
            texts = [None if value is None else str(value) for value in texts]
        return pl.Series(name, texts, pl.String)
    return pl.Series(name, values, nan_to_null=True)


def _without_formulas(series: Any) -> Any:
    """The same column, with no name or cell that a spreadsheet would run."""
    if series.dtype == pl.String:
        series = series.replace("", None)
        # Looking is several times as fast as replacing.
        if series.str.contains(FORMULA).any():
            series = series.str.replace(FORMULA, "'$0")
    return series.alias(re.sub(FORMULA, r"'\g<0>", series.name))


def _frame(columns: Columns) -> Any:
    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _text(columns: Columns, separator: str, header: bool) -> Iterator[bytes]:
    """Missing values are NA."""
    frame = pl.DataFrame(
        [_without_formulas(_series(name, values)) for name, values in columns.items()]
    )
    # In slices, so that Ctrl-C is heard and the text is never all in memory.
    for start in range(0, max(frame.height, 1), 200_000):
        rows, named = frame.slice(start, 200_000), header and not start
        yield rows.write_csv(separator=separator, include_header=named, null_value="NA").encode()


def _sink(table: Any, file: BinaryIO, folder: Path) -> None:
    try:
        table.sink_parquet(file, row_group_size=2**17)
    except pl.exceptions.ComputeError as error:
        if "IO error: " not in str(error):
            raise
        raise OSError(f"cannot write in {folder}: {str(error).split('IO error: ')[-1]}") from error


@dataclass(frozen=True)
class Format:
    separator: str = "\t"
    is_gzip: bool = False
    is_parquet: bool = False

    @classmethod
    def of(cls, path: Path) -> "Format":
        """Parquet, CSV, or else TSV, and gzipped if the name ends in .gz."""
        name = path.name.lower()
        if name.endswith(UNWRITTEN):
            raise ValueError(f"cannot write {path}: name it .tsv, .tsv.gz, .csv or .parquet")
        separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
        return cls(separator, name.endswith(".gz"), name.endswith((".parquet", ".pq")))

    def _pieces(self, columns: Columns, is_first: bool) -> Iterator[bytes]:
        if self.is_parquet:
            yield _frame(columns).write_ipc(None, compression="lz4").getvalue()
            return
        for text in _text(columns, self.separator, is_first):
            # No time in the header, so that equal results are equal files.
            yield gzip.compress(text, 1, mtime=0) if self.is_gzip else text

    def encode(self, columns: Columns, *, is_first: bool) -> bytes:
        """A batch on its own. Those of text make the file end to end; see `join_parquet`."""
        return b"".join(self._pieces(columns, is_first))

    def write(self, columns: Columns, file: BinaryIO) -> None:
        """A whole table."""
        if self.is_parquet:
            _sink(_frame(columns).lazy(), file, Path(file.name).parent)
        else:
            file.writelines(self._pieces(columns, is_first=True))


def join_parquet(batches: Iterator[bytes], file: BinaryIO, folder: Path) -> None:
    """Streams what `Format.encode` made into one file."""
    frames = map(pl.read_ipc, batches)
    first = next(frames)
    table = require("polars.io.plugins", "cli").register_io_source(
        lambda *_: chain([first], frames), schema=first.schema
    )
    _sink(table, file, folder)

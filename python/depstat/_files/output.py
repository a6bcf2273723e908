"""Writing results, so that a file is either complete or absent."""

import gzip
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._extras import require

pl = require("polars", "cli")

#: Takes some rows of a table, as arrays, lists or polars Series by column name.
Write: TypeAlias = Callable[[Mapping[str, Any]], None]

#: What makes a spreadsheet take a cell for a formula. A leading apostrophe prevents that.
FORMULA = r"^[=+\-@\t\r]"


def _check_target(path: Path, force: bool, inputs: Iterable[Path]) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"the output {path} is not a plain file; name a file to write")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"the output {path} is also an input; choose another name")
    if not force:
        raise FileExistsError(f"{path} exists; pass --force to replace it")


@contextmanager
def atomic_file(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[BinaryIO]:
    """A hidden file that becomes `path` if the block ends well. Enter it before the work starts."""
    _check_target(path, force, inputs)
    target = path.resolve()
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        try:
            file = partial.open("xb")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        with file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Another run may have taken the name meanwhile.
        _check_target(path, force, ())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _series(name: str, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
        texts = [None if value is None else str(value) for value in values.tolist()]
        return pl.Series(name, texts, pl.String)
    return pl.Series(name, values, nan_to_null=True)


def _as_inert(series: Any) -> Any:
    """The same column, with no name or cell that a spreadsheet would run."""
    if series.dtype == pl.String:
        series = series.replace("", None).str.replace(FORMULA, "'$0")
    return series.alias(re.sub(FORMULA, r"'\g<0>", series.name))


def text_writer(file: BinaryIO | gzip.GzipFile, separator: str = "\t") -> Write:
    """Writes the header with the first batch. Missing values are NA."""
    started = False

    def write(columns: Mapping[str, Any]) -> None:
        nonlocal started
        frame = pl.DataFrame([_as_inert(_series(name, values)) for name, values in columns.items()])
        # In slices, so that Ctrl-C is heard and the text is never all in memory.
        for start in range(0, max(frame.height, 1), 200_000):
            rows = frame.slice(start, 200_000)
            text = rows.write_csv(separator=separator, include_header=not started, null_value="NA")
            file.write(text.encode())
            started = True

    return write


@contextmanager
def _parquet_writer(file: BinaryIO, folder: Path) -> Iterator[Write]:
    # polars cannot append to Parquet, but it can join parts without loading them.
    with TemporaryDirectory(".partial", ".", folder) as scratch:
        parts: list[Path] = []

        def write(columns: Mapping[str, Any]) -> None:
            parts.append(Path(scratch, str(len(parts))))
            frame = pl.DataFrame([_series(name, values) for name, values in columns.items()])
            frame.write_parquet(parts[-1], compression="lz4", statistics=False)

        try:
            yield write
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
        except pl.exceptions.ComputeError as error:
            if "IO error: " not in str(error):
                raise
            raise OSError(
                f"cannot write in {folder}: {str(error).split('IO error: ')[-1]}"
            ) from error


@contextmanager
def table_writer(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Write]:
    """Write a table atomically, in one or more batches that have the same columns.

    The name sets the format: Parquet, CSV, or else TSV, and gzipped if it ends in .gz.
    """
    name = path.name.lower()
    if name.endswith((".xlsx", ".xls", ".h5ad", ".json", ".zip", ".bz2", ".xz", ".zst", ".png")):
        raise ValueError(f"cannot write {path}: name it .tsv, .tsv.gz, .csv or .parquet")
    with atomic_file(path, force=force, inputs=inputs) as file:
        if name.endswith((".parquet", ".pq")):
            with _parquet_writer(file, path.resolve().parent) as write:
                yield write
            return
        # No name or time in the header, so that equal results are equal files.
        packed = gzip.GzipFile("", "wb", 1, file, mtime=0) if name.endswith(".gz") else None
        with packed or nullcontext():
            separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
            yield text_writer(packed or file, separator)

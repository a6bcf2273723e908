"""Writing results, so that a file is either complete or absent."""

import gzip
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from .._extras import require

pl = require("polars", "cli")

#: Takes some rows of a table, as arrays, lists or polars Series by column name.
Write: TypeAlias = Callable[[Mapping[str, Any]], None]

#: What makes a spreadsheet take a cell for a formula. A leading apostrophe prevents that.
FORMULA = r"^[=+\-@\t\r]"
UNWRITTEN = (".xlsx", ".xls", ".h5ad", ".json", ".zip", ".bz2", ".xz", ".zst", ".png")


def check_target(path: Path, force: bool, inputs: Iterable[Path]) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"the output {path} is not a plain file; name a file to write")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"the output {path} is also an input; choose another name")
    if not force:
        raise FileExistsError(f"{path} exists; pass --force to replace it")


def check_writable(path: Path, force: bool, inputs: Iterable[Path]) -> None:
    """For a file that is written after long work. This leaves nothing if the run is killed."""
    check_target(path, force, inputs)
    try:
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def atomic_file(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[BinaryIO]:
    """A hidden file that becomes `path` if the block ends well. Enter it before the work starts."""
    check_target(path, force, inputs)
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
        check_target(path, force, ())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _series(name: str, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
        texts = values.tolist()
        if set(map(type, texts)) != {str}:
            texts = [None if value is None else str(value) for value in texts]
        return pl.Series(name, texts, pl.String)
    return pl.Series(name, values, nan_to_null=True)


def _as_inert(series: Any) -> Any:
    """The same column, with no name or cell that a spreadsheet would run."""
    if series.dtype == pl.String:
        series = series.replace("", None)
        # Looking is several times as fast as replacing.
        if series.str.contains(FORMULA).any():
            series = series.str.replace(FORMULA, "'$0")
    return series.alias(re.sub(FORMULA, r"'\g<0>", series.name))


def _frame(columns: Mapping[str, Any]) -> Any:
    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _text(columns: Mapping[str, Any], separator: str, header: bool) -> Iterator[bytes]:
    """Missing values are NA."""
    frame = pl.DataFrame([_as_inert(_series(name, values)) for name, values in columns.items()])
    # In slices, so that Ctrl-C is heard and the text is never all in memory.
    for start in range(0, max(frame.height, 1), 200_000):
        rows, named = frame.slice(start, 200_000), header and not start
        yield rows.write_csv(separator=separator, include_header=named, null_value="NA").encode()


def text_writer(file: BinaryIO | gzip.GzipFile, separator: str = "\t") -> Write:
    """Writes the header with the first batch."""
    started = False

    def write(columns: Mapping[str, Any]) -> None:
        nonlocal started
        for text in _text(columns, separator, not started):
            file.write(text)
        started = True

    return write


@contextmanager
def _as_os_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.ComputeError as error:
        if "IO error: " not in str(error):
            raise
        raise OSError(f"cannot write in {folder}: {str(error).split('IO error: ')[-1]}") from error


@contextmanager
def _parquet_writer(file: BinaryIO, folder: Path) -> Iterator[Write]:
    # polars cannot append to Parquet, but it can join parts without loading them.
    with TemporaryDirectory(".partial", ".", folder) as scratch, _as_os_errors(folder):
        parts: list[Path] = []

        def write(columns: Mapping[str, Any]) -> None:
            parts.append(Path(scratch, str(len(parts))))
            _frame(columns).write_parquet(parts[-1], compression="lz4", statistics=False)

        yield write
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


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

    def encode(self, columns: Mapping[str, Any], *, is_first: bool) -> bytes:
        """A batch on its own. Those of text make the file end to end; see `join_parquet`."""
        if self.is_parquet:
            return bytes(_frame(columns).write_ipc(None, compression="lz4").getvalue())
        text = b"".join(_text(columns, self.separator, is_first))
        return gzip.compress(text, 1, mtime=0) if self.is_gzip else text


def join_parquet(batches: Iterator[bytes], file: BinaryIO, folder: Path) -> None:
    """Streams what `Format.encode` made into one file."""
    frames = map(pl.read_ipc, batches)
    first = next(frames)
    table = require("polars.io.plugins", "cli").register_io_source(
        lambda *_: chain([first], frames), schema=first.schema
    )
    with _as_os_errors(folder):
        table.sink_parquet(file, row_group_size=2**17)


@contextmanager
def table_writer(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Write]:
    """Write a table atomically, in one or more batches that have the same columns."""
    kind = Format.of(path)
    with atomic_file(path, force=force, inputs=inputs) as file:
        if kind.is_parquet:
            with _parquet_writer(file, path.resolve().parent) as write:
                yield write
            return
        # No name or time in the header, so that equal results are equal files.
        packed = gzip.GzipFile("", "wb", 1, file, mtime=0) if kind.is_gzip else None
        with packed or nullcontext():
            yield text_writer(packed or file, kind.separator)

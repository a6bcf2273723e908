"""One matrix of an h5ad file, and its `obs` as a table."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._inputs.annotated_data import table_of
from .._runtime.extras import require
from .._runtime.options import Data
from .tables import FileTable, from_typed

pl = require("polars", "cli")


class Annotated(NamedTuple):
    #: Dense or sparse, as it was stored, or a table like `obs` if it was a frame.
    matrix: Data
    names: list[str]
    #: Its first column holds the names of the rows.
    obs: FileTable


def _series(name: str, column: Any) -> Any:
    if column.dtype.kind in "fiu":
        if isinstance(column.dtype, np.dtype):
            return pl.Series(name, column.to_numpy())
        values = column.to_numpy(column.dtype.numpy_dtype, na_value=0)
        return pl.Series(name, values).scatter(np.flatnonzero(column.isna()), None)
    texts = [None if gap else str(value) for value, gap in zip(column, column.isna(), strict=True)]
    if column.dtype.kind == "b":
        return pl.Series(name, [text and text == "True" for text in texts], pl.Boolean)
    if column.dtype != "category":
        return pl.Series(name, texts, pl.String)
    order = map(str, column.dtype.categories)
    return pl.Series(name, texts, pl.Enum(order) if column.dtype.ordered else pl.Categorical)


def _table(path: Path, frame: Any, missing: Collection[str]) -> FileTable:
    columns = [_series(str(name), column) for name, column in frame.items()]
    return from_typed(path, [_series("", frame.index), *columns], missing, [0])


def read_h5ad(
    path: Path, layer: str | None, obsm: str | None, missing: Collection[str] = ()
) -> Annotated:
    anndata = require("anndata", "anndata")
    # For the usual message if it is absent or may not be read.
    path.open("rb").close()
    with warnings.catch_warnings():
        # These speak to the file's author, of old formats and of repeated names.
        warnings.simplefilter("ignore")
        try:
            # Backed, so that X is read only if it is the matrix wanted.
            data = anndata.read_h5ad(path, backed="r")
        except (OSError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path} as h5ad: {error}") from error
        try:
            matrix, names, _ = table_of(data, layer, obsm)
            if hasattr(matrix, "iloc"):
                matrix = _table(path, matrix, missing)
            elif not hasattr(matrix, "tocsr"):
                matrix = np.asarray(matrix)
        finally:
            data.file.close()
    return Annotated(matrix, [str(name) for name in names or ()], _table(path, data.obs, missing))

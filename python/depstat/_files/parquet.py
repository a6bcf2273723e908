"""The columns of a Parquet file, with what polars drops: categories, their order, and the index."""

import base64
import io
import json
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._inputs.frames import stored_index
from .._runtime.extras import require

pl = require("polars", "cli")


def _categories(metadata: dict[str, str]) -> dict[str, bool]:
    """The names of the categorical columns, and whether each is ordered."""
    if "pandas" in metadata:
        described = json.loads(metadata["pandas"]).get("columns", [])
        kept = [column for column in described if column["pandas_type"] == "categorical"]
        return {column["field_name"]: column["metadata"]["ordered"] for column in kept}
    if "ARROW:schema" not in metadata or not find_spec("pyarrow"):
        return {}
    arrow = import_module("pyarrow")
    schema = arrow.ipc.read_schema(arrow.py_buffer(base64.b64decode(metadata["ARROW:schema"])))
    return {f.name: f.type.ordered for f in schema if arrow.types.is_dictionary(f.type)}


def read_parquet(path: Path, data: bytes) -> tuple[list[Any], list[int], list[str]]:
    """Its polars Series, the positions of the index among them, and notes for the user."""
    try:
        frame, metadata = pl.read_parquet(data), pl.read_parquet_metadata(io.BytesIO(data))
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read {path} as Parquet: {error}") from error
    columns, notes = frame.to_dict(), []
    for name, ordered in _categories(metadata).items():
        if name not in columns or (series := columns[name]).dtype == pl.Enum:
            continue
        order = None
        if ordered and series.dtype != pl.Categorical:
            # Parquet stores only the values of categories that are not text.
            order = series.drop_nulls().unique().sort().cast(pl.String)
        elif ordered and find_spec("pyarrow"):
            stored = import_module("pyarrow.parquet").read_table(io.BytesIO(data), columns=[name])
            order = stored[name].combine_chunks().dictionary.to_pylist()
        elif ordered:
            notes.append(f"Install pyarrow to keep the order of the labels in {name!r}")
        dtype = pl.Categorical if order is None else pl.Enum(order)
        columns[name] = series.cast(pl.String).cast(dtype)
    index, ranges = stored_index(json.loads(metadata.get("pandas", "{}")))
    for name, values in ranges.items():
        if len(values) == len(frame) and name not in columns:
            columns[name] = pl.Series(name, values)
            index.append(name)
    return list(columns.values()), [k for k, name in enumerate(columns) if name in index], notes

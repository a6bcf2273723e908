"""The columns of pandas, polars and pyarrow tables."""

import sys
from collections.abc import Mapping
from typing import Any

from .._runtime.options import Data
from .identity import Identity

#: Each library's classes of tables, and of single columns.
CLASSES = {
    "pandas": (["DataFrame"], ["Series", "Index"]),
    "polars": (["DataFrame"], ["Series"]),
    "pyarrow": (["Table", "RecordBatch"], ["Array", "ChunkedArray"]),
}


def frame_library(data: Data, *, tables_only: bool = False) -> str | None:
    for library, (tables, columns) in CLASSES.items():
        # Whoever passes such an object has already imported its library.
        if module := sys.modules.get(library):
            kinds = [getattr(module, name) for name in tables + columns * (not tables_only)]
            if library == "pandas" and not tables_only:
                kinds.append(module.api.extensions.ExtensionArray)
            if isinstance(data, tuple(kinds)):
                return library
    return None


def is_missing(value: object) -> bool:
    # pandas' NA refuses to say whether it equals itself.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def stored_index(metadata: Mapping[str, Any]) -> tuple[list[str], dict[str, range]]:
    """From what pandas notes in an Arrow table: the columns of its index, and any named range."""
    levels = metadata.get("index_columns", [])
    ranges = [level for level in levels if isinstance(level, dict) and level["name"] is not None]
    return [level for level in levels if isinstance(level, str)], {
        str(r["name"]): range(r["start"], r["stop"], r["step"]) for r in ranges
    }


def names_of(frame: Data) -> list[Any]:
    if frame_library(frame) != "pyarrow":
        return list(frame.columns)
    stored, _ = stored_index(frame.schema.pandas_metadata or {})
    return [name for name in frame.column_names if name not in stored]


def column_of(frame: Data, position: int, name: Any) -> Data:
    return frame.iloc[:, position] if hasattr(frame, "iloc") else frame[name]


def index_of(data: Data) -> list[tuple[str, Data]]:
    """The name and values of each level. Unnamed whole numbers, which may count rows, are ""."""
    if isinstance(data, Mapping):
        keys = [key if isinstance(key, tuple) else (key,) for key in data]
        levels = [("(keys)", list(level)) for level in zip(*keys, strict=True)]
        named = False
    elif hasattr(data, "iloc"):
        each = map(data.index.get_level_values, range(data.index.nlevels))
        levels = [
            (str(i.name) if i.name is not None else "" if i.dtype.kind in "iu" else "(index)", i)
            for i in each
        ]
        named = any(isinstance(name, str) for name in data.index.names)
    elif frame_library(data, tables_only=True) == "pyarrow":
        stored, ranges = stored_index(data.schema.pandas_metadata or {})
        whole = [(name, r) for name, r in ranges.items() if len(r) == len(data)]
        return [(name, data[name]) for name in stored if name in data.column_names] + whole
    else:
        return []
    # Nameless pairs are PLINK's.
    return [("FID", levels[0][1]), ("IID", levels[1][1])] if levels[1:] and not named else levels


def texts_of(column: Data, rows: slice) -> list[str]:
    """With "" for missing values."""
    column = column.iloc[rows] if hasattr(column, "iloc") else column[rows]
    if hasattr(column, "to_pylist"):
        column = column.to_pylist()
    cells = column.to_list() if hasattr(column, "to_list") else column
    return [cell if type(cell) is str else "" if is_missing(cell) else str(cell) for cell in cells]


def check_no_ids(frame: Data, owner: str, names: list[Any], spared: list[int]) -> None:
    """Leaving such a column out would shift the positions by which results name the others."""
    titles = [str(name) or "?" for name in names]
    identity = Identity(
        owner, titles, lambda k, rows: texts_of(column_of(frame, k, names[k]), rows)
    )
    if ids := sorted({*identity.columns} - {*spared}):
        raise ValueError(
            f"{names[ids[0]]!r} identifies the rows of {owner}, and is no variable; drop it or "
            "make it the index, or rename it if it is one"
        )

"""A table of distances, whose first column and header hold the same IDs, as QIIME 2 writes it."""

from pathlib import Path

from .._inputs.identity import find_ids, repeated_id
from .._runtime.options import Array
from .tables import FileTable, read_table


def holds_distances(table: FileTable) -> bool:
    """Whether most columns are named after its rows and most rows after those, which meet in 0."""
    shared = {*table.names[1:]} & {*table.text(0)} - {""}
    if 2 * len(shared) <= max(len(table.names) - 1, len(table), 4):
        return False
    # Several are tried, so that one bad cell does not turn distances into features.
    return any(
        table.part([table.names.index(name, 1)])[0][table.text(0).index(name), 0] == 0
        for name in sorted(shared)[:3]
    )


def distances_in(table: FileTable) -> tuple[Array, list[str]]:
    """The matrix, with its columns in the order of its rows, and their IDs."""
    ids, names = table.text(0), [name for name in table.names[1:] if name]
    if len(ids) != len(names):
        raise ValueError(
            f"{table.path} is no square matrix of distances with IDs in its first row and column: "
            f"it has {len(ids):,} rows and {len(names):,} columns of them"
        )
    if name := repeated_id(ids):
        raise ValueError(f"{table.path}: the ID {name!r} repeats")
    if (columns := find_ids(ids, table.names[1:])).min() < 0:
        raise ValueError(
            f"{table.path}: the row {ids[columns.argmin()]!r} has no column of its name"
        )
    matrix = table.numbers((columns + 1).tolist())
    if (missing := matrix != matrix).any():
        row, column = divmod(int(missing.argmax()), len(ids))
        raise ValueError(f"{table.path}, {table.place(row, columns[column] + 1)}: no distance")
    return matrix, ids


def read_distances(path: Path) -> tuple[Array, list[str]]:
    return distances_in(read_table(path))

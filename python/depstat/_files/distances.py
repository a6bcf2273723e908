"""A table of distances, whose header and one column hold the same IDs, as QIIME 2 writes it."""

from pathlib import Path

import numpy as np

from .._inputs.labelled_matrix import LabelledMatrix
from .._runtime.options import Array
from .tables import FileTable, read_table


def _matrix(table: FileTable, key: int) -> LabelledMatrix:
    names = [name * (k != key and k not in table.stored) for k, name in enumerate(table.names)]
    return LabelledMatrix(table.text(key), names, lambda at: table.part(at.tolist())[0])


def distance_key(table: FileTable) -> int | None:
    """The column of IDs, if the table holds distances."""
    worded = np.flatnonzero(table.is_word.all(axis=0))[:1].tolist()
    keys = dict.fromkeys([*table.identity.columns, *worded, 0, len(table.names) - 1])
    return next((key for key in keys if _matrix(table, key).holds_distances), None)


def distances_in(table: FileTable, key: int) -> tuple[Array, list[str]]:
    """The matrix, with its columns in the order of its rows, and their IDs."""
    labelled = _matrix(table, key)
    columns = labelled.columns(table.path)
    matrix = table.numbers(columns.tolist())
    if (missing := matrix != matrix).any():
        row, column = divmod(int(missing.argmax()), len(matrix))
        raise ValueError(f"{table.path}, {table.place(row, columns[column])}: no distance")
    return matrix, labelled.ids


def read_distances(path: Path) -> tuple[Array, list[str]]:
    table = read_table(path)
    return distances_in(table, distance_key(table) or 0)

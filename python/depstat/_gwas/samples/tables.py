"""A table about samples, from a file or from memory."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._inputs.convert import as_sample
from ..._inputs.frames import column_of, frame_library, index_of, names_of, texts_of
from ..._inputs.identity import Identity, as_ids
from ..._inputs.sample import as_floats
from ..._inputs.text_columns import check_text_columns
from ..._runtime.options import Array, Data

if TYPE_CHECKING:
    from ..._files.tables import FileTable


class Table(NamedTuple):
    identity: Identity
    length: int
    #: A column's labels, with None for a gap, if it has any or they are asked for; or its numbers.
    values: Callable[[int, bool], Array]
    notes: Sequence[str] = ()


def _starts_with_two_ids(table: "FileTable", known: list[str]) -> bool:
    """Whether its second column matches no fewer genotypes than its first."""
    if len(table.names) < 3:
        return False
    first, second = (len(set(table.identity.ids(k)).intersection(known)) for k in (0, 1))
    return second >= max(first, 1)


def _has_header(table: "FileTable", known: list[str], typed: Sequence[str]) -> bool:
    """Of a table whose first row could be names."""
    if table.identity.columns or any(map(table.lookup.matches, typed)):
        return True
    # The first sample may have no genotypes, and then its last value gives it away.
    is_value = table.names[-1] in ("NA", *table.text(len(table.names) - 1, slice(100)))
    return not is_value and not any(name in known for name in as_ids(table.names[:2]))


def _open(
    path: Path, role: str, known: list[str], typed: Sequence[str], reading: Mapping[str, Any]
) -> "FileTable":
    from ..._files.delimited import NoHeaderError, read_bytes
    from ..._files.tables import read_table

    reading = {**reading, "prefer_spaces": True, "data": read_bytes(path)}
    is_fam = ".fam" in path.suffixes[-2:]
    if not is_fam and reading.get("header") != 0:
        with suppress(NoHeaderError):
            if _has_header(table := read_table(path, **reading), known, typed):
                return table
    # PLINK's older files start with the IDs, and have no header.
    reading["header"] = 0
    table = read_table(path, **reading)
    names = ["FID", "IID"] if is_fam or _starts_with_two_ids(table, known) else ["IID"]
    names += ["PAT", "MAT", "SEX"] * is_fam
    rest = table.names[len(names) :]
    if not any(re.match(r"[Vv]\d", name) for name in typed):
        prefix = "COVAR" if role == "covariates" else "PHENO"
        rest = [f"{prefix}{k + 1}" for k in range(len(rest))]
    # A fam file stands for its sixth column, unless another is named.
    stored = [k for k in range(len(table.names)) if is_fam and k != 5]
    return replace(table, names=[*names, *rest][: len(table.names)], stored=stored)


def from_file(
    path: Path, role: str, known: list[str], typed: Sequence[str], reading: Mapping[str, Any]
) -> Table:
    """`known` are the genotypes' IDs, and `typed` the names of columns that the user gave."""
    table = _open(path, role, known, typed, reading)
    if table.types:
        wanted = "BP" if role == "phenotype" else "CD"
        table = replace(table, stored=[k for k, t in enumerate(table.types) if t not in wanted])

    def values(k: int, as_labels: bool) -> Array:
        if not as_labels and (role == "phenotype" or k not in table.categorical):
            try:
                return table.numbers([k], "if it marks a missing value, pass it to --na")[:, 0]
            except ValueError:
                if not table.label_columns([k]):
                    raise
        return table.labels(k)

    return Table(table.identity, len(table), values, table.notes)


def _columns(data: Data, role: str) -> list[tuple[str, Data]]:
    if frame_library(data, tables_only=True):
        return [(str(name), column_of(data, k, name)) for k, name in enumerate(names_of(data))]
    if isinstance(data, Mapping):
        data = list(data.values())
    elif frame_library(data):
        return [(str(getattr(data, "name", None) or role), data)]
    if (width := as_sample(data, role, mixed=True).width) == 1:
        return [(role, data)]
    matrix = data if isinstance(data, np.ndarray) else np.array(data, object)
    return [(str(k), matrix[:, k]) for k in range(width)]


def from_memory(data: Data, role: str) -> Table:
    """Its index and its columns, side by side. Only a frame has IDs among its columns."""
    index, is_frame = index_of(data), frame_library(data, tables_only=True)
    names, columns = zip(*index, *_columns(data, role), strict=True)

    def text(k: int, rows: slice) -> list[str]:
        return texts_of(columns[k], rows) if is_frame or k < len(index) else []

    def values(k: int, as_labels: bool) -> Array:
        sample = as_sample(columns[k], f"{role}[{names[k]!r}]" if is_frame else role)
        sample.check_finite(1, allow_nan=True)
        if not as_labels:
            check_text_columns(sample, "name it in categorical")
            if not sample.levels:
                return as_floats(sample.values[:, 0])
        cells, labels = sample.values[:, 0], np.full(len(sample), None, object)
        present = cells[cells == cells].tolist()
        labels[cells == cells] = [
            str(sample.levels[0][int(cell)] if sample.levels else cell) for cell in present
        ]
        if role == "phenotype" and sample.texts and not as_labels:
            with suppress(ValueError):
                return labels.astype(float)
        return labels

    return Table(Identity(role, names, text, range(len(index))), len(columns[-1]), values)

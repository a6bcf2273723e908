"""Columns about samples and their IDs, from a file or from memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._inputs.convert import as_sample, is_missing
from ..._inputs.sample import as_floats
from ..._runtime.options import Array, Data, Doubles
from ..formats.source import Samples

if TYPE_CHECKING:
    from ..._files.tables import FileTable

#: Whether all columns are labels; or the names of those that are, besides any columns of words.
Labels: TypeAlias = bool | Sequence[str]

#: Words that can stand for a control and a case.
STATUS = {
    word: float(k % 2)
    for k, word in enumerate(
        ["control", "case", "unaffected", "affected", "no", "yes", "false", "true"]
    )
}


def _status(labels: Sequence[Any]) -> Doubles | None:
    words = [None if label is None else str(label).casefold() for label in labels]
    if not set(words) <= {None, *STATUS}:
        return None
    return np.array([np.nan if word is None else STATUS[word] for word in words])


def _open_table(
    path: Path, samples: Samples, reading: Mapping[str, Any]
) -> tuple["FileTable", list[int]]:
    """The table, and its columns of IDs with the individual's last."""
    from ..._files.cells import ID_NAME
    from ..._files.delimited import NoHeaderError
    from ..._files.tables import read_table

    ids = samples.ids or []
    try:
        table = None if path.suffix == ".fam" else read_table(path, **reading)
    except NoHeaderError:
        table = None
    if table is None or not set(table.names[:2]).isdisjoint(ids):
        # PLINK's older files start with the two IDs, and have no header.
        table = read_table(path, **{**reading, "header": 0})
        return table, [0, 1] if len(table.names) > 2 else [0]
    family, individual = (
        table.lookup.matches(name) or table.lookup.matches("#" + name) for name in ("FID", "IID")
    )
    if individual:
        return table, family[:1] + individual[:1]
    named = [k for k, name in enumerate(table.names) if ID_NAME.fullmatch(name)] or [0]
    if len(named) > 1:
        known = set(ids)
        named = [max(named, key=lambda k: len(known.intersection(table.text(k))))]
    return table, named


def from_file(
    path: Path, samples: Samples, names: Sequence[str], labels: Labels, reading: Mapping[str, Any]
) -> tuple[Samples, dict[str, Array], Sequence[str]]:
    if samples.ids is None:
        raise ValueError(f"the genotypes have no IDs to join {path} by; pass its values instead")
    table, id_columns = _open_table(path, samples, reading)
    chosen = [table.find(name) for name in names or ["V6"] * (path.suffix == ".fam")]
    if not chosen:
        chosen = [k for k, name in enumerate(table.names) if name and k not in id_columns]
        if not chosen or (chosen[1:] and isinstance(labels, bool)):
            others = ", ".join(repr(table.names[k]) for k in chosen[:10]) or "none"
            raise ValueError(f"name the columns of {path} to use; beside the IDs it has {others}")
    columns = {}
    values: Array | None
    declared = [] if isinstance(labels, bool) else [table.find(name) for name in labels]
    if stray := [table.names[k] for k in declared if k not in chosen]:
        raise ValueError(f"{stray[0]!r} is declared categorical, but is not among the covariates")
    for k in chosen:
        if labels if isinstance(labels, bool) else k in declared or table.holds_labels(k):
            values = np.array(table.labels(k), object)
        elif not table.is_word[:, k].any() or (values := _status(table.labels(k))) is None:
            values = table.numbers([k], "if it marks a missing value, pass it to --na")[:, 0]
        columns[table.names[k]] = values
    if len(columns) < len(chosen):
        raise ValueError(f"two of the columns to use in {path} have the same name")
    families = table.text(id_columns[0]) if len(id_columns) > 1 else None
    listed = Samples(str(path), len(table), table.text(id_columns[-1]), families)
    return listed, columns, table.notes


def _cells(data: Data, name: object, position: int) -> list[Any]:
    return list(data[name] if hasattr(data, "columns") else np.asarray(data, object)[:, position])


def from_memory(
    data: Data, owner: str, names: Sequence[str], labels: Labels
) -> tuple[Samples, dict[str, Array]]:
    if names and hasattr(data, "columns"):
        if absent := [name for name in names if name not in data.columns]:
            raise ValueError(f"{owner} has no column {absent[0]!r}")
        data = data[list(names)]
    elif absent := [name for name in names if name != getattr(data, "name", None)]:
        raise ValueError(
            f"{owner} has no column {absent[0]!r}; only a data frame has named columns"
        )
    sample = as_sample(
        list(data.values()) if isinstance(data, Mapping) else data, owner, mixed=True
    )
    sample.check_finite(1, allow_nan=True)
    index = data if isinstance(data, Mapping) else sample.index
    default = [owner] if sample.width == 1 else range(sample.width)
    columns = {}
    for k, name in enumerate(sample.column_names or default):
        values: Array | None = as_floats(sample.values[:, k])
        levels = sample.levels[k] if sample.levels else None
        is_label = bool(levels) or (sample.label_columns is not None and sample.label_columns[k])
        wanted = labels if isinstance(labels, bool) else is_label or str(name) in map(str, labels)
        if wanted or is_label:
            cells = (
                sample.values[:, k].tolist() if levels or not is_label else _cells(data, name, k)
            )
            texts = [
                None if is_missing(cell) else str(levels[int(cell)] if levels else cell)
                for cell in cells
            ]
            values = np.array(texts, object) if wanted else _status(texts)
        if values is None:
            raise TypeError(f"{owner} must hold numbers, or the words case and control")
        columns[str(name)] = values
    for name in () if isinstance(labels, bool) else labels:
        if str(name) not in columns:
            raise ValueError(f"{owner} has no column {name!r}")
    if len(columns) < sample.width:
        raise ValueError(f"{owner} has two columns of the same name")
    return Samples(owner, len(sample), None if index is None else list(map(str, index))), columns

"""Columns about samples, from a file or from memory, put in the order of the genotypes."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._convert import as_sample, is_missing
from .._options import Array, Data, Doubles
from .genotypes import Samples

if TYPE_CHECKING:
    from .._files.tables import Table

#: Words that can stand for a control and a case.
STATUS = {
    word: float(k % 2)
    for k, word in enumerate(
        ["control", "case", "unaffected", "affected", "no", "yes", "false", "true"]
    )
}


@dataclass(frozen=True)
class Joined:
    """An entry for each genotyped sample: a number or a label, or else NaN or None."""

    owner: str
    columns: dict[str, Array]
    #: Which of the genotyped samples it lists.
    listed: Array
    #: How many of its rows have no genotypes.
    unused: int = 0
    notes: Sequence[str] = field(default_factory=list)


#: Whether all columns are labels; or the names of those that are, besides any columns of words.
Labels: TypeAlias = bool | Sequence[str]


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _tells_apart(samples: Samples) -> bool:
    """Many files fill the family column with 0, or with the individual's ID."""
    families = samples.families or []
    if families == samples.ids or families.count("0") == len(families):
        return False
    pairs = zip(families, samples.ids or (), strict=False)
    return any(family not in ("0", "", name) for family, name in pairs)


def _keys(samples: Samples, by_family: bool) -> list[str]:
    keys = samples.ids or []
    if by_family and samples.families:
        return list(map(" ".join, zip(samples.families, keys, strict=True)))
    return keys


def _check_distinct(samples: Samples, keys: list[str], by_family: bool) -> None:
    # Sorting the hashes is quicker than filling a set.
    if np.diff(np.sort(np.fromiter(map(hash, keys), np.int64, len(keys)))).all():
        return
    key, count = Counter(keys).most_common(1)[0]
    if count > 1:
        advice = "; both files need an FID column" if _tells_apart(samples) > by_family else ""
        raise ValueError(f"{samples.owner} has the duplicate ID {key!r}, {count} times{advice}")


def _match(genotyped: Samples, other: Samples) -> Array:
    """Each genotyped sample's row in `other`, or -1."""
    if genotyped.ids is None or other.ids is None:
        if genotyped.count != other.count:
            raise ValueError(
                f"{genotyped.owner} has {genotyped.count:,} samples but {other.owner} has "
                f"{other.count:,}, and without IDs they are paired by position"
            )
        return np.arange(other.count)
    by_family = _tells_apart(other) and _tells_apart(genotyped)
    wanted, keys = _keys(genotyped, by_family), _keys(other, by_family)
    _check_distinct(genotyped, wanted, by_family)
    if wanted == keys:
        return np.arange(other.count)
    row_of = dict(zip(keys, range(other.count), strict=True))
    rows = np.fromiter(map(row_of.get, wanted, repeat(-1)), np.intp, len(wanted))
    if rows.max() < 0:
        raise ValueError(
            f"no shared IDs: {genotyped.owner} has {wanted[:3]} and so on, but {other.owner} has "
            f"{keys[:3]}"
        )
    _check_distinct(other, keys, by_family)
    return rows


def _status(labels: Sequence[Any]) -> Doubles | None:
    words = [None if label is None else str(label).casefold() for label in labels]
    if not set(words) <= {None, *STATUS}:
        return None
    return np.array([np.nan if word is None else STATUS[word] for word in words])


def _open_table(
    path: Path, samples: Samples, reading: Mapping[str, Any]
) -> tuple["Table", list[int]]:
    """The table, and its columns of IDs with the individual's last."""
    from .._files.cells import ID_NAME
    from .._files.delimited import NoHeaderError
    from .._files.tables import read_table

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


def _from_file(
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
            values = np.array(
                [None if text in ("-9", "NONE") else text for text in table.labels(k)], object
            )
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


def _from_memory(
    data: Data, owner: str, names: Sequence[str], labels: Labels
) -> tuple[Samples, dict[str, Array]]:
    if names and hasattr(data, "columns"):
        if absent := [name for name in names if name not in data.columns]:
            raise ValueError(f"{owner} has no column {absent[0]!r}")
        data = data[list(names)]
    sample = as_sample(
        list(data.values()) if isinstance(data, Mapping) else data, owner, mixed=True
    )
    sample.check_finite(1, allow_nan=True)
    index = data if isinstance(data, Mapping) else sample.index
    default = [owner] if sample.width == 1 else range(sample.width)
    columns = {}
    for k, name in enumerate(sample.column_names or default):
        values: Array | None = sample.values[:, k].astype(np.float64)
        levels = sample.levels[k] if sample.levels else None
        is_label = bool(levels) or (sample.label_columns is not None and sample.label_columns[k])
        wanted = labels if isinstance(labels, bool) else is_label or name in labels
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


def join(
    data: Data,
    owner: str,
    samples: Samples,
    names: Sequence[str] = (),
    *,
    labels: Labels = False,
    reading: Mapping[str, Any] | None = None,
) -> Joined:
    """By ID as text, unless either side has none. `reading` goes to `read_table`."""
    notes: Sequence[str] = ()
    if is_path(data):
        listed, columns, notes = _from_file(Path(data), samples, names, labels, reading or {})
    else:
        listed, columns = _from_memory(data, owner, names, labels)
    rows = _match(samples, listed)
    found = rows >= 0
    ordered: dict[str, Array] = {}
    for name, values in columns.items():
        ordered[name] = values[rows]
        ordered[name][~found] = None if values.dtype == object else np.nan
    return Joined(listed.owner, ordered, found, listed.count - int(found.sum()), notes)

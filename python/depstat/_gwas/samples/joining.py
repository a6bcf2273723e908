"""Columns about samples, put in the order of the genotypes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._inputs.convert import frame_library, is_path
from ..._inputs.joining import find_ids, repeated_id
from ..._runtime.options import Array, Data
from ..formats.source import Samples
from .tables import Labels, from_file, from_memory


@dataclass(frozen=True)
class Joined:
    """An entry for each genotyped sample: a number or a label, or else NaN or None."""

    owner: str
    columns: dict[str, Array]
    #: Which of the genotyped samples it lists.
    listed: Array
    #: How many of its rows have no genotypes.
    unused: int
    notes: Sequence[str]


def check_same_order(**tables: Data) -> None:
    """Tables that all go by the positions of the genotypes must agree in any IDs that they have."""
    first = None
    for owner, data in tables.items():
        ids = getattr(data, "index", None) if frame_library(data) == "pandas" else None
        if (ids := data if isinstance(data, Mapping) else ids) is None:
            continue
        listed = list(map(str, ids))
        first = first or (owner, listed)
        if listed != first[1]:
            raise ValueError(
                f"{first[0]} and {owner} have different indexes, and the genotypes have no IDs to "
                "join them by; put both in the order of the genotypes"
            )


def _has_families(samples: Samples) -> bool:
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
    if (key := repeated_id(keys)) is not None:
        count = keys.count(key)
        advice = "; both files need an FID column" if _has_families(samples) > by_family else ""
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
    by_family = _has_families(other) and _has_families(genotyped)
    wanted, keys = _keys(genotyped, by_family), _keys(other, by_family)
    _check_distinct(genotyped, wanted, by_family)
    if wanted == keys:
        return np.arange(other.count)
    rows = find_ids(wanted, keys)
    if rows.max() < 0:
        raise ValueError(
            f"no shared IDs: {genotyped.owner} has {wanted[:3]} and so on, but {other.owner} has "
            f"{keys[:3]}"
        )
    _check_distinct(other, keys, by_family)
    return rows


def join(
    data: Data,
    owner: str,
    samples: Samples,
    names: Sequence[str],
    *,
    labels: Labels = False,
    reading: Mapping[str, Any],
) -> Joined:
    """By ID as text, unless either side has none. `reading` goes to `read_table`."""
    notes: Sequence[str] = ()
    if is_path(data):
        listed, columns, notes = from_file(Path(data), samples, names, labels, reading)
    else:
        listed, columns = from_memory(data, owner, names, labels)
    rows = _match(samples, listed)
    found = rows >= 0
    ordered: dict[str, Array] = {}
    for name, values in columns.items():
        ordered[name] = values[rows]
        ordered[name][~found] = None if values.dtype == object else np.nan
    return Joined(listed.owner, ordered, found, listed.count - int(found.sum()), notes)

"""Columns about samples, put in the order of the genotypes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.identity import as_ids, find_ids, repeated_id
from ..._runtime.forks import with_polars
from ..._runtime.options import Array, Data
from ..formats.source import Samples
from .tables import Labels, Request, from_file, from_memory, own_ids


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
    listed = [(owner, ids) for owner, data in tables.items() if (ids := own_ids(data, owner))]
    for owner, ids in listed[1:]:
        if ids != listed[0][1]:
            raise ValueError(
                f"{listed[0][0]} and {owner} have different indexes or IDs, and the genotypes have "
                "no IDs to join them by; put both in the order of the genotypes"
            )


def _parts(samples: Samples) -> dict[str, list[str]]:
    """Those that say something. Many files fill FID or SID with 0, or with the individual's ID."""
    ids, parts = samples.ids or [], {}
    for part, values in {"FID": samples.families, "IID": ids, "SID": samples.sids}.items():
        if values and (part == "IID" or (values != ids and values.count("0") < len(ids))):
            pairs = zip(values, ids, strict=True)
            if part == "IID" or any(value not in ("0", "", name) for value, name in pairs):
                parts[part] = as_ids(values)
    return parts


def _keys(owner: str, parts: dict[str, list[str]], shared: list[str]) -> list[str]:
    columns = [parts[part] for part in shared]
    keys = list(map(" ".join, zip(*columns, strict=True))) if columns[1:] else columns[0]
    if (key := repeated_id(keys)) is not None:
        advice = "".join(f"; both need the column {part}" for part in parts if part not in shared)
        raise ValueError(f"{owner} has the duplicate ID {key!r}, {keys.count(key)} times{advice}")
    return keys


def _match(genotyped: Samples, other: Samples) -> tuple[Array, list[str]]:
    """Each genotyped sample's row in `other` or -1, and the parts of the IDs that were compared."""
    if genotyped.ids is None or other.ids is None:
        if genotyped.count != other.count:
            raise ValueError(
                f"{genotyped.owner} has {genotyped.count:,} samples but {other.owner} has "
                f"{other.count:,}, and without IDs they are paired by position"
            )
        return np.arange(other.count), []
    ours, theirs = _parts(genotyped), _parts(other)
    shared = [part for part in ours if part in theirs]
    wanted = _keys(genotyped.owner, ours, shared)
    if all(ours[part] == theirs[part] for part in shared):
        return np.arange(other.count), shared
    keys = _keys(other.owner, theirs, shared)
    rows = find_ids(wanted, keys)
    if rows.max() < 0:
        raise ValueError(
            f"no shared IDs: {genotyped.owner} has {wanted[:3]} and so on, but {other.owner} has "
            f"{keys[:3]}"
        )
    return rows, shared


def join(
    data: Data,
    owner: str,
    samples: Samples,
    names: Sequence[str],
    *,
    labels: Labels = False,
    reading: Mapping[str, Any],
) -> Joined:
    """By ID as text, unless either side has none.

    In `reading`, "id" may name the column of IDs, and the rest goes to `read_table`.
    """
    options = dict(reading)
    request = Request(owner, samples, names, labels, options.pop("id", None))
    if is_path(data):
        listed, columns, key, notes = with_polars(from_file, Path(data), request, options)
    else:
        listed, columns, key, notes = from_memory(data, request)
    rows, shared = _match(samples, listed)
    absent = np.flatnonzero(rows < 0)
    ordered: dict[str, Array] = {}
    for name, values in columns.items():
        ordered[name] = values[rows]
        ordered[name][absent] = None if values.dtype == object else np.nan
    how = (
        f"joined on {' and '.join(key[part] for part in shared)}"
        if shared
        else "paired by position"
    )
    unused = listed.count - samples.count + len(absent)
    return Joined(listed.owner, ordered, rows >= 0, unused, [*notes, f"{listed.owner} {how}"])

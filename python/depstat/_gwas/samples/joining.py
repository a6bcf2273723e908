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
from .tables import Labels, Listing, Request, from_file, from_memory, own_ids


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
    #: The columns in the table's own order, with those rows.
    whole: dict[str, Array]
    #: Why each trait that is not among the columns could not be read.
    faults: dict[str, str]


def check_same_order(**tables: Data) -> None:
    """Tables that all go by the positions of the genotypes must agree in any IDs that they have."""
    listed = [(owner, ids) for owner, data in tables.items() if (ids := own_ids(data, owner))]
    for owner, ids in listed[1:]:
        if ids != listed[0][1]:
            raise ValueError(
                f"{listed[0][0]} and {owner} have different indexes or IDs, and the genotypes have "
                "no IDs to join them by; put both in the order of the genotypes"
            )


def _telling(parts: Mapping[str, list[str] | None]) -> dict[str, list[str]]:
    """Many files fill FID or SID with 0, or with the individual's ID, which tells nothing."""
    ids = parts["IID"] or []

    def tells(values: list[str]) -> bool:
        if values == ids or values.count("0") == len(ids):
            return False
        return any(value not in ("0", "", name) for value, name in zip(values, ids, strict=True))

    return {part: v for part, v in parts.items() if v and (part == "IID" or tells(v))}


def _keys(owner: str, parts: dict[str, list[str]], shared: list[str]) -> list[str]:
    columns = [as_ids(parts[part]) for part in shared]
    keys = list(map(" ".join, zip(*columns, strict=True))) if columns[1:] else columns[0]
    if (key := repeated_id(keys)) is not None:
        advice = "".join(f"; both need the column {part}" for part in parts if part not in shared)
        raise ValueError(f"{owner} has the duplicate ID {key!r}, {keys.count(key)} times{advice}")
    return keys


def _match(genotyped: Samples, other: Listing) -> tuple[Array, list[str]]:
    """Each genotyped sample's row in `other` or -1, and the parts of the IDs that decided."""
    owner, key = str(other.identity.owner), other.key
    if not key:
        if genotyped.count != other.length:
            raise ValueError(
                f"{genotyped.owner} has {genotyped.count:,} samples but {owner} has "
                f"{other.length:,}, and without IDs they are paired by position"
            )
        return np.arange(other.length), []
    ours = _telling({"IID": genotyped.ids, "FID": genotyped.families, "SID": genotyped.sids})
    by_column = {key[part]: ids for part, ids in ours.items() if part in key}
    if other.file and (rows := other.file.find_rows(by_column)) is not None:
        return rows, ["IID"]
    theirs = _telling({part: other.identity.ids(k) for part, k in key.items()})
    shared = [part for part in theirs if part in ours]
    wanted, keys = _keys(genotyped.owner, ours, shared), _keys(owner, theirs, shared)
    if (rows := find_ids(wanted, keys)).max() < 0:
        raise ValueError(
            f"no shared IDs: {genotyped.owner} has {wanted[:3]} and so on, but {owner} has "
            f"{keys[:3]}"
        )
    return rows, shared


def _join(data: Data, request: Request, reading: Mapping[str, Any]) -> Joined:
    table = from_file(Path(data), request, reading) if is_path(data) else from_memory(data, request)
    rows, shared = _match(request.genotyped, table)
    absent = np.flatnonzero(rows < 0)
    ordered, whole, faults = {}, {}, {}
    for name, values in table.columns.items():
        if not isinstance(values, ValueError):
            ordered[name], whole[name] = values[rows], values
            ordered[name][absent] = None if values.dtype == object else np.nan
        elif request.role == "phenotype":
            faults[name] = str(values)
        else:
            raise values
    owner = str(table.identity.owner)
    on = " and ".join(table.identity.title(table.key[part]) for part in shared)
    notes = [
        *(table.file.notes if table.file else ()),
        f"{owner} joined on {on}" if on else f"{owner} paired by position",
    ]
    unused = table.length - len(rows) + len(absent)
    return Joined(owner, ordered, rows >= 0, unused, notes, whole, faults)


def join(
    data: Data,
    owner: str,
    samples: Samples,
    names: Sequence[str],
    *,
    labels: Labels = (),
    reading: Mapping[str, Any],
) -> Joined:
    """By ID as text, unless either side has none.

    In `reading`, "id" may name the column of IDs, and the rest goes to `read_table`.
    """
    options = dict(reading)
    request = Request(owner, samples, names, labels, options.pop("id", None))
    return (
        with_polars(_join, data, request, options)
        if is_path(data)
        else _join(data, request, options)
    )

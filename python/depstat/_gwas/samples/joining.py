"""The wanted columns of a table, and the row of each genotyped sample in it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.frames import frame_library
from ..._inputs.identity import Identity, as_ids, find_ids, repeated_id
from ..._inputs.name_lookup import Names
from ..._runtime.forks import with_polars
from ..._runtime.options import Array, Data, option_name
from ..formats.source import Samples
from .tables import Table, from_file, from_memory

#: The roles in which every column holds labels.
LABELLED = ("strata", "sex")


class Request(NamedTuple):
    data: Data
    #: The argument that it was passed as.
    role: str
    #: The columns to use; by default all but the IDs.
    names: Sequence[str] = ()
    categorical: Sequence[str] = ()


class Joined(NamedTuple):
    owner: str
    #: Whole and in the table's own order. An error stands for one that cannot be read.
    columns: dict[str, Array | ValueError]
    #: That of each genotyped sample, or -1.
    rows: Array
    length: int
    notes: Sequence[str]
    #: The columns that `categorical` names, and its names that are none of the columns.
    declared: list[str]
    undeclared: list[str]

    def column(self, name: str) -> Array:
        if isinstance(values := self.columns[name], ValueError):
            raise values
        return values


def check_same_order(**tables: Data) -> None:
    """Tables that all go by the positions of the genotypes must agree in any IDs that they have."""
    listed = {}
    for role, data in tables.items():
        if isinstance(data, Mapping) or frame_library(data):
            identity = from_memory(data, role).identity
            if found := identity.candidates() or identity.columns:
                listed[role] = identity.ids(found[0])
    for first, second in pairwise(listed):
        if listed[first] != listed[second]:
            raise ValueError(
                f"{first} and {second} have different indexes or IDs, and the genotypes have no "
                "IDs to join them by; put both in the order of the genotypes"
            )


def _key(
    identity: Identity, samples: Samples, chosen: str | None, used: Sequence[int]
) -> dict[str, int]:
    """The columns that hold the parts of the IDs."""
    option, known = option_name("id_column", "--id"), samples.ids
    if not known or (column := identity.key(chosen, option, known, used)) is None:
        return {}
    # A frame of genotypes may have row numbers too, which match only other row numbers.
    is_numbered = samples.owner == "genotypes" and "0" in known
    if chosen is None and not is_numbered:
        ids = identity.ids(column)
        if identity.counts_rows(column, len(known)) and ("0" in ids or {*ids} != {*known}):
            identity.refuse_row_numbers(column, option)
    elif chosen is None and identity.names[column] and "0" not in identity.ids(column):
        raise ValueError(
            f"{identity.owner} has IDs, but the index of genotypes seems to be row numbers; give "
            "it the IDs, or pass genotypes.to_numpy() to pair the rows by position"
        )
    return identity.parts if column == identity.parts.get("IID") else {"IID": column}


def _variables(
    identity: Identity, key: Mapping[str, int], named: list[int], request: Request, known: list[str]
) -> dict[str, int]:
    """The columns to use: those named, or else all but the IDs."""
    owner, names, is_labelled = identity.owner, identity.names, request.role in LABELLED
    # Once another column is the key, one that only looks like an ID may be asked for by name.
    barred = [*key.values(), *identity.parts.values()] if key else identity.columns
    if not is_labelled and (ids := [k for k in named if k in barred]):
        raise ValueError(f"{names[ids[0]]!r} identifies the rows of {owner}, and is no variable")
    ids = [] if named else [*key.values(), *identity.columns, *identity.candidates(known)]
    chosen = named or [k for k, name in enumerate(names) if name and k not in ids]
    if not chosen or (is_labelled and is_path(request.data) and chosen[1:] and not named):
        others = ", ".join(repr(names[k]) for k in chosen[:10]) or "none"
        raise ValueError(f"name the columns of {owner} to use; beside the IDs it has {others}")
    if len(variables := {names[k]: k for k in chosen}) < len(chosen):
        raise ValueError(f"two of the columns to use in {owner} have the same name")
    return variables


def telling(parts: Mapping[str, list[str] | None]) -> dict[str, list[str]]:
    """Many files fill FID or SID with 0, or with the individual's ID, which tells nothing."""
    ids = parts["IID"] or []

    def tells(values: list[str]) -> bool:
        if values == ids or values.count("0") == len(ids):
            return False
        return any(value not in ("0", "", name) for value, name in zip(values, ids, strict=True))

    return {part: v for part, v in parts.items() if v and (part == "IID" or tells(v))}


def pasted_ids(samples: Samples, parts: Mapping[str, list[str]]) -> list[str] | None:
    """FID_IID, as plink2 names samples in a VCF or BGEN file, if that matches more than IID."""
    if samples.families or "FID" not in parts or not samples.ids or "_" not in samples.ids[0]:
        return None
    pasted = [f"{fid}_{iid}" for fid, iid in zip(parts["FID"], parts["IID"], strict=True)]
    known = set(samples.ids)
    return pasted if len(known & {*pasted}) > len(known & {*parts["IID"]}) else None


def joined_ids(parts: dict[str, list[str]], shared: list[str]) -> list[str]:
    columns = [as_ids(parts[part]) for part in shared]
    return list(map(" ".join, zip(*columns, strict=True))) if columns[1:] else columns[0]


def unique_keys(owner: object, parts: dict[str, list[str]], shared: list[str]) -> list[str]:
    keys = joined_ids(parts, shared)
    if (key := repeated_id(keys)) is not None:
        advice = "".join(f"; both need the column {part}" for part in parts if part not in shared)
        raise ValueError(f"{owner} has the duplicate ID {key!r}, {keys.count(key)} times{advice}")
    return keys


def _match(samples: Samples, table: Table, key: Mapping[str, int]) -> tuple[Array, str]:
    """Each genotyped sample's row or -1, and how it was found."""
    owner = table.identity.owner
    if not key:
        if samples.count != table.length:
            raise ValueError(
                f"{samples.owner} has {samples.count:,} samples but {owner} has "
                f"{table.length:,}, and without IDs they are paired by position"
            )
        return np.arange(table.length), f"{owner} paired by position"
    ours = telling({"IID": samples.ids, "FID": samples.families, "SID": samples.sids})
    parts = {part: table.identity.ids(k) for part, k in key.items()}
    theirs = {"IID": pasted} if (pasted := pasted_ids(samples, parts)) else telling(parts)
    shared = [part for part in theirs if part in ours]
    titles = "FID_IID" if pasted else " and ".join(table.identity.title(key[p]) for p in shared)
    note = f"{owner} joined on {titles}"
    wanted = unique_keys(samples.owner, ours, shared)
    if all(ours[part] == theirs[part] for part in shared):
        return np.arange(table.length), note
    if (rows := find_ids(wanted, keys := unique_keys(owner, theirs, shared))).max() < 0:
        raise ValueError(
            f"no shared IDs: {samples.owner} has {wanted[:3]} and so on, but {owner} has {keys[:3]}"
        )
    return rows, note


def _join(request: Request, samples: Samples, reading: dict[str, Any]) -> Joined:
    data, role, id_name = request.data, request.role, reading.pop("id", None)
    if is_path(data):
        if samples.ids is None:
            raise ValueError(
                f"the genotypes have no IDs to join {data} by; pass its values instead"
            )
        typed = [*map(str, request.names or request.categorical), *[id_name] * bool(id_name)]
        table = from_file(Path(data), role, samples.ids, typed, reading)
    elif request.names and not frame_library(data):
        raise ValueError(
            f"{role} has no column {request.names[0]!r}; only a data frame has named columns"
        )
    else:
        table = from_memory(data, role)
    identity, lookup = table.identity, Names(table.identity.names)
    named = [lookup.find(name, identity.owner) for name in lookup.items(request.names)]
    # The option is for a table of traits, and for each other table that has such a column.
    needs_id = role == "phenotype" and (is_path(data) or frame_library(data, tables_only=True))
    if id_name is not None and not needs_id and not lookup.matches(id_name):
        id_name = None
    key = _key(identity, samples, id_name, named) or ({"IID": 0} if is_path(data) else {})
    variables = _variables(identity, key, list(dict.fromkeys(named)), request, samples.ids or [])
    rows, note = _match(samples, table, key)
    used = Names(list(variables))
    categorical = used.items(request.categorical)
    declared = [used.names[k] for name in categorical for k in used.matches(name)]
    columns: dict[str, Array | ValueError] = {}
    for name, k in variables.items():
        try:
            columns[name] = table.values(k, role in LABELLED or name in declared)
        except ValueError as error:
            columns[name] = error
    undeclared = [name for name in categorical if not used.matches(name)]
    notes = [*table.notes, note]
    return Joined(str(identity.owner), columns, rows, table.length, notes, declared, undeclared)


def join(request: Request, samples: Samples, reading: Mapping[str, Any]) -> Joined:
    """By ID as text, unless either side has none.

    In `reading`, "id" may name the column of IDs, and the rest goes to `read_table`.
    """
    arguments = request, samples, dict(reading)
    return with_polars(_join, *arguments) if is_path(request.data) else _join(*arguments)

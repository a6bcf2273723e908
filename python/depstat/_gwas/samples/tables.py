"""Columns about samples and their IDs, from a file or from memory."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..._inputs.convert import as_sample
from ..._inputs.frames import column_of, frame_library, index_of, names_of, texts_of
from ..._inputs.identity import Identity, as_ids
from ..._inputs.name_lookup import Names
from ..._inputs.sample import as_floats
from ..._inputs.text_columns import check_text_columns
from ..._runtime.options import Array, Data, option_name
from ..formats.source import Samples

if TYPE_CHECKING:
    from ..._files.tables import FileTable

#: Whether all columns are labels; or the names of those that are, besides any columns of words.
Labels: TypeAlias = Literal[True] | Sequence[str]


class Request(NamedTuple):
    """What is wanted of a table."""

    #: The argument that it was passed as.
    role: str
    genotyped: Samples
    names: Sequence[str]
    labels: Labels
    id_name: str | None

    @property
    def declared(self) -> Sequence[str]:
        return () if isinstance(self.labels, bool) else self.labels


class Listing(NamedTuple):
    identity: Identity
    length: int
    #: The columns that hold the parts of the samples' IDs.
    key: dict[str, int]
    #: An error stands for a column that cannot be read.
    columns: dict[str, Array | ValueError]
    file: "FileTable | None" = None


def _key(
    identity: Identity, request: Request, used: Sequence[int], is_file: bool
) -> dict[str, int]:
    """The columns of the ID's parts."""
    option, known = option_name("id_column", "--id"), request.genotyped.ids or []
    chosen = request.id_name
    # The option is for the traits, and for each other table that has such a column.
    if chosen and request.role != "phenotype" and not Names(identity.names).matches(chosen):
        chosen = None
    if not known or (column := identity.key(chosen, option, known, used)) is None:
        return {"IID": 0} if is_file else {}
    # A frame of genotypes may have row numbers too, which match only other row numbers.
    is_numbered = request.genotyped.owner == "genotypes" and "0" in known
    if chosen is None and not is_numbered:
        identity.check_not_row_numbers(column, known, option)
    elif chosen is None and identity.names[column] and "0" not in identity.ids(column):
        raise ValueError(
            f"{identity.owner} has IDs, but the index of genotypes seems to be row numbers; give "
            "it the IDs, or pass genotypes.to_numpy() to pair the rows by position"
        )
    return identity.parts if column == identity.parts.get("IID") else {"IID": column}


def _plan(
    identity: Identity, length: int, request: Request, is_file: bool
) -> tuple[Listing, dict[int, bool]]:
    """The samples, and for each column to use whether it is declared to hold labels."""
    owner, names, labels = identity.owner, identity.names, request.labels
    lookup = Names(names)
    chosen = lookup.find_all(request.names, owner)
    key = _key(identity, request, chosen, is_file)
    # Once another column is the key, one that only looks like an ID may be asked for by name.
    barred = [*key.values(), *identity.parts.values()] if key else identity.columns
    if labels is not True and (ids := [k for k in chosen if k in barred]):
        raise ValueError(f"{names[ids[0]]!r} identifies the rows of {owner}, and is no variable")
    if not chosen:
        ids = [*key.values(), *identity.columns]
        chosen = [k for k, name in enumerate(names) if name and k not in ids]
    if not chosen or (labels is True and is_file and chosen[1:] and not request.names):
        others = ", ".join(repr(names[k]) for k in chosen[:10]) or "none"
        raise ValueError(f"name the columns of {owner} to use; beside the IDs it has {others}")
    if len({names[k] for k in chosen}) < len(chosen):
        raise ValueError(f"two of the columns to use in {owner} have the same name")
    declared = [] if isinstance(labels, bool) else lookup.find_all(labels, owner)
    if stray := [names[k] for k in declared if k not in chosen]:
        raise ValueError(f"{stray[0]!r} is declared categorical, but is not among the covariates")
    return Listing(identity, length, key, {}), {k: labels is True or k in declared for k in chosen}


def _second_is_id(table: "FileTable", known: list[str]) -> bool:
    """Whether it starts with two IDs, of which the second matches no fewer genotypes."""
    if len(table.names) < 3:
        return False
    first, second = (len(set(table.identity.ids(k)).intersection(known)) for k in (0, 1))
    return second >= max(first, 1)


def _has_header(table: "FileTable", request: Request) -> bool:
    """Of a table whose first row could be names."""
    known = request.genotyped.ids or []
    if table.identity.parts or request.id_name in table.names:
        return True
    is_genotyped = any(name in known for name in as_ids(table.names[:2]))
    is_named = table.identity.columns or any(map(table.lookup.matches, request.names))
    return not is_genotyped and (bool(is_named) or not _second_is_id(table, known))


def _open_table(path: Path, request: Request, reading: Mapping[str, Any]) -> "FileTable":
    from ..._files.delimited import NoHeaderError, read_bytes
    from ..._files.tables import read_table

    known = request.genotyped.ids or []
    reading = {**reading, "prefer_spaces": True, "data": read_bytes(path)}
    is_fam = ".fam" in path.suffixes[-2:]
    try:
        table = None if is_fam or reading.get("header") == 0 else read_table(path, **reading)
    except NoHeaderError:
        table = None
    if table is not None and _has_header(table, request):
        return table
    # PLINK's older files start with the IDs, and have no header.
    reading = {**reading, "header": 0}
    table = read_table(path, **reading)
    ids = (
        ["FID", "IID", *["PAT", "MAT", "SEX"] * is_fam] if _second_is_id(table, known) else ["IID"]
    )
    names = [*ids, *table.names[len(ids) :]]
    if not any(re.match(r"[Vv]\d", name) for name in (*request.names, *request.declared)):
        prefix = "COVAR" if request.role == "covariates" else "PHENO"
        names[len(ids) :] = [f"{prefix}{k + 1}" for k in range(len(names) - len(ids))]
    # A fam file stands for its sixth column.
    stored = [k for k in range(len(names)) if is_fam and k != 5]
    return replace(table, names=names[: len(table.names)], stored=stored)


def from_file(path: Path, request: Request, reading: Mapping[str, Any]) -> Listing:
    if request.genotyped.ids is None:
        raise ValueError(f"the genotypes have no IDs to join {path} by; pass its values instead")
    table = _open_table(path, request, reading)
    listing, chosen = _plan(table.identity, len(table), request, is_file=True)
    for k, declared in chosen.items():
        try:
            listing.columns[table.names[k]] = (
                table.labels(k)
                if declared or table.label_columns([k])
                else table.numbers([k], "if it marks a missing value, pass it to --na")[:, 0]
            )
        except ValueError as error:
            listing.columns[table.names[k]] = error
    return listing._replace(file=table)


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


def _identity(data: Data, role: str) -> tuple[Identity, Sequence[Data]]:
    """Of an object's index and columns, side by side. Only a frame has IDs among its columns."""
    index = index_of(data)
    names, columns = zip(*index, *_columns(data, role), strict=True)
    searched = len(names) if frame_library(data, tables_only=True) else len(index)

    def text(k: int, rows: slice) -> list[str]:
        return texts_of(columns[k], rows) if k < searched else []

    return Identity(role, names, text, range(len(index))), columns


def own_ids(data: Data, role: str) -> list[str] | None:
    """Those of a table in memory, if it has any."""
    if not isinstance(data, Mapping) and not frame_library(data):
        return None
    identity, _ = _identity(data, role)
    found = [*identity.candidates(), *identity.columns]
    return identity.ids(found[0]) if found else None


def _values(data: Data, name: str, declared: bool) -> Array:
    sample = as_sample(data, name)
    sample.check_finite(1, allow_nan=True)
    if not declared:
        check_text_columns(sample, "name it in categorical")
        if not sample.levels:
            return as_floats(sample.values[:, 0])
    present = sample.values[:, 0] == sample.values[:, 0]
    values = np.full(len(sample), None, object)
    levels = sample.levels[0] if sample.levels else None
    cells = sample.values[present, 0].tolist()
    values[present] = [str(levels[int(cell)] if levels else cell) for cell in cells]
    return values


def from_memory(data: Data, request: Request) -> Listing:
    role, is_frame = request.role, frame_library(data, tables_only=True)
    if request.names and not frame_library(data):
        raise ValueError(
            f"{role} has no column {request.names[0]!r}; only a data frame has named columns"
        )
    identity, columns = _identity(data, role)
    names = identity.names
    if len(names) == 1 or not frame_library(data):
        request = request._replace(id_name=None)
    listing, chosen = _plan(identity, len(columns[-1]), request, is_file=False)
    for k, declared in chosen.items():
        name = names[k] if is_frame or len(chosen) > 1 else role
        try:
            title = f"{role}[{name!r}]" if is_frame else role
            listing.columns[name] = _values(columns[k], title, declared)
        except ValueError as error:
            listing.columns[name] = error
    return listing

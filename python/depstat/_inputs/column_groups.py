"""Reads `groups=`: sets of columns, such as gene sets, that are each scored as one variable."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._runtime.options import Array, Data
from .frames import is_missing
from .table import Table


def _by_label(labels: Data, width: int) -> dict[Any, list[int]]:
    if isinstance(labels, str) or np.shape(np.asarray(labels, object)) != (width,):
        raise ValueError(
            "groups must map each name to its columns, or hold a label for each of the "
            f"{width:,} columns"
        )
    groups: dict[Any, list[int]] = {}
    for position, label in enumerate(np.asarray(labels, object)):
        if isinstance(label, list | tuple | set | np.ndarray):
            raise TypeError("groups holds lists; give each a name, in a dictionary")
        if not is_missing(label):
            groups.setdefault(label, []).append(position)
    return groups


def _by_name(sets: Mapping[Any, Data], table: Table) -> dict[Any, list[int]]:
    places: dict[Any, list[int]] = {}
    for position, name in enumerate(table.sample.column_names or ()):
        places.setdefault(name, []).append(position)
    has_numbered_names = any(isinstance(name, Integral) for name in places)
    width = table.sample.width

    def find(group: Any, member: Any) -> list[int]:
        if isinstance(member, bool | np.bool_):
            raise TypeError(f"group {group!r} holds booleans, but needs names or positions")
        if not isinstance(member, Integral) or has_numbered_names:
            return places.get(member, [])
        if not 0 <= int(member) < width:
            raise ValueError(f"group {group!r} has position {member}, but X has {width:,} columns")
        return [int(member)]

    groups = {}
    for group, members in sets.items():
        listed = (
            members if isinstance(members, Iterable) and not isinstance(members, str) else [members]
        )
        groups[group] = sorted({place for member in listed for place in find(group, member)})
    return groups


def read_groups(groups: Data, table: Table, *, mixed: bool) -> tuple[Array, Array, Array]:
    """The groups' names, their sizes, and the positions of their columns one group after another.

    A name that the table lacks is left out, since gene sets name more genes than were measured.
    With `mixed`, a group may hold both labels and numbers.
    """
    index, names = getattr(groups, "index", None), table.sample.column_names
    if names and isinstance(index, Iterable) and list(index) != list(names):
        raise ValueError("the index of groups differs from the columns of X; align them")
    found = (
        _by_name(groups, table)
        if isinstance(groups, Mapping)
        else _by_label(groups, table.sample.width)
    )
    if not any(found.values()):
        raise ValueError("no group names a column of X")
    for group, members in found.items():
        if not mixed and table.mixes(np.array(members, np.intp)):
            raise ValueError(f"group {group!r} mixes columns of labels with columns of numbers")
    sizes = np.array([len(members) for members in found.values()])
    places = np.array([place for members in found.values() for place in members], np.int64)
    return np.fromiter(found, object), sizes, places

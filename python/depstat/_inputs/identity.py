"""Which columns identify the rows of a table, whatever it came from, and joining by them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property
from typing import NoReturn

import numpy as np

from .._runtime.options import Array, in_command
from .name_lookup import Names

#: Patterns of names in lower case. These are what pandas, polars and R call a stored index.
INDEX_NAME = r"unnamed: \d+|__index_level_\d+__|\.\.\.1|row\.?names|row_nr"
COUNTER_NAME = rf"|index|level_0|row|{INDEX_NAME}"
ID_NAME = (
    rf"(.*[ _.-])?e?id|#?[fi]?id|id_[12]|name|(cell|gene|probe|feature)(id)?{COUNTER_NAME}"
    r"|(sample|subject|patient|participant|person|record)[ _.]?(id|no|number)?"
)
#: PLINK's parts of an ID, and their names in an Oxford sample file.
PARTS = {"FID": ("FID", "#FID", "ID_1"), "IID": ("IID", "#IID", "ID_2"), "SID": ("SID",)}


def is_id_name(name: str) -> bool:
    return bool(name and re.fullmatch(ID_NAME, name.lower()))


def as_ids(texts: list[str]) -> list[str]:
    """Whole numbers that were stored as floats, such as 7.0 or 1e+05, get their plain digits."""
    if "." not in (joined := "".join(texts)) and "e+" not in joined:
        return texts
    try:
        values = np.array(["nan" if text in ("", "NA") else text for text in texts], float)
    except ValueError:
        return texts
    if (np.abs(values) >= 2**53).any() or (values % 1 > 0).any():
        return texts
    return [f"{value:.0f}" if value == value else "" for value in values.tolist()]


def _distinct(texts: list[str]) -> float:
    """The share of them that differ, or 0 if they are measurements."""
    texts = list(filter(None, texts))
    if len(texts) < 2 or re.search(r"(?m)^[+-]?\d*[.,]\d+(e.*)?$", "\n".join(texts)):
        return 0
    return len(set(texts)) / len(texts)


class Identity:
    """`text` gives some rows of a column, with "" for none. `stored` columns hold an index."""

    def __init__(
        self,
        owner: object,
        names: Sequence[str],
        text: Callable[[int, slice], list[str]],
        stored: Collection[int] = (),
    ) -> None:
        self.owner, self.names, self._text = owner, names, text
        self.ids = cache(lambda k: as_ids(text(k, slice(None))))
        self._mostly_differs = cache(lambda k: _distinct(self.ids(k)) > 0.5)
        self._named = [k for k, name in enumerate(names) if is_id_name(name)]
        named_index = [k for k in self._named if re.fullmatch(INDEX_NAME, names[k].lower())]
        self._index = [*stored, *named_index, *[0] * (names[0] == "")]
        places = {name.upper(): k for k, name in reversed(list(enumerate(names)))}
        parts = {part: places[n] for part, known in PARTS.items() for n in known if n in places}
        #: The columns FID, IID and SID, if there is an IID.
        self.parts = parts if "IID" in parts else {}

    @cached_property
    def columns(self) -> list[int]:
        """Those that are never a feature or a covariate. A site_id that rows share is not one."""
        reset = [k for k in self._named if self.names[k] in ("index", "level_0")]
        sure = {*self._index, *self.parts.values(), *filter(self.counts_rows, reset)}
        return sorted(sure | {*filter(self._mostly_differs, {*self._named} - sure)})

    def counts_rows(self, column: int, others: int = 0) -> bool:
        """Whether it may be row numbers, beside a table of `others` rows."""
        if not re.fullmatch(COUNTER_NAME, self.names[column].lower()):
            return False
        ids = self.ids(column)
        return all(map(str.isdecimal, ids)) and min(map(int, ids)) <= max(len(ids), others)

    def _holds_ids(self, column: int, known: Sequence[str], is_first: bool) -> bool:
        """Under any name: the other table's IDs or, in the first column, words that differ."""
        if _distinct(head := as_ids(self._text(column, slice(100)))) <= 0.9:
            return False
        if is_first and not any(text.lstrip("+-").isdecimal() for text in head):
            return True
        ids = self.ids(column)
        return 2 * len(set(ids).intersection(known)) > min(len(ids), len(known))

    def candidates(self, known: Sequence[str] = (), used: Collection[int] = ()) -> list[int]:
        """The columns that could name the rows. Row numbers yield to any other.

        `known` are the other table's IDs, and the `used` columns hold data.
        """
        if self.parts:
            return [self.parts["IID"]]
        found = [k for k in self.columns if k not in used and self._mostly_differs(k)]
        counters = [k for k in found if self.counts_rows(k, len(known))]
        rest = [k for k in range(len(self.names)) if k not in counters]
        named = [k for k in found if k not in counters]
        tried = {*(rest if known and not named else rest[:1])} - {*named, *used}
        held = [k for k in tried if rest[1:] and self._holds_ids(k, known, k == rest[0])]
        return sorted(named + held) or counters[:1]

    def key(
        self, chosen: str | None, option: str, known: Sequence[str] = (), used: Collection[int] = ()
    ) -> int | None:
        """The column to join on: the `chosen` one, or else the only candidate or the index."""
        if chosen is not None:
            return Names(self.names).find(chosen, self.owner)
        found = self.candidates(known, used)
        if any(self.ids(k) != self.ids(found[0]) for k in found[1:]):
            names = " and ".join(repr(self.names[k]) for k in found)
            raise ValueError(
                f"{names} could each identify the rows of {self.owner}; choose one with {option}"
            )
        # A column that can only be the ID is the key even if it repeats, so that the join says so.
        plain = [k for k in self._named if self.names[k].lower() in ("id", "eid", "sample_id")]
        return next(iter([*found, *(plain if self.names[1:] else ()), *self._index]), None)

    def refuse_row_numbers(self, column: int, option: str) -> NoReturn:
        """They match IDs that are numbers, and give everyone a neighbour's row."""
        in_order = "" if in_command.get() else ", or pass .to_numpy() to pair rows by position"
        raise ValueError(
            f"{self.owner} has no IDs, only what may be row numbers; add them{in_order}. If these "
            f"are the IDs, set {option} to {self.names[column]!r}"
        )

    def title(self, column: int) -> str:
        return self.names[column] or "the row names"


def _hashes(ids: Sequence[str]) -> Array:
    """Sorting these is several times quicker than filling a dict with a biobank's IDs."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def repeated_id(ids: Sequence[str]) -> str | None:
    """The first that occurs more than once, other than the empty one."""
    if np.diff(np.sort(_hashes(ids))).all():
        return None
    return next((name for name, count in Counter(ids).items() if name and count > 1), None)


def find_ids(wanted: Sequence[str], known: Sequence[str]) -> Array:
    """The position in `known` of each wanted ID, or -1. An empty ID matches nothing."""
    ours, theirs = _hashes(wanted), _hashes(known)
    asked, ascending, rows = ours.argsort(), theirs.argsort(), np.empty(len(ours), np.intp)
    rows[asked] = ascending[theirs[ascending].searchsorted(ours[asked]) % len(theirs)]
    is_found = np.array(known, object)[rows] == np.array(wanted, object)
    return np.where(is_found & (ours != hash("")), rows, -1)

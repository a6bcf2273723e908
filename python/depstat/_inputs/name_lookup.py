"""Finding a name that the user typed, and what to offer when it is not found."""

import difflib
import unicodedata
from collections.abc import Sequence

MOST_LISTED = 10


def known_names(wanted: object, names: Sequence[object]) -> str:
    """The end of an error: all the names if they are few, or else the nearest or the first."""
    folded = {str(name).casefold(): name for name in names} if len(names) > MOST_LISTED else {}
    close = [folded[key] for key in difflib.get_close_matches(str(wanted).casefold(), folded, 5)]
    shown = close or names[:MOST_LISTED]
    listed = ", ".join(repr(name[:60] if isinstance(name, str) else name) for name in shown)
    if close:
        return f"the nearest are {listed}"
    return f"it has {listed or 'nothing'}" + ", ..." * (len(names) > MOST_LISTED)


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Names:
    """Finds a name as typed, or else in any letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._alike: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._alike.setdefault(folded(name), []).append(position)

    def matches(self, name: str) -> list[int]:
        alike = self._alike.get(folded(name), [])
        return [position for position in alike if self.names[position] == name] or alike

    def find(self, name: str, owner: object, kind: str = "column") -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"{owner} has {len(found)} {kind}s named {name!r}; rename all but one")
        if not found:
            raise ValueError(f"{owner} has no {kind} {name!r}; {known_names(name, self.names)}")
        return found[0]

    def select(self, text: str, owner: object) -> list[int]:
        """As in PLINK: a name, several with commas between, or a run of columns such as PC1-PC9."""
        if "," in text and not self.matches(text):
            return [k for part in filter(None, text.split(",")) for k in self.select(part, owner)]
        ends = text.split("-")
        if len(ends) == 2 and not self.matches(text) and all(map(self.matches, ends)):
            first, last = sorted(self.find(end, owner) for end in ends)
            return list(range(first, last + 1))
        return [self.find(text, owner)]

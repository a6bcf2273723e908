"""Finding a name that the user typed, and what to offer when it is not found."""

import unicodedata
from collections.abc import Iterable, Sequence

MOST_LISTED = 10


def known_names(wanted: object, names: Sequence[object]) -> str:
    """The end of an error: all the names if they are few, or else the nearest or the first."""
    import difflib

    folded = {str(name).casefold(): name for name in names} if len(names) > MOST_LISTED else {}
    close = [folded[key] for key in difflib.get_close_matches(str(wanted).casefold(), folded, 5)]
    shown = close or names[:MOST_LISTED]
    listed = ", ".join(repr(name[:60] if isinstance(name, str) else name) for name in shown)
    if close:
        return f"the nearest are {listed}"
    return f"it has {listed or 'nothing'}" + ", ..." * (len(names) > MOST_LISTED)


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def near_duplicates(name: str, labels: Iterable[str | None]) -> str:
    """A warning, if any. It is no error, since AA, Aa and aa are three genotypes."""
    seen: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(labels)):
        plain = folded(label).rstrip(".\0").removesuffix(".0")
        if (twin := seen.setdefault(plain, label)) != label:
            return f"{name!r} holds both {twin!r} and {label!r}, which count as different labels"
    return ""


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

    def items(self, texts: Iterable[object]) -> list[str]:
        """As in PLINK, a text that is no name may be a list, age,sex, or a range, PC1-PC10."""
        lists = ([text] if self.matches(text) else text.split(",") for text in map(str, texts))
        return [name for items in lists for item in items if item for name in self._range(item)]

    def _range(self, text: str) -> Sequence[str]:
        for k, mark in enumerate("" if self.matches(text) else text):
            first, last = self.matches(text[:k]), self.matches(text[k + 1 :])
            if mark == "-" and first and last:
                if first > last:
                    raise ValueError(f"the range {text!r} runs backwards among the columns")
                return self.names[first[0] : last[0] + 1]
        return [text]

"""What to offer when a name is not found."""

import difflib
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

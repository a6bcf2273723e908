"""Features for the functions that take no sparse matrix."""

from typing import Any

MAX_DENSE_CELLS = 200_000_000


def dense(x: Any) -> Any:
    if not hasattr(x, "tocsr"):
        return x
    if x.shape[0] * x.shape[1] > MAX_DENSE_CELLS:
        raise ValueError(
            f"a test needs a dense matrix, and {x.shape[0]:,} by {x.shape[1]:,} is past the limit "
            f"of {MAX_DENSE_CELLS:,} cells; choose features with --x or --obsm"
        )
    return x.toarray()

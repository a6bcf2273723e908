"""Blocks of observations, groups of them, and orthogonal directions."""

from functools import cached_property

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles

#: Sums over so many observations are taken in float32, and those of the blocks in float64.
BLOCK = 4096
#: Up to so many rows, the core multiplies faster than BLAS.
THIN = 32


def blocks(count: int, step: int = BLOCK) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _is_thin(rows: Array) -> bool:
    is_plain = rows.dtype == np.float32 and rows.strides[-1] == rows.itemsize
    return is_plain and rows.ndim <= 3 and rows.shape[-2] <= THIN


def products(a: Array, b: Array) -> Doubles:
    """The inner products of the rows of `a` with those of `b`, for each of any leading axes."""
    if _is_thin(a) and _is_thin(b):
        axes = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        stacks = (np.broadcast_to(each, (*(axes or [1]), *each.shape[-2:])) for each in (a, b))
        return core.inner_products(*stacks).reshape(*axes, a.shape[-2], b.shape[-2])
    parts = (a[..., rows] @ b[..., rows].swapaxes(-1, -2) for rows in blocks(a.shape[-1]))
    return np.asarray(sum(part.astype(np.float64) for part in parts))


def whitening(gram: Doubles, squares: Doubles, least: float = 1e-9) -> Doubles:
    """Makes rows orthonormal, less any direction that is nothing beside their sums of `squares`."""
    scale = 1 / np.sqrt(squares.clip(1e-18))
    values, vectors = core.eigensystem(gram * scale * scale[:, None])
    return np.asarray(vectors[values > least] / np.sqrt(values[values > least, None]) * scale)


def leading(features: Array, count: int) -> Array:
    """The `count` strongest principal components of centred features, less the empty ones."""
    values, vectors = core.eigensystem(products(features, features))
    count = max(1, min(count, int(np.sum(values > 1e-6 * values[0]))))
    return np.asarray(vectors[:count].astype(features.dtype) @ features)


class Groups:
    """The observations that agree in all of some columns. Without any, they are one group."""

    def __init__(self, count: int, columns: Array | None = None) -> None:
        self.codes: Array = np.zeros(count, np.intp)
        for k, column in enumerate(() if columns is None else columns):
            own = np.unique(column, return_inverse=True)[1]
            self.codes = np.unique(self.codes * count + own, return_inverse=True)[1] if k else own
        self.sizes = np.bincount(self.codes)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def order(self) -> Array:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def firsts(self) -> Array:
        return np.asarray(self.order[self.starts])

    def determine(self, columns: Array) -> Array:
        """Which of the columns are constant within every group."""
        return np.asarray((columns == columns[..., self.firsts[self.codes]]).all(axis=-1))

    def sums(self, rows: Array) -> Doubles:
        if len(self) == 1:
            return np.asarray(rows.sum(axis=-1, keepdims=True), np.float64)
        return np.add.reduceat(rows.take(self.order, axis=-1), self.starts, -1, np.float64)

    def means(self, rows: Array) -> Doubles:
        return np.asarray(self.sums(rows) / self.sizes)

    def centred(self, rows: Array, *, overwrite: bool = False) -> Array:
        means = self.means(rows).astype(rows.dtype)
        means = means if len(self) == 1 else means.take(self.codes, axis=-1)
        return np.asarray(np.subtract(rows, means, out=rows if overwrite else None))

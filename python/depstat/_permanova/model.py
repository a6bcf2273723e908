"""Orthonormal bases for the terms of a linear model."""

from typing import NamedTuple

import numpy as np

from .._runtime.options import Doubles
from .layout import Layout

#: A column with less of its length outside a basis lies within it.
ALIASED = 1e-8


class Term(NamedTuple):
    name: str
    columns: Doubles
    #: Whether an interaction contains it.
    is_contained: bool = False
    is_interaction: bool = False


def beyond(basis: Doubles, columns: Doubles) -> Doubles:
    """A basis for what columns of length 1, or less, add to an orthonormal one."""
    for _ in range(2):
        columns = columns - basis @ (basis.T @ columns)
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    vectors = vectors[:, lengths > ALIASED]
    return np.asarray(vectors - basis @ (basis.T @ vectors))


def unit_columns(columns: Doubles) -> Doubles:
    columns = columns - columns[0]
    columns /= np.abs(columns).max(axis=0).clip(1e-300)
    columns -= columns.mean(axis=0)
    return np.asarray(columns / np.linalg.norm(columns, axis=0).clip(1e-300))


class Model:
    """The `blocks` of columns in turn, after the `fixed` basis.

    `effects` has a basis for what each block adds to those before it or, if `marginal`, to all
    the others.
    """

    def __init__(self, fixed: Doubles, blocks: list[Doubles], marginal: bool) -> None:
        self.basis, self.effects = fixed, []
        for block in blocks:
            self.effects.append(beyond(self.basis, block))
            self.basis = np.hstack([self.basis, self.effects[-1]])
        if marginal:
            free = self.basis[:, fixed.shape[1] :]
            own = [free.T @ block for block in blocks]
            for k, block in enumerate(own[:-1]):
                others = beyond(block[:, :0], np.hstack(own[:k] + own[k + 1 :]))
                self.effects[k] = free @ beyond(others, block)

    @classmethod
    def within_strata(cls, layout: Layout, blocks: list[Doubles], marginal: bool) -> "Model":
        return cls(layout.large_strata, [layout.centred(block) for block in blocks], marginal)

    def without(self, effect: Doubles) -> Doubles:
        """The combinations of the basis that are orthogonal to an effect: the null model."""
        complete = np.linalg.qr(self.basis.T @ effect, "complete")[0]
        return np.asarray(complete[:, effect.shape[1] :])

"""The inner products g of a response's residuals, and the sums of them that tests need."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .gram import Gram, Tile
from .layout import Layout

#: Less than this is left of a row that the model fits whatever its value.
NO_FREEDOM = 1e-9


def reciprocal(freedom: Doubles) -> Doubles:
    return np.asarray((freedom > NO_FREEDOM) / freedom.clip(NO_FREEDOM))


class Residuals(ABC):
    """After the small strata and the orthonormal columns of `basis`."""

    layout: Layout
    basis: Doubles
    #: Gives the basis its coefficients. It is the basis itself, unless rows have weights.
    dual: Doubles
    diagonal: Doubles

    @cached_property
    def freedom(self) -> Doubles:
        """1 less each row's leverage."""
        return np.asarray(1 - self.layout.shares - (self.basis * self.dual).sum(axis=1))

    def hollowed(self) -> "Residuals":
        """Without what each row's own square adds to the products of others through the fit."""
        return self

    @abstractmethod
    def forms(self, linear: Array, squared: Array) -> tuple[Array, Array]:
        """Σ v_i v_j g_ij for each row v of `linear`; Σ w_i w_j g_ij² over i ≠ j for the others."""

    def unit_gram(self, weights: Doubles) -> Doubles:
        """Σ (w_i · w_j) g_ij over the rows i of one unit and j of another."""
        return self.unit_grams([(self, weights)])[0]

    @staticmethod
    @abstractmethod
    def unit_grams(requests: Sequence[tuple[Any, Doubles]]) -> list[Doubles]:
        """That for several residuals of one response, each with its weights."""


class PairResiduals(Residuals):
    """Of the Gram matrix less the diagonal matrix `own`. `product` is the first times the dual."""

    def __init__(
        self,
        gram: Gram,
        basis: Doubles,
        product: Doubles,
        dual: Doubles | None = None,
        own: Doubles | None = None,
    ) -> None:
        layout = gram.layout
        self._gram, self.layout, self.basis, self._product = gram, layout, basis, product
        self.dual = dual = basis if dual is None else dual
        self._own = own = np.zeros(layout.n) if own is None else own
        product = product - own[:, None] * dual
        # With the basis Z and its dual B, (I - Z B') G (I - B Z') is G - Z U' - U Z'.
        half = layout.centred(product) - basis @ (dual.T @ product) / 2
        self._left, self._right = np.hstack([basis, half]), np.vstack([half.T, basis.T])
        removed = own - layout.shares * (own + layout.centred(own[:, None])[:, 0])
        self.diagonal = gram.diagonal - removed - 2 * np.einsum("ij,ij->i", basis, half)

    def hollowed(self) -> Residuals:
        """As U-centring does for the mean. The diagonal shrinks by about the leverage."""
        own = self.diagonal * reciprocal(self.freedom)
        return PairResiduals(self._gram, self.basis, self._product, self.dual, own)

    def weighted(self, weights: Doubles) -> "PairResiduals":
        """Those of weighted least squares."""
        dual = self.layout.centred(weights[:, None] * self.basis)
        dual = dual @ np.linalg.inv(self.basis.T @ dual)
        return PairResiduals(self._gram, self.basis, self._gram.times(dual), dual)

    def _of(self, tile: Tile, *, centred: bool) -> Doubles:
        if tile.on_diagonal:
            tile = tile._replace(values=tile.values - np.diag(self._own[tile.rows]))
        fitted = self._left[tile.rows] @ self._right[:, tile.columns]
        values = self._gram.centred(tile) if centred else tile.values
        return np.asarray(np.subtract(values, fitted, out=fitted))

    def forms(self, linear: Array, squared: Array) -> tuple[Array, Array]:
        def of(tile: Tile) -> Doubles:
            values = self._of(tile, centred=True).astype(linear.dtype, copy=False)
            squares = np.square(values)
            if tile.on_diagonal:
                np.fill_diagonal(squares, 0)
            parts = [
                np.einsum("ij,ij->i", vectors[:, tile.columns] @ matrix.T, vectors[:, tile.rows])
                for vectors, matrix in ((linear, values), (squared, squares))
            ]
            return np.concatenate(parts, dtype=np.float64) * (2 - tile.on_diagonal)

        sums = np.asarray(sum(self._gram.map(of, passes=len(linear) + len(squared))))
        return sums[: len(linear)], sums[len(linear) :]

    def within(self, labels: Array, weights: Doubles, scales: Doubles | None) -> Doubles:
        """The two `forms` of pairs that share a label, with its weights, for each labelling."""

        def of(tile: Tile) -> Doubles:
            values = self._of(tile, centred=False)
            if scales is not None:
                values *= scales[tile.rows, None]
                values *= scales[tile.columns]
            sums = np.zeros((len(weights), labels.shape[1]))
            sides = labels[tile.rows], labels[tile.columns]
            core.add_within_labels(values, tile.on_diagonal, *sides, weights, sums)
            return sums

        return np.asarray(2 * sum(self._gram.map(of, passes=labels.shape[1])))

    @staticmethod
    def unit_grams(requests: Sequence[tuple[Any, Doubles]]) -> list[Doubles]:
        """They share one pass over the pairs."""
        gram: Gram = requests[0][0]._gram
        layout, count = gram.layout, len(gram.layout.units)
        # Weights that sum to 0 in each small stratum do the centring themselves.
        uncentred = [not np.allclose(layout.centred(w), w, 0, 1e-12) for _, w in requests]

        def of(tile: Tile) -> tuple[Array, Array, Doubles]:
            (rows, down), (columns, across) = (
                np.unique(layout.units.codes[side], return_inverse=True) for side in tile[:2]
            )
            parts = np.zeros((len(requests), len(rows), len(columns)))
            for (residuals, weights), part, flag in zip(requests, parts, uncentred, strict=True):
                own = weights[tile.rows] / 2 if tile.on_diagonal else weights[tile.rows]
                loads = np.dot(own, weights[tile.columns].T)
                core.add_run_products(residuals._of(tile, centred=flag), loads, down, across, part)
            return rows, columns, parts

        uppers = np.zeros((len(requests), count, count))
        for rows, columns, parts in gram.map(of):
            uppers[:, rows[:, None], columns] += parts
        return [upper + upper.T for upper in uppers]


class ColumnResiduals(Residuals):
    """Of one number for each row, which take no pass over the pairs."""

    def __init__(self, values: Doubles, basis: Doubles, layout: Layout) -> None:
        self.layout, self.basis, self.dual = layout, basis, basis
        self.values = layout.centred(values[:, None])[:, 0] - basis @ (basis.T @ values)
        self.diagonal = self.values**2

    def forms(self, linear: Array, squared: Array) -> tuple[Array, Array]:
        own = np.square(squared) @ self.diagonal**2
        return (linear @ self.values) ** 2, (squared @ self.diagonal) ** 2 - own

    @staticmethod
    def unit_grams(requests: Sequence[tuple[Any, Doubles]]) -> list[Doubles]:
        each = (own.layout.units.sums(weights.T * own.values) for own, weights in requests)
        return [sums.T @ sums for sums in each]

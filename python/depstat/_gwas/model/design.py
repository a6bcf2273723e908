"""The samples, strata and covariates that some traits share, and fits on them.

A variable is a row with an entry for each sample that is used. Long products go to the core, since
the sums of a BLAS depend on its number of threads.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._features.linear import whitening
from ..._runtime.native import core
from ..._runtime.options import Array, Doubles

#: The nonlinear terms take at most 256 MB.
MAX_CELLS = 32_000_000
#: A variable with no more values than this is a scale or a category.
FEW_VALUES = 10


def quantiles(values: Doubles, shares: list[float]) -> Doubles:
    """Values of the sample itself."""
    return np.sort(values)[np.rint(np.multiply(shares, len(values) - 1)).astype(np.intp)]


def deviations(rows: Doubles) -> Doubles:
    """Of centred rows."""
    return np.asarray(np.sqrt(np.einsum("...j,...j", rows, rows) / rows.shape[-1]))


def deviate(chi_square: Any, degrees: Any) -> Doubles:
    """The normal one with the same tail, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * degrees)
    return np.asarray((np.cbrt(chi_square / degrees) - 1 + variance) / np.sqrt(variance))


def _hinges(values: Doubles, knots: Doubles) -> Doubles:
    hinges: Doubles = values - knots[:, None]
    return np.maximum(hinges, 0, out=hinges)


def slopes_on(rows: Doubles, terms: Doubles) -> Doubles:
    """Of each row's least-squares fit."""
    gram = core.row_products(terms, terms)
    white = whitening(gram, gram.diagonal())
    return np.asarray(core.row_products(rows, terms) @ white.T @ white)


@dataclass(frozen=True)
class Basis:
    """Blocks of functions of the covariates, of which the first is linear.

    A block enters a fit whole or not at all, so the order of the covariates changes nothing.
    """

    blocks: tuple[Doubles, ...]
    #: Turns the blocks' rows into orthonormal ones, each block's less what the earlier ones span.
    whitening: Doubles
    #: The block of each of those.
    owners: Array

    def extended(self, block: Doubles) -> "Basis":
        gram = core.row_products(block, block)
        along = self.coordinates(block)
        own = whitening(gram - along @ along.T, gram.diagonal())
        blank = np.zeros((len(self.whitening), len(block)))
        both = np.block([[self.whitening, blank], [-own @ along @ self.whitening, own]])
        owners = np.append(self.owners, [len(self.blocks)] * len(own)).astype(np.intp)
        return Basis((*self.blocks, block), both, owners)

    def within(self, columns: float) -> Array:
        """Which blocks end within so many columns after the linear ones."""
        ends = np.cumsum([0, *map(len, self.blocks[1:])])
        return (ends > 0) & (ends <= columns)

    def coordinates(self, rows: Doubles) -> Doubles:
        products = [core.row_products(rows, block) for block in self.blocks]
        return np.asarray(np.hstack([np.empty((len(rows), 0)), *products]) @ self.whitening.T)

    def part(self, coordinates: Doubles) -> Doubles:
        slopes = np.split(coordinates @ self.whitening, np.cumsum(list(map(len, self.blocks))), 1)
        parts = (
            core.row_sums(*pair) for pair in zip(slopes, self.blocks, strict=False) if pair[0].any()
        )
        return np.asarray(sum(parts, np.zeros((len(coordinates), 1))))

    def deviates(self, rows: Doubles, coordinates: Doubles) -> Doubles:
        """How far each row's fit on each block stands out from the noise, as a normal deviate."""
        members = self.owners[:, None] == np.arange(len(self.blocks))
        signals, sizes = coordinates**2 @ members, np.maximum(members.sum(axis=0), 1)
        noise = np.einsum("ij,ij->i", rows, rows) - signals.sum(axis=1)
        noise = np.maximum(noise, 1e-30) / max(1, rows.shape[1] - len(self.owners))
        return deviate(signals / noise[:, None], sizes)


class Design:
    def __init__(
        self,
        samples: Array,
        strata: Array,
        haploid: Array,
        covariates: Doubles,
        heterozygotes: Doubles | None = None,
    ) -> None:
        """Strata are numbered from 0, and `haploid` has an entry for each.

        `heterozygotes`, of all genotyped samples, stand in for the levels of dosages.
        """
        self._heterozygotes = [] if heterozygotes is None else list(heterozygotes[:, samples])
        self.samples, self.strata, self.haploid = samples, strata, haploid
        self.sizes = np.bincount(strata)
        covariates = covariates / np.abs(covariates).max(axis=1, keepdims=True).clip(1e-300)
        centred = self.centred(covariates)
        sizes = deviations(centred)
        # The strata may determine a covariate.
        kept = sizes > 1e-9
        self._uncentred = covariates[kept] if self.has_strata else centred[kept]
        self.covariates: Doubles = centred[kept] / sizes[kept, None]

    @property
    def has_strata(self) -> bool:
        return len(self.sizes) > 1

    def sums(self, rows: Doubles) -> Doubles:
        """Over each stratum."""
        if not self.has_strata:
            return np.asarray(rows.sum(axis=-1, keepdims=True))
        sums = [np.bincount(self.strata, row) for row in np.atleast_2d(rows)]
        return np.reshape(sums, (*rows.shape[:-1], len(self.sizes)))

    def by_sample(self, of_strata: Doubles) -> Doubles:
        """From a value for each stratum to what broadcasts over the samples."""
        return of_strata.take(self.strata, axis=-1) if self.has_strata else of_strata

    def centred(self, rows: Doubles, weights: Doubles | None = None) -> Doubles:
        if weights is None:
            return rows - self.by_sample(self.sums(rows) / self.sizes)
        return rows - self.by_sample(self.sums(rows * weights) / self.sums(weights))

    def aligned(self, values: Doubles) -> Doubles:
        """Less each stratum's median."""
        ordered, starts = (
            values[np.lexsort((values, self.strata))],
            np.cumsum(self.sizes) - self.sizes,
        )
        low, high = ordered[starts + (self.sizes - 1) // 2], ordered[starts + self.sizes // 2]
        return values - self.by_sample(low / 2 + high / 2)

    @cached_property
    def _levels(self) -> tuple[Doubles, Array]:
        """What covariates with few values have beside their slopes; and which have more values."""
        covariates, count = self._uncentred, len(self.samples)
        values = [
            np.unique(row) if len(set(row[:1000].tolist())) <= FEW_VALUES else row
            for row in covariates
        ]
        is_smooth = np.array([len(own) > FEW_VALUES for own in values], bool)
        levels = [
            covariates[k] == level for k in np.flatnonzero(~is_smooth) for level in values[k][2:]
        ]
        return np.reshape([*levels, *self._heterozygotes], (-1, count)).astype(
            np.float64
        ), is_smooth

    @property
    def _has_room(self) -> bool:
        """For the levels and the squares."""
        levels, is_smooth = self._levels
        terms = len(self.sizes) + len(self.covariates) + len(levels) + np.count_nonzero(is_smooth)
        return bool(2 * terms <= len(self.samples))

    @cached_property
    def with_levels(self) -> "Design":
        """For the core's fit of the genotype, where the trait has lost its fit on the levels.

        A genotype that kept its own would have a variance that no score can reach.
        """
        levels = self.centred(self._levels[0])
        sizes = deviations(levels)
        if not (kept := sizes > 1e-9).any() or not self._has_room:
            return self
        design = copy.copy(self)
        design.covariates = np.vstack([self.covariates, levels[kept] / sizes[kept, None]])
        return design

    def _nonlinear_blocks(self) -> Iterator[Doubles]:
        """The levels of covariates with few values and the squares of the others; then hinges at
        the quintiles, and products, while there are 30 samples for each and 128 at most.
        """
        covariates, count = self._uncentred, len(self.samples)
        ordered = np.sort(covariates)
        levels, is_smooth = self._levels
        smooth = covariates[is_smooth] - ordered[is_smooth, count // 2, None]
        if self._has_room:
            yield levels
            yield smooth**2
        spare = min(count // 30, 128, MAX_CELLS // count - 2 * len(covariates)) - 8
        for shares in ((2, 3), (1, 4)):
            if 0 < 2 * len(smooth) <= spare:
                spare -= 2 * len(smooth)
                knots = ordered[is_smooth][:, [share * (count - 1) // 5 for share in shares]]
                yield np.vstack(list(map(_hinges, covariates[is_smooth], knots)))
        if 0 < len(covariates) * (len(covariates) - 1) // 2 <= spare:
            yield np.vstack([row * covariates[:k] for k, row in enumerate(covariates)])

    @cached_property
    def _basis(self) -> Basis:
        basis = Basis((), np.empty((0, 0)), np.empty(0, np.intp)).extended(self.covariates)
        for block in filter(len, self._nonlinear_blocks()):
            basis = basis.extended(self.centred(block))
        return basis

    @cached_property
    def minorities(self) -> Array:
        """A label for each small group that stands apart on a covariate, and 0 for the others.

        A variant may be private to one, too few to show how their trait differs. They are the rarer
        levels, and the sides with far more beyond 3 deviations than a normal law has.
        """
        count = len(self.samples)
        labels, farthest = np.zeros(count, np.intp), np.zeros(count)
        for k, row in enumerate(self.covariates):
            has_few = len(set(self._uncentred[k, :1000].tolist())) <= FEW_VALUES
            edge, least = (0.999, 2) if has_few else (3, 12 + 0.003 * count)
            for side, sign in enumerate((1, -1), 1):
                if len(beyond := np.flatnonzero(sign * row > edge)) >= least:
                    beyond = beyond[sign * row[beyond] > farthest[beyond]]
                    labels[beyond], farthest[beyond] = 2 * k + side, sign * row[beyond]
        return labels

    @cached_property
    def _inverse_gram(self) -> Doubles:
        gram = core.row_products(self.covariates, self.covariates)
        white = whitening(gram, gram.diagonal())
        return np.asarray(white.T @ white)

    def linear_part(self, rows: Doubles) -> Doubles:
        """Their least-squares fits on the covariates, within the strata."""
        if not len(self.covariates):
            return np.zeros(1)
        slopes = core.row_products(np.atleast_2d(rows), self.covariates) @ self._inverse_gram
        return core.row_sums(slopes, self.covariates).reshape(rows.shape)

    def cleared(self, rows: Doubles) -> Doubles:
        """Less their fits on the strata and the covariates."""
        rows = self.centred(rows)
        return rows - self.linear_part(rows) if len(self.covariates) else rows

    def basis(self, trait: Doubles) -> Basis | None:
        """With hinges on the trait's linear prediction, far out on which its law may bend."""
        if not len(self.covariates):
            return None
        basis, count = self._basis, len(trait)
        if count < 240:
            return basis
        index = self.linear_part(trait)
        shares = [0.01, 0.1, 0.3, 0.7, 0.9, 0.97, 0.99, 1 - max(0.002, 20 / count)]
        # Equal predictions differ by rounding.
        index = np.round(index / np.abs(index).max().clip(1e-300), 9)
        return basis.extended(self.centred(_hinges(index, quantiles(index, shares))))

    def regression(self, target: Doubles, terms: Doubles | None, *, is_logistic: bool) -> Doubles:
        """The fitted means of logistic or Poisson regression on the strata and the terms."""
        # Strata of zeros, and separation, would send the fit to infinity.
        least = 1e-4 * min(target.mean(), 1 - target.mean() if is_logistic else np.inf)
        target = target.clip(least, 1 - least if is_logistic else None)
        means = self.by_sample(self.sums(target) / self.sizes) + np.zeros(len(target))
        if terms is None:
            return means

        def loss(links: Doubles) -> float:
            logs = np.logaddexp(0, links) if is_logistic else np.exp(links.clip(max=300))
            return float(np.sum(logs - target * links))

        links = np.log(means / (1 - means) if is_logistic else means)
        now = loss(links)
        for _ in range(30):
            weights = (means * (1 - means) if is_logistic else means).clip(1e-3 * least)
            within = self.centred(terms, weights)
            gradient = core.row_products(within, (target - means)[None])
            curvature = core.row_products(within * weights, within)
            white = whitening(curvature, curvature.diagonal())
            step = core.row_sums(gradient.T @ white.T @ white, within)[0]
            step += self.by_sample(self.sums(target - means) / self.sums(weights))
            while (after := loss(links + step)) > now and np.abs(step).max() > 1e-9:
                step /= 2
            links, gain, now = links + step, now - after, after
            means = np.exp(-np.logaddexp(0, -links) if is_logistic else links)
            if gain < 1e-7 * weights.mean():
                break
        return np.asarray(means.clip(least, 1 - least if is_logistic else None))

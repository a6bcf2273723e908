"""The tests of sets of variants against one trait."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._features.linear import whitening
from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from ..model.design import Design
from ..model.model import Model
from .laws import Law, Terms, cases_log_tail
from .terms import terms_of

#: Their covariance takes 800 MB.
MAX_VARIANTS = 10_000
#: Of the burden test, SKAT and dCov; see benchmarks/set_calibration.py.
WEIGHTS = np.array([0.48, 0.44, 0.08])
#: The burden test clips the trait at so many deviations.
FAR = 40
#: Below this p-value, a burden among cases is worth some passes over all the samples.
PROMISING = 0.01


class Variant(NamedTuple):
    """Its carriers' places among a design's samples, and their minor alleles or NaN if uncalled."""

    places: Array
    copies: Array
    minor_count: float
    frequency: float


class Tests(NamedTuple):
    """The p-values are logarithms."""

    p: float = math.nan
    burden: float = math.nan
    skat: float = math.nan
    dcov: float = math.nan
    beta: float = math.nan
    error: float = math.nan
    reason: str = ""


class _Fit:
    """Least squares on the strata and covariates, where the samples have these variances."""

    def __init__(self, design: Design, weights: Doubles | None) -> None:
        self.design = design
        self.weights = np.ones(len(design.samples)) if weights is None else weights
        self.totals = design.sums(self.weights)
        self.basis = design.centred(design.covariates, self.weights)
        if len(self.basis):
            gram = core.row_products(self.basis * self.weights, self.basis)
            self.basis = core.row_sums(whitening(gram, gram.diagonal()), self.basis)
        self._free = float(np.sum(self.totals * (1 - 1 / design.sizes)))
        self._free *= 1 - len(self.basis) / max(1, len(design.samples) - len(design.sizes))

    def residuals(self, rows: Doubles) -> Doubles:
        """Of genotypes."""
        rows = self.design.centred(rows, self.weights)
        return rows - core.row_sums(core.row_products(rows * self.weights, self.basis), self.basis)

    def cleared(self, rows: Doubles) -> Doubles:
        """Features whose products with a genotype are those with its residual."""
        return self.residuals(rows / self.weights) * self.weights

    def variances(self, rows: Doubles) -> Doubles:
        """Of features, in a sample of weight 1."""
        return np.asarray(np.einsum("ij,ij->i", rows, rows) / max(self._free, 1e-300))

    def variance(self, places: Array, values: Doubles, fitted: Doubles) -> float:
        """Of the score of a sparse row, whose products with the weighted basis are `fitted`."""
        weighted = self.weights[places] * values
        sums = np.bincount(self.design.strata[places], weighted, len(self.totals))
        return float(np.sum(weighted * values) - np.sum(sums**2 / self.totals) - np.sum(fitted**2))


class Tester:
    """Any number of threads may use one."""

    def __init__(self, design: Design, model: Model) -> None:
        self._model, self._fit = model, _Fit(design, model.weights)
        fit, features = self._fit, model.features.astype(np.float64)
        self._strata = design.strata.astype(np.int32)
        count = len(features) + (model.response is not None)
        self._ratios = model.ratios[:, 0] if len(model.ratios) else np.ones(count)
        scales = self._ratios**-0.5
        # A count's fourth cumulant follows its variance, and otherwise that variance's square.
        self._fourths = fit.weights ** (1 if model.has_cases or model.is_uneven else 2)
        self._total_fourths = self._fourths.sum()
        self._laws: dict[range, Law] = {}
        for own in (model.distance, model.location):
            rows, is_normal = features[own], model.is_normal and own == model.location
            self._laws[own] = Law(
                rows / np.sqrt(fit.weights),
                fit.variances(rows),
                is_normal=is_normal,
                has_cases=model.has_cases,
            )
        parts = [fit.cleared(features) * scales[: len(features), None], fit.basis * fit.weights]
        if model.response is not None:
            self._ordinary, self._unequal = _Fit(design, None), _Fit(design, model.variances)
            response = self._ordinary.cleared(model.response[None])
            clipped = self._ordinary.cleared(model.response[None].clip(-FAR, FAR))
            self._response_law = Law(
                clipped / np.sqrt(self._unequal.weights),
                self._unequal.variances(clipped),
                is_normal=model.is_gaussian,
                has_cases=False,
            )
            unequal = self._unequal.basis * self._unequal.weights
            clipped = self._unequal.cleared(clipped) * scales[-1]
            parts += [response, clipped, self._ordinary.basis, unequal]
        self._ends = np.cumsum([len(part) for part in parts])[:-1]
        #: All that is summed over the carriers, with a row for each sample.
        self._table = np.vstack(parts).T.copy()
        self._squares = np.einsum("ij,ij->j", self._table, self._table)
        #: The columns that give scores, and the variances that each has in the samples.
        self._scored = [(np.arange(len(features)), fit.weights)]
        if model.response is not None:
            self._scored.append((self._ends[2:3], self._unequal.weights))

    def _excess(self, missing: tuple[Array, Array, Doubles]) -> Doubles:
        """For each variant and column, how much a score's deviation exceeds that with all calls.

        The trait may decide which calls are missing. It never counts as less than 1, since the
        called samples may then have longer tails than the laws know.
        """
        starts, places, _ = missing
        lost, size = np.diff(starts)[:, None], len(self._table)
        sums, squares, excess = np.zeros((3, len(lost), len(self._squares)))
        core.add_set_products(missing, self._table, False, sums)
        core.add_set_products(missing, self._table, True, squares)
        # Each column sums to 0.
        left = (self._squares - squares - sums**2 / (size - lost)) / self._squares.clip(1e-300)
        for columns, weights in self._scored:
            taken = np.diff(np.append(0, weights[places].cumsum())[starts]) / weights.sum()
            excess[:, columns] = left[:, columns] / (1 - taken[:, None])
        excess = excess.clip(1)
        scored = np.concatenate([columns for columns, _ in self._scored])
        excess[:, scored] *= core.ratio_among_called(self._ratios, lost / size) / self._ratios
        return np.asarray(np.sqrt(excess))

    def _covariance(self, matrix: tuple[Array, Array, Doubles], fitted: Doubles) -> Doubles:
        starts, places, values = matrix
        fit, fitted = self._fit, np.ascontiguousarray(fitted)
        covariance = core.row_products(-fitted, fitted)
        core.add_set_gram(matrix, fit.weights, covariance)
        by_stratum = starts, self._strata[places], values * fit.weights[places]
        core.add_set_gram(by_stratum, -1 / fit.totals, covariance)
        return covariance

    def _carriers(self, places: Array, burden: Doubles, variance: float) -> float:
        """The effective number: so many of the burdens that rule the far tail have its variance."""
        centre, own = burden.sum() / len(self._table), self._fourths[places]
        squares = np.append(burden - centre, centre) ** 2
        shares = np.append(own, self._total_fourths - own.sum())
        second = np.sum(squares[:-1] * self._fit.weights[places]) + squares[-1] * shares[-1]
        fourths = shares * squares**2
        usual = np.sum(shares * squares)
        return float(variance * second * fourths.sum() / (usual * np.sum(fourths * squares)))

    def _least_squares(
        self, places: Array, burden: Doubles, carriers: Doubles, sums: Sequence[Doubles]
    ) -> tuple[float, float, float]:
        """The log of the p-value, the slope and its usual error."""
        response, clipped, ordinary, unequal = (part.sum(axis=0) for part in sums)
        scatter = self._ordinary.variance(places, burden, ordinary)
        terms = Terms(np.array([self._unequal.variance(places, burden, unequal)]), carriers)
        error = math.sqrt(self._response_law.variances[0] / scatter)
        return self._response_law.log_tail(terms, clipped[0] ** 2), response[0] / scatter, error

    def _by_sample(self, places: Array, burden: Doubles) -> tuple[Doubles, Doubles]:
        """Each sample's burden less its fit, and its risk of being a case."""
        cells, dense = self._model.cells, np.zeros((1, len(self._table)))
        dense[0, places] = burden
        return self._fit.residuals(dense)[0], -cells.means[0, cells.of_sample // 2 * 2]

    def _sharpened(self, places: Array, burden: Doubles, z: float, log_p: float) -> float:
        """The terms' law takes every carrier's burden for nearly the largest, which costs power."""
        step = np.sum(burden**2) / burden.sum()
        limit = core.chi_square_log_tail(np.ones(1), np.ones(1), z**2 - 1)
        dense, risks = self._by_sample(places, burden)
        # The sum keeps to multiples of the step only as far as all its cases' burdens do.
        cases = abs(z) * np.sqrt(np.sum(dense**2 * risks)) / step + risks[places].sum()
        lattice = abs(np.mean(np.exp(2j * np.pi * burden / np.median(burden)))) ** cases
        return max(limit, min(log_p, cases_log_tail(dense, risks, z, step, lattice)))

    def _log_odds(self, places: Array, burden: Doubles, score: float) -> float:
        """Under a normal prior with a deviation of 3, and with the null model's covariates."""
        dense, risks = self._by_sample(places, burden)
        links, slope = np.log(risks / (1 - risks)), 0.0
        for _ in range(100):
            fitted = 1 / (1 + np.exp(-(links + slope * dense).clip(-300, 300)))
            gradient = score - np.sum(dense * (fitted - risks)) - slope / 9
            step = gradient / (np.sum(dense**2 * fitted * (1 - fitted)) + 1 / 9)
            # No carrier's odds may leap, or Newton's method would swing.
            slope += step / max(1, abs(step) * np.abs(dense).max())
            if abs(step) < 1e-7 * abs(slope):
                break
        return slope

    def test(self, variants: Sequence[Variant]) -> Tests:
        if len(variants) > MAX_VARIANTS:
            return Tests(reason="too many variants")
        model, lengths = self._model, [len(variant.places) for variant in variants]
        # The density of Beta(1, 25), as in SKAT, over its value at 0.
        frequencies = np.array([variant.frequency for variant in variants])
        weights = (1 - frequencies) ** 24
        unit = weights.max()
        starts = np.cumsum([0, *lengths], dtype=np.int64)
        places = np.concatenate([variant.places for variant in variants])
        values = np.concatenate([variant.copies for variant in variants]).astype(np.float64)
        lost = np.flatnonzero(np.isnan(values))
        lost_starts = lost.searchsorted(starts)
        values[lost] = 2 * frequencies.repeat(np.diff(lost_starts))
        values *= (weights / unit).repeat(lengths)
        sums = np.zeros((len(variants), self._table.shape[1]))
        core.add_set_products((starts, places, values), self._table, False, sums)
        excess = np.ones(sums.shape)
        if len(lost):
            excess = self._excess((lost_starts, places[lost], np.ones(len(lost))))
            sums /= excess
        scores, fitted, *of_response = np.split(sums, self._ends, axis=1)
        covariance = self._covariance((starts, places, values), fitted)

        burden: Array = np.bincount(places, values)
        lengths_squared = np.bincount(places, values**2)
        owners = np.flatnonzero(burden > 0)
        burden, variance = burden[owners], covariance.sum()
        if variance <= 1e-8 * np.sum(burden**2):
            return Tests(reason="collinear with covariates")
        fourths = values**2 * lengths_squared[places] * self._fourths[places]
        terms = terms_of(covariance, np.add.reduceat(fourths, starts[:-1]))
        summed = Terms(np.array([variance]), np.array([self._carriers(owners, burden, variance)]))

        found = {
            own: law.log_tail(terms, np.sum(scores[:, own] ** 2)) for own, law in self._laws.items()
        }
        score = scores[:, model.location].sum(axis=0)
        log_burden = self._laws[model.location].log_tail(summed, np.sum(score**2))
        if model.has_cases and log_burden < math.log(PROMISING):
            z = score[0] / math.sqrt(variance * self._laws[model.location].variances[0])
            log_burden = self._sharpened(owners, burden, z, log_burden)
        skat, dcov = found[model.location], found[model.distance]
        log_p = core.log_combined(np.array([log_burden, skat, dcov]), WEIGHTS)
        slope = error = math.nan
        if of_response:
            log_burden, slope, error = self._least_squares(
                owners, burden, summed.carriers, of_response
            )
        z = core.normal_deviate(log_burden)
        if model.has_cases:
            wider = np.average(excess[:, 0], weights=covariance.diagonal().clip(1e-300))
            error = 1 / math.sqrt(variance * self._laws[model.location].variances[0]) / wider
            # Short of clear evidence, BETA / SE² is the score, as for a single variant.
            slope = z**2 / (score[0] * wider) if z else 0
            if z > 3:
                slope = self._log_odds(owners, burden, score[0] / wider)
        if z > 1e-6:
            error = abs(slope) / z
        scale = model.unit / unit
        return Tests(log_p, log_burden, skat, dcov, slope * scale, error * scale)

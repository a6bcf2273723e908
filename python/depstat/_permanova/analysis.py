"""The table of sums of squares, and the tests of location and of spread for each term."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._features.linear import Groups
from .._inference.designs.shuffle import warn_if_hopeless
from .._runtime.options import Doubles, option_name
from .curves import curves_of
from .gram import Gram
from .layout import Layout
from .model import Model, Term, unit_columns
from .p_values import ROWS_PER_COLUMN, ClusterLevel, Hypothesis, PValue, Tester
from .residuals import ColumnResiduals, PairResiduals, Residuals
from .spread import distances_from_fit, fitted_spreads

#: A smaller share of the total is rounding.
NOTHING = 1e-12
#: Spreads count as unequal if their tests together reject at this level.
UNEQUAL = 0.05
MOST_LOST = 0.01
#: A term is idle if its sum of squares lies less than so many deviations above that of noise.
IDLE = 3.0


class Row(NamedTuple):
    name: str
    df: int
    sum_of_squares: float
    location: PValue = PValue()
    spread: PValue = PValue()


def _check_testable(terms: list[Term], table: Model, model: Model, shown: list[int]) -> None:
    reasons = {}
    for k in shown:
        if not np.ptp(terms[k].columns, axis=0).any():
            reasons[k] = f"{terms[k].name!r} does not vary"
        elif not model.effects[k].shape[1]:
            others = option_name("strata") if table.effects[k].shape[1] else "other terms"
            reasons[k] = f"{terms[k].name!r} adds nothing to the {others}"
    if len(reasons) == len(shown):
        raise ValueError(f"nothing can be tested: {'; '.join(reasons.values())}")
    for reason in reasons.values():
        warnings.warn(f"{reason}, so it has no p-value", stacklevel=4)


def _idle_terms(effects: Mapping[int, Doubles], full: PairResiduals, inner: Doubles) -> list[int]:
    """Those that the tests of earlier terms leave in the residuals, as vegan's leave them all.

    Fitting them in a small sample would leave too little of each row to tell its spread.
    `inner` is the Gram matrix in the model's basis.
    """
    later, n = list(effects)[1:], full.layout.n
    if ROWS_PER_COLUMN * sum(effects[k].shape[1] for k in later) <= n:
        return []
    left, ones = full.freedom.sum(), np.ones((1, n))
    mean = full.diagonal.sum() / left
    squares = full.forms(ones[:0], ones)[1][0] + full.diagonal @ full.diagonal
    # The variance of a sum of squares of one column, if the rows are normal.
    variance = 2 * (squares - left * mean**2) / max((left - 1) * (left + 2), 1)
    idle = []
    for k in later:
        own, df = full.basis.T @ effects[k], effects[k].shape[1]
        excess = np.vdot(own, inner @ own) - df * mean
        if excess < IDLE * np.sqrt(max(variance, 0) * df * (1 + df / left)):
            idle.append(k)
    return idle


class Analysis:
    """The table ignores the strata, as vegan's does. The tests look only within them, and fit
    each slope's curve right after it.
    """

    def __init__(
        self, terms: list[Term], strata: Groups, clusters: Groups | None, marginal: bool
    ) -> None:
        self._terms, self._marginal, n = terms, marginal, len(strata.codes)
        self._shown = [k for k, term in enumerate(terms) if not (marginal and term.is_contained)]
        curves = curves_of(terms, strata, clusters, marginal)
        places = [k + sum(j < k for j in curves) for k in range(len(terms))]
        for mixed in (False, True):
            layout = self.layout = Layout(strata, clusters, mixed=mixed)
            blocks = [unit_columns(term.columns[layout.order]) for term in terms]
            self._table = self._model = Model(np.full((n, 1), n**-0.5), blocks, marginal)
            for k, curve in curves.items():
                blocks.insert(places[k] + 1, curve[layout.order])
            if curves or len(strata) > 1 or layout.shares.any():
                self._model = Model.within_strata(layout, blocks, marginal)
                self._model.effects = [self._model.effects[k] for k in places]
            # Pairs within a unit tell nothing, and sorted rows would put a level's pairs there.
            lost = (layout.overlaps(e, e).sum() / max(e.shape[1], 1) for e in self._model.effects)
            if len(layout.units) == n or layout.units_are_clusters or max(lost) <= MOST_LOST:
                break
        if n - round(layout.shares.sum()) <= self._model.basis.shape[1]:
            raise ValueError(
                f"too few rows: the model fits all {n:,} exactly, and leaves no residual"
            )
        _check_testable(terms, self._table, self._model, self._shown)
        levels = ClusterLevel.of(layout, blocks, marginal)
        self._levels = [levels[k] for k in places]

    def rows(self, gram: Gram, tester: Tester) -> list[Row]:
        table, model, layout = self._table, self._model, gram.layout
        both = [table.basis, *([] if model is table else [model.basis])]
        product, *_ = products = np.hsplit(gram.times(np.hstack(both)), [table.basis.shape[1]])
        inner = table.basis.T @ product
        # The matrix has a diagonal of zeros, so the centring alone gives the total.
        total, residual = -inner[0, 0], -inner.trace()
        if total <= 0:
            raise ValueError("all the distances are 0, so there is no variation to explain")
        product = product if model is table else products[1]
        effects = {k: e for k in self._shown if (e := model.effects[k]).shape[1]}

        def rounded(squares: float) -> float:
            return float(squares) if abs(squares) > NOTHING * total else 0.0

        def varies(residuals: Residuals) -> bool:
            return bool(rounded(np.abs(residuals.diagonal).sum()))

        def test(tester: Tester, hypotheses: Mapping[int, Hypothesis]) -> dict[int, PValue]:
            found = tester.test({k: h for k, h in hypotheses.items() if varies(h.residuals)})
            return dict.fromkeys(hypotheses, PValue(1.0, "permutation")) | found

        def without(*dropped: int) -> PairResiduals:
            kept = model.without(np.hstack([effects[k] for k in dropped]))
            return PairResiduals(gram, model.basis @ kept, product @ kept)

        full, spread, idle = PairResiduals(gram, model.basis, product), {}, []
        if varies(full) and (distances := distances_from_fit(full)) is not None:
            widths = {
                k: Hypothesis(
                    ColumnResiduals(distances, model.basis @ model.without(e), layout),
                    e,
                    self._levels[k],
                )
                for k, e in effects.items()
            }
            spread = test(replace(tester, method="auto"), widths)
            if min(found.value for found in spread.values()) <= UNEQUAL / len(spread):
                tester = replace(tester, spreads=fitted_spreads(distances, full))
        if varies(full) and not (self._marginal or tester.equal_var or layout.is_clustered):
            idle = _idle_terms(effects, full, model.basis.T @ product)
        hypotheses = {}
        for k, effect in effects.items():
            later = [j for j in idle if j > k]
            fitted = without(*later) if later else full
            hypotheses[k] = Hypothesis(
                without(k, *later), effect, self._levels[k], fitted if varies(fitted) else None
            )
        location = test(tester, hypotheses)
        rows = []
        for k in self._shown:
            own, name = table.basis.T @ table.effects[k], self._terms[k].name
            squares = float(np.vdot(own, inner @ own))
            tests = (found.get(k, PValue()) for found in (location, spread))
            rows.append(Row(name, own.shape[1], rounded(squares), *tests))
            warn_if_hopeless(rows[-1].location.least, f" for {name!r}")
        left = layout.n - table.basis.shape[1]
        return [*rows, Row("Residual", left, rounded(residual)), Row("Total", layout.n - 1, total)]

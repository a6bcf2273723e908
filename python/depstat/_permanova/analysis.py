"""The table of sums of squares, and the tests of location and of spread for each term."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._features.linear import Groups
from .._inference.designs.shuffle import warn_if_hopeless
from .._runtime.options import option_name
from .gram import Gram
from .layout import Layout
from .model import Model, Term, unit_columns
from .p_values import ClusterLevel, Hypothesis, PValue, Tester
from .residuals import ColumnResiduals, PairResiduals, Residuals
from .spread import distances_from_fit, fitted_spreads

#: A smaller share of the total is rounding.
NOTHING = 1e-12
#: Spreads count as unequal if their tests together reject at this level.
UNEQUAL = 0.05
MOST_LOST = 0.01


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


class Analysis:
    """The table ignores the strata, as vegan's does. The tests look only within them."""

    def __init__(
        self, terms: list[Term], strata: Groups, clusters: Groups | None, marginal: bool
    ) -> None:
        self._terms, n = terms, len(strata.codes)
        self._shown = [k for k, term in enumerate(terms) if not (marginal and term.is_contained)]
        for mixed in (False, True):
            layout = self.layout = Layout(strata, clusters, mixed=mixed)
            blocks = [unit_columns(term.columns[layout.order]) for term in terms]
            self._table = self._model = Model(np.full((n, 1), n**-0.5), blocks, marginal)
            if len(strata) > 1 or layout.shares.any():
                self._model = Model.within_strata(layout, blocks, marginal)
            # Pairs within a unit tell nothing, and sorted rows would put a level's pairs there.
            lost = (layout.overlaps(e, e).sum() / max(e.shape[1], 1) for e in self._model.effects)
            if len(layout.units) == n or layout.units_are_clusters or max(lost) <= MOST_LOST:
                break
        if n - round(layout.shares.sum()) <= self._model.basis.shape[1]:
            raise ValueError(
                f"too few rows: the model fits all {n:,} exactly, and leaves no residual"
            )
        _check_testable(terms, self._table, self._model, self._shown)
        self._levels = ClusterLevel.of(layout, blocks, marginal)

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
        nulls = {k: model.without(e) for k in self._shown if (e := model.effects[k]).shape[1]}

        def rounded(squares: float) -> float:
            return float(squares) if abs(squares) > NOTHING * total else 0.0

        def test(tester: Tester, residuals: Mapping[int, Residuals]) -> dict[int, PValue]:
            hypotheses = {
                k: Hypothesis(own, model.effects[k], self._levels[k])
                for k, own in residuals.items()
                if rounded(np.abs(own.diagonal).sum())
            }
            return dict.fromkeys(residuals, PValue(1.0, "permutation")) | tester.test(hypotheses)

        full, spread = PairResiduals(gram, model.basis, product), {}
        bases = {k: model.basis @ null for k, null in nulls.items()}
        distances = distances_from_fit(full) if rounded(np.abs(full.diagonal).sum()) else None
        if distances is not None:
            widths = {k: ColumnResiduals(distances, basis, layout) for k, basis in bases.items()}
            spread = test(replace(tester, method="auto"), widths)
            if min(found.value for found in spread.values()) <= UNEQUAL / len(spread):
                tester = replace(tester, spreads=fitted_spreads(distances, full))
            else:
                tester = replace(tester, full=full)
        location = test(
            tester, {k: PairResiduals(gram, bases[k], product @ nulls[k]) for k in nulls}
        )
        rows = []
        for k in self._shown:
            own, name = table.basis.T @ table.effects[k], self._terms[k].name
            tests = (found.get(k, PValue()) for found in (location, spread))
            rows.append(Row(name, own.shape[1], rounded(np.vdot(own, inner @ own)), *tests))
            warn_if_hopeless(rows[-1].location.least, f" for {name!r}")
        left = layout.n - table.basis.shape[1]
        return [*rows, Row("Residual", left, rounded(residual)), Row("Total", layout.n - 1, total)]

"""The models of cases and controls, and of categories with more levels."""

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Doubles
from . import cells, distances
from .adjustment import AMPLE, CLEAR, Adjustment, decorrelation
from .design import Design, deviations
from .model import Model


def of_cases(design: Design, cases: Doubles) -> Model:
    """The one feature is the score of logistic regression."""
    adjustment = Adjustment(design, cases, is_tied=True)
    risks = design.regression(
        cases, design.covariates if adjustment.basis else None, is_logistic=True
    )
    # With ten events for each, terms are safe to fit without evidence.
    room = min(cases.sum(), len(cases) - cases.sum()) / 10
    if (terms := adjustment.terms(cases - risks, CLEAR, min(room, len(cases) / AMPLE))) is not None:
        risks = design.regression(cases, terms, is_logistic=True)
    variances, order = risks * (1 - risks), np.argsort(cases.astype(bool), kind="stable")
    return Model(
        sorted=cases[order],
        order=order,
        features=(cases - risks)[None],
        cells=cells.expected(design.strata, cases, risks),
        location=range(1),
        distance=range(1),
        weights=variances / variances.mean() if np.ptp(variances) else None,
        has_exact_dcor=not adjustment.basis,
        needs_exact_dcor=design.has_strata,
        has_cases=True,
    )


def of_labels(design: Design, values: Doubles) -> Model:
    """The features span the levels' indicators."""
    codes = cells.combined(np.zeros(len(values), np.intp), values)
    plain = distances.of_labels(codes).rows
    adjustment = Adjustment(design, plain[0], is_tied=True)
    rows, weights = adjustment.features(plain, len(plain))
    rows = core.row_sums(rotation := decorrelation(rows), rows)
    fitted = plain[:3] - adjustment.residuals(plain[:3])
    groups = cells.groups_of(design, 2 * fitted / deviations(plain[:3])[:, None])
    first, second = (
        np.argmax(codes == k) for k in np.argsort(-np.bincount(codes), kind="stable")[:2]
    )
    steps = rotation @ (plain[:, first] - plain[:, second])
    order = np.argsort(codes, kind="stable")
    return Model(
        sorted=values[order],
        order=order,
        features=rows,
        cells=cells.observed(groups, [codes], rows, steps),
        location=range(len(rows)),
        distance=range(len(rows)),
        weights=weights,
        is_uneven=bool(groups.any()),
    )

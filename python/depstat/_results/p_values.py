"""The p-values and q-values of many tests, as the fields of a result."""

import math
import sys
from typing import Any

import numpy as np

from .._runtime.options import Array, Doubles
from .test_result import METHODS

POOLED = METHODS.index("pooled")
TEST_FIELDS = ("pvalue", "qvalue", "neg_log10_pvalue", "method", "is_upper_bound")


def q_values(pvalues: Doubles, tests: int) -> Doubles:
    """Benjamini and Hochberg's, if the other `tests` have larger p-values."""
    order = np.argsort(pvalues)
    rates = pvalues[order] * tests / np.arange(1, len(order) + 1)
    result = np.empty_like(rates)
    result[order] = np.minimum.accumulate(np.minimum(rates, 1)[::-1])[::-1]
    return result


def from_logs(logs: Doubles) -> tuple[Doubles, Doubles]:
    """The p-values, which are never 0, and their negative logs to base 10."""
    return np.maximum(np.exp(logs), sys.float_info.min), np.abs(logs) / math.log(10)


def p_value_fields(
    outcomes: tuple[Doubles, Array, Array, Doubles], counted: Array, tests: int | None = None
) -> dict[str, Any]:
    """From the core's logs of p-values, routes and bound flags. Only `counted` rows are tests."""
    logs, routes, bounds, _ = outcomes
    pvalue, neg_log10 = from_logs(logs)
    qvalue = pvalue.copy()
    qvalue[counted] = q_values(pvalue[counted], int(counted.sum()) if tests is None else tests)
    method = np.array([*METHODS, ""], object)[np.where(np.isnan(logs), -1, routes.astype(np.intp))]
    values = pvalue, qvalue, neg_log10, method, bounds.astype(bool)
    return dict(zip(TEST_FIELDS, values, strict=True))


def design_fields(logs: Doubles, method: str, tests: int | None = None) -> dict[str, Any]:
    """From the logs of one method's p-values, with NaN where there was no test."""
    routes, bounds = np.full(len(logs), METHODS.index(method)), np.zeros(len(logs), bool)
    return p_value_fields((logs, routes, bounds, logs), ~np.isnan(logs), tests)


def by_evidence(fields: dict[str, Any], *tie_breaks: Doubles) -> Doubles:
    """Sort keys that rank by p-value, as far down as the p-values can be told apart.

    Any upper bound may hide the smallest of all, so those that are no larger than it tie.
    """
    logs, bounds = fields["neg_log10_pvalue"], fields["is_upper_bound"]
    return np.column_stack([np.minimum(logs, logs[bounds].min(initial=np.inf)), *tie_breaks])

"""The test that features, once cleared of the confounders, are uncorrelated."""

from typing import NamedTuple

import numpy as np

from .._runtime.options import Array, Doubles
from .linear import Groups, leading, products
from .maps import Features
from .smoother import Smoother
from .sums import MOST_TERMS, empirical_log_p, largest_log_p, log_tails, moments

#: The weight of all the modifiers together.
MODIFIED = 0.7
#: The share of the level that goes to the largest single product, whatever its weight.
SINGLE = 0.1


class Evidence(NamedTuple):
    """For each variable."""

    log_p: Doubles
    #: The bias-corrected squared correlation of the two sets of features.
    score: Doubles
    #: The weights of the chi-squares of its null.
    weights: Doubles | None = None


def trimmed(x: Features, y: Features) -> tuple[Array, Array]:
    """With few enough features for a covariance of all their products."""
    a, b = x.values, y.values
    if a.shape[1] * b.shape[1] <= MOST_TERMS:
        return a, b
    b = leading(b[0], max(16, MOST_TERMS // a.shape[1]))[None]
    most = MOST_TERMS // b.shape[1]
    return a if a.shape[1] <= most else leading(a[0], most)[None], b


def modifiers_of(by: Smoother | Groups) -> Array | None:
    """Bounded, orthogonal functions of the confounders, with which an effect may change sign."""
    if isinstance(by, Groups) or not len(linear := by.linear):
        return None
    rows = np.tanh(linear[:20] * np.sqrt(linear.shape[1]), dtype=np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= rows.std(axis=1, keepdims=True) + 1e-30
    return np.asarray(rows * MODIFIED / len(rows) ** 0.25, np.float32)


def _shared_spread(a: Array, b: Array, modifiers: Array) -> Doubles:
    """How much the products' variance grows where both spreads rise along the same confounders."""
    sizes = (np.einsum("vij,vij->vj", values, values) for values in (a, b))
    first, second = (products(own, modifiers) / (own.sum(axis=1)[:, None] + 1e-30) for own in sizes)
    return np.asarray(1 + np.maximum(0, first @ second[0] / np.square(modifiers[0]).mean()))


def conditional_evidence(
    x: Features, y: Features, modifiers: Array | None = None, *, pvalues: bool = True
) -> Evidence:
    """Each variable of `x` against the one of `y`, on independent rows."""
    a, b = trimmed(x, y)
    count = a.shape[2]
    widths = np.where(np.arange(a.shape[1]) < x.major, min(y.major, b.shape[1]), 1)
    widths[0] = b.shape[1]
    found = moments(a, b, widths, modifiers)
    # Fitted residuals vary together more than their number suggests.
    left = np.sqrt(x.left.clip(0) * y.left.clip(0))
    found = found._replace(squared_sum=found.squared_sum * left)
    own_x, own_y = products(a, a), products(b, b)
    scale = np.linalg.norm(own_x, axis=(1, 2)) * np.linalg.norm(own_y, axis=(1, 2)) + 1e-30
    i, j = np.nonzero(np.arange(b.shape[1]) < widths[:, None])
    model = own_x[:, i[:, None], i] * own_y[:, j[:, None], j] / count
    weights, shortfall = np.linalg.eigvalsh(model), np.ones(len(a))
    observed = np.einsum("vii->vi", found.covariance[:, : len(i), : len(i)])
    if modifiers is not None:
        # Where rare events happen not to coincide, their products vary less than Z predicts.
        expected = weights.sum(axis=1) * _shared_spread(a, b, modifiers)
        shortfall = np.maximum(1, expected / (observed.sum(axis=1) + 1e-300))
        spread = np.linalg.eigvalsh(products(modifiers, modifiers)) / count**2
        weights = np.hstack([weights, own_x[:, 0, :1] * own_y[:, 0, :1] * spread])
    logs = np.full(len(a), np.nan)
    if pvalues:
        own = empirical_log_p(found._replace(squared_sum=found.squared_sum / shortfall))
        logs = np.maximum(own, log_tails(found.squared_sum - weights.sum(axis=1), weights))
    if pvalues and len(i) > 1:
        assert found.total is not None
        variances = np.maximum(observed * shortfall[:, None], np.einsum("vii->vi", model))
        single = largest_log_p(found.total[:, : len(i)] ** 2 * left[:, None], variances)
        logs = np.minimum(logs - np.log1p(-SINGLE), single - np.log(SINGLE)).clip(max=0)
    return Evidence(logs, (found.squared_sum - found.trace) / scale, weights / scale[:, None])

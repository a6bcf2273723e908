"""Tests on sums over rows that depend on their neighbours in time."""

from typing import NamedTuple

import numpy as np

from .._runtime.options import Array, Doubles
from .conditional import Evidence, conditional_evidence, trimmed
from .linear import products
from .maps import Features
from .series import Clock, Series, by_time, filtered, persistence, wanders
from .sums import model_log_p, moments

#: A spectrum is taken to be flat over this many times √n frequencies.
BAND = 0.45
#: Or over so many such bands, if one of the series shows no persistence.
WIDE = 4
#: The prior weight of white noise for each row, beside 1 for each spectrum with a slow part. A
#: short series cannot show that it has none.
WHITE_ODDS = 10
#: From so many rows, the products' own covariance is precise enough to be heeded.
LONG = 200
#: Over √n, the share by which the products' variance may exceed the expected one by chance. Two
#: persistent series get no such slack, since they may share a season that is too short to find.
CHANCE_GROWTH = 2
#: n (1 - autocorrelation) of the slowest part that a sample may have.
SLOWEST = 1
#: However short it is, it may have this autocorrelation.
PERSISTENT = 0.95
#: The share of the level that goes to the test of the series' levels.
LEVELS = 0.2


class Sums(NamedTuple):
    """Of the products of features: of the innovations and of the levels, for each variable."""

    totals: Doubles
    covariances: Doubles
    #: A second estimate, which heeds the products' own covariance.
    own: Doubles


def _cosines(rows: Array) -> Array:
    """The orthonormal discrete cosine transform, without its constant term."""
    count = rows.shape[-1]
    turns = np.exp(-0.5j * np.pi * np.arange(1, count) / count) * np.sqrt(2 / count)
    return np.asarray((np.fft.rfft(rows, 2 * count)[..., 1:count] * turns.astype("c8")).real)


def _bands(values: Array, width: int) -> Array:
    """The cosines, of shape (variables, bands, features, width). The last bands may be empty."""
    cosines = _cosines(values)
    cosines = np.pad(cosines, [(0, 0), (0, 0), (0, -cosines.shape[2] % (WIDE * width))])
    return cosines.reshape(*values.shape[:2], -1, width).swapaxes(1, 2)


def _spectra(a: Array, b: Array) -> Doubles:
    """The features' flattened sums of products in each band."""
    sums = products(*(np.ascontiguousarray(each) for each in (a, b)))
    return sums.reshape(*sums.shape[:2], -1)


def _bartlett(a: Array, b: Array, count: int, is_wide: Array, gains: Doubles) -> Doubles:
    """The covariance of the sum of the bands' products times their gains, from the two spectra."""
    (variables, bands, r, width), s = a.shape, b.shape[2]
    first, second = _spectra(a, a), _spectra(b, b)
    widths = (count - 1 - width * np.arange(bands)).clip(1e-9, width)
    wide = second.reshape(variables, -1, WIDE, s * s).sum(axis=2)
    wide /= widths.reshape(-1, WIDE).sum(axis=1)[:, None]
    means = np.where(is_wide[:, None, None], wide.repeat(WIDE, axis=1), second / widths[:, None])
    sums = (first.swapaxes(1, 2) @ (means * gains[..., None] ** 2)).reshape(
        -1, variables, r, r, s, s
    )
    return np.asarray(sums.swapaxes(3, 4).reshape(-1, variables, r * s, r * s))


def _sums(x: Array, y: Array, lag: int, shared: Doubles, is_wide: Array) -> Sums:
    """The first axis holds the features without their cycles, and then any with them.

    Cycles may count in the sums, but never in their covariance. The sum for the levels gives each
    band back what the filter took, since only the filtered spectra are flat within a band.
    """
    x, y = filtered(x, shared, lag), filtered(y, shared, lag)
    a, b, count = x[0], y[0], x.shape[-1]
    width = max(2, int(BAND * np.sqrt(count)))
    first, second = ([_bands(values, width) for values in side] for side in (x, y))
    angles = np.pi * lag * width * (np.arange(first[0].shape[1]) + 0.5) / count
    rho = shared[:, None]
    undone = (1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(angles) + 1e-12)
    gains = np.stack([np.ones_like(undone), undone])
    totals = np.einsum("tvb,vbi->tvi", gains, _spectra(first[-1], second[-1]))
    covariance = _bartlett(first[0], second[0], count, is_wide, gains)
    # Spectra do not see that the two may be volatile at the same times.
    own = moments(a, b, np.full(a.shape[1], b.shape[1]))
    steady = np.einsum("vik,vjl->vijkl", products(a, a), products(b, b) / count)
    steady = steady.reshape(own.covariance.shape)
    growth = own.trace / (np.einsum("vii->v", steady) + 1e-300)
    growth = np.maximum(1, growth / (1 + is_wide * CHANCE_GROWTH / np.sqrt(count)))
    grown = covariance * growth[:, None, None]
    if count < LONG:
        return Sums(totals, grown, grown)
    sizes = np.sqrt(np.einsum("tvii->tvi", covariance).clip(1e-30))
    sizes /= sizes[0]
    excess = (own.covariance - steady) * sizes[..., None] * sizes[..., None, :]
    return Sums(totals, grown, covariance + excess)


def _log_p(x: Series, y: Series, clock: Clock, is_fitted: bool, *, with_cycles: bool) -> Doubles:
    """Of two tests that share the level by Simes's rule: of the innovations, and of the levels.

    Filtering out the persistence that both have leaves more rows' worth of evidence, but hides a
    series that follows the other a little later. The residuals of a fit are not filtered, since the
    steps of both carry those of the confounders.
    """
    sides = [x.features, y.features]
    if with_cycles:
        sides = [
            s.features._replace(values=np.dstack([s.features.values, s.whole])) for s in (x, y)
        ]
    versions = (np.stack(np.dsplit(values, 1 + with_cycles)) for values in trimmed(*sides))
    parts, slowest = [], np.zeros(len(x.whole))
    for (a, lag), (b, _) in zip(*(by_time(values, clock) for values in versions), strict=True):
        # From step to step, and in a panel from row to row too.
        rhos = [[persistence(side[0, :, 0], k) for k in (lag, 1)] for side in (a, b)]
        shared = np.median(np.broadcast_arrays(rhos[0][0], rhos[1][0], 0.0), axis=0)
        is_wide = np.minimum(*(np.abs(own).max(axis=0) for own in rhos)) < 2 / np.sqrt(a.shape[-1])
        parts.append(_sums(a, b, lag, 0 * shared if is_fitted else shared, is_wide))
        slowest = np.maximum(slowest, shared)
    totals, covariances, own = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    left = np.sqrt(x.features.left.clip(0) * y.features.left.clip(0))
    if is_fitted:
        # Each term of a fit takes a whole spell of persistent noise with it.
        left **= 1 / (1 - slowest.clip(max=0.9))
    squares = np.square(totals).sum(axis=2) * left

    def test(k: int) -> Doubles:
        return np.asarray(np.maximum(*(model_log_p(squares[k], c[k]) for c in (covariances, own))))

    if is_fitted:
        return test(0)
    steps, levels = test(0), test(1)
    either = np.minimum(steps - np.log1p(-LEVELS), levels - np.log(LEVELS))
    return np.where(x.wanders & y.wanders, steps, np.minimum(either, np.maximum(steps, levels)))


def serial_evidence(x: Series, y: Series, clock: Clock, *, is_fitted: bool = False) -> Evidence:
    """Each variable of `x` against the one of `y`."""
    logs = _log_p(x, y, clock, is_fitted, with_cycles=False)
    for k in np.flatnonzero(x.is_calendar | y.is_calendar):
        logs[k] = _log_p(x.take(slice(k, k + 1)), y, clock, is_fitted, with_cycles=True)[0]
    # The ranks of two trends agree even in their steps.
    logs[x.is_trend & y.is_trend] = 0
    return Evidence(logs, np.full(len(logs), np.nan))


def _long_run(rows: Array) -> tuple[Doubles, Doubles]:
    """For each row of one series: its spectrum at frequency 0, and the variance of that's log.

    The spectrum is that of white noise plus a first-order autoregression, averaged over their
    proportions and the persistence by Whittle's likelihood.
    """
    count = rows.shape[1]
    starts = np.unique(np.geomspace(1, count - 1, 60).astype(np.intp)) - 1
    widths = np.diff(starts, append=count - 1)
    energies = np.add.reduceat(np.square(_cosines(rows), dtype=np.float64), starts, axis=1)
    angles = np.pi * (starts + (widths + 1) / 2) / count
    gaps = np.geomspace(0.7, min(1 - PERSISTENT, SLOWEST / count), 12)[:, None, None]
    slow = gaps**2 / (gaps**2 + 2 * (1 - gaps) * (1 - np.cos(angles)))
    floors = np.geomspace(0.7, count**-2.0, 40)[:, None]
    shapes = np.vstack([np.ones(len(angles)), *(floors + (1 - floors) * slow)])
    logs = np.log(energies @ (1 / shapes.T) / (count - 1) + 1e-300)
    deviances = (count - 1) * logs + np.log(shapes) @ widths
    weights = np.exp((deviances.min(axis=1, keepdims=True) - deviances) / 2)
    weights[:, 0] *= WHITE_ODDS * count
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * logs).sum(axis=1)
    return np.exp(mean), (weights * (logs - mean[:, None]) ** 2).sum(axis=1) + 2 / (count - 1)


def samples_evidence(x: Features, y: Features, samples: Array) -> tuple[Evidence, bool]:
    """`y` tells `samples` apart, each of which is a series of its own.

    A label that changes once has no spectrum to speak of. So each sample's long-run variance is
    found about its own mean, and the statistic is shrunk as Student's t is to a normal deviate.
    The flag says whether all the samples wander, and so have no levels to compare.
    """
    a, b = (values[0] for values in trimmed(x, y))
    independent = conditional_evidence(x, y)
    members = [samples == k for k in np.unique(samples)]
    parts = [a[:, own] - a[:, own].mean(axis=1, keepdims=True, dtype=float) for own in members]
    if all(wanders(persistence(part[0]), part.shape[1]) for part in parts):
        return Evidence(np.zeros(1), independent.score), True
    if not (runs := {k: _long_run(part) for k, part in enumerate(parts) if part.shape[1] > 2}):
        return independent, False
    spectra, variances = np.swapaxes([*runs.values()], 0, 1)
    sizes = np.array([[parts[k].shape[1]] for k in runs])
    pooled = (sizes * spectra).sum(axis=0) / sizes.sum()
    # Satterthwaite's degrees of freedom: the fewer of the pooled spectra's, and of Welch's sum, in
    # which a short sample counts most.
    degrees = min(
        2 * np.square(shares.sum(axis=0)).sum() / np.sum(shares**2 * variances + 1e-300)
        for shares in (spectra * sizes, spectra / sizes)
    )
    within = sum(products(part, part) for part in parts) + 1e-30 * np.eye(len(a))
    correlation = within / np.sqrt(np.outer(within.diagonal(), within.diagonal()))
    covariance = np.zeros((len(a) * len(b),) * 2)
    for k, own in enumerate(members):
        # A short sample may have missed the rare spells that the others show.
        sizes = np.sqrt(np.maximum(pooled, runs[k][0]) if k in runs else pooled)
        covariance += np.kron(correlation * np.outer(sizes, sizes), products(b[:, own], b[:, own]))
    if (trace := np.trace(covariance)) < 1e-20:
        return independent, False
    squared_sum = np.square(products(a, b)).sum() * np.sqrt(x.left * y.left)
    unit = np.square(covariance).sum() / trace
    degrees += trace / unit - 1
    shrunk = unit * max(degrees - 0.5, degrees / 2) * np.log1p(squared_sum / (unit * degrees))
    logs = np.maximum(independent.log_p, model_log_p(shrunk, covariance[None]))
    return Evidence(logs, independent.score), False

"""Features in time order: their persistence, and the cycles and trends that they repeat exactly.

Two series with one season agree whether or not they are related, and more rows do not average that
out. So each is cleared of the calendar's seasons that it shows, and of the sharp lines in its own
spectrum. A calendar variable, such as the weekday, has nothing but such cycles, and keeps them.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.options import Array, Doubles
from .linear import Groups
from .maps import Features
from .seasons import Seasons

MOST_LINES = 60
#: A line stands out from the median of so many frequencies around it.
NEIGHBOURS = 24
#: n (1 - autocorrelation) is below this for 97% of random walks.
WANDERING = 18
#: A series is a trend if a cubic in time explains this share of its level.
TREND = 0.9
#: A calendar variable repeats this share of its values after one period. Leap years take the rest.
REPEATED = 0.9


class Clock(NamedTuple):
    #: Each row's time, in whole steps from the first.
    ticks: Array
    #: How many rows back the previous step usually is: 1, or the width of a panel.
    lag: int = 1
    #: Where the times are dates.
    seasons: tuple[Seasons, ...] = ()


class Series(NamedTuple):
    """For each variable."""

    features: Features
    #: Whether it is like a random walk or a trend.
    wanders: Array
    #: Whether it wanders so steadily that its ranks say little but the time.
    is_trend: Array
    is_calendar: Array
    #: The features' values with their cycles.
    whole: Array

    def take(self, variables: Array | slice) -> "Series":
        values, left, *_ = self.features
        features = self.features._replace(values=values[variables], left=left[variables])
        return Series(features, *(each[variables] for each in self[1:]))


def persistence(rows: Array, lag: int = 1) -> Doubles:
    """Of centred rows."""
    late, early = rows[..., lag:], rows[..., :-lag]
    squares = np.einsum("...j,...j", late, late) + np.einsum("...j,...j", early, early)
    return np.asarray(2 * np.einsum("...j,...j", late, early) / (squares + 1e-30), np.float64)


def wanders(rho: Doubles, steps: float) -> Array:
    return np.asarray((rho > 0.9) & (steps * (1 - rho) < WANDERING))


def filtered(values: Array, rho: Doubles, lag: int) -> Array:
    """Less `rho` times the previous step, centred, and at their old sizes.

    The first axis holds versions of the same features, which are all scaled as the last is.
    """
    rho = rho[:, None, None].astype(np.float32).clip(-1, 1)
    later = values[..., lag:] - rho * values[..., :-lag]
    out = np.concatenate([values[..., :lag] * np.sqrt(1 - rho**2), later], axis=-1)
    out -= out.mean(axis=-1, keepdims=True)
    before, after = (np.einsum("vij,vij->vi", v[-1], v[-1])[..., None] for v in (values, out))
    return np.asarray(out * np.sqrt(before / (after + 1e-6 * before + 1e-30)))


def _split(values: Array, groups: Groups) -> tuple[Array, Array, Array]:
    """The groups' means, Helmert's contrasts within them, and each contrast's place in its group.

    Every row but a group's first is contrasted with those before it, and the rows keep their order.
    The means are weighted by their precision, and keep their share of the sum of squares.
    """
    rows, firsts = values.take(groups.order, axis=-1), groups.starts.repeat(groups.sizes)
    places, before = np.arange(len(firsts)) - firsts, rows.cumsum(axis=-1, dtype=np.float64) - rows
    later = np.flatnonzero(places)
    later = later[np.argsort(groups.order[later], kind="stable")]
    firsts, places = firsts[later], places[later]
    contrasts = before[..., later] - before[..., firsts] - places * rows[..., later]
    contrasts /= np.sqrt(places * (places + 1.0))
    means = groups.means(values)
    total = np.square(means) @ groups.sizes[:, None]
    noise = np.square(contrasts).sum(axis=-1, keepdims=True) / max(len(later), 1)
    effect = (total - len(groups) * noise).clip(0) / len(groups.codes)
    weights = 1 / (effect + noise / groups.sizes + 1e-30)
    means -= np.average(means, -1, weights, keepdims=True)
    means *= np.sqrt(weights)
    means *= np.sqrt(total / (np.square(means).sum(axis=-1, keepdims=True) + 1e-30))
    return means.astype(np.float32, "C"), contrasts.astype(np.float32, "C"), places


def by_time(values: Array, clock: Clock) -> list[tuple[Array, int]]:
    """Uncorrelated series that hold all that the rows do, each with the lag of its previous step.

    Rows at one time may share an effect of that time, and rows at one place within their times that
    of a panel's unit. So there are the times' means, the places' means, and the rest. The axes are
    those of `filtered`.
    """
    if np.diff(clock.ticks).all():
        return [(values, 1)]
    times, within, places = _split(values, Groups(len(clock.ticks), clock.ticks[None]))
    units, rest, _ = _split(within, Groups(len(places), places[None]))
    if 0 < (share := units.shape[-1] / max(rest.shape[-1], 1)) < 1:
        # A few units' levels would drown the rest, so their products may vary no more than its do.
        own, other = (np.square(part[-1]).sum(axis=(1, 2)) + 1e-30 for part in (units, rest))
        units *= np.sqrt((np.sqrt(share) * other / own).clip(1e-4, 1))[:, None, None]
    parts = (times, 1), (units, 1), (rest, max(1, clock.lag - 1))
    return [(part, lag) for part, lag in parts if part.shape[-1] > lag]


def _on_grid(values: Array, ticks: Array) -> Array:
    """The sum of the rows at each step."""
    if (np.diff(ticks) == 1).all():
        return values
    starts = np.flatnonzero(np.diff(ticks, prepend=-1))
    grid = np.zeros((*values.shape[:-1], ticks[-1] + 1))
    grid[..., ticks[starts]] = np.add.reduceat(values, starts, -1)
    return grid


def _is_calendar(features: Array, ticks: Array) -> bool:
    """Whether one variable comes back to the very same values after some period."""
    steps, firsts = np.unique(ticks, return_index=True)
    values, span = features[:4, firsts], int(steps[-1]) + 1
    # Equal values may have been rounded differently.
    slack = 1e-5 * np.abs(values).max()
    if span < 8 or np.mean(np.diff(np.sort(values[0])) > slack) > 0.5:
        return False
    grid = _on_grid(np.vstack([values, np.ones(len(steps))]), steps)
    sums = np.fft.irfft(np.abs(np.fft.rfft(grid, 2 * span)) ** 2)[:, : span - span // 8]
    likeness = sums[:-1].sum(axis=0) / sums[-1].clip(len(steps) / 8)
    # Until it first falls below 0, likeness is only persistence.
    period = np.argmax(likeness * (np.minimum.accumulate(likeness) < 0))
    if not period or likeness[period] <= REPEATED * likeness[0]:
        return False
    _, early, late = np.intersect1d(steps + period, steps, True, True)
    return bool(np.mean(np.abs(values[:, early] - values[:, late]).max(axis=0) <= slack) > REPEATED)


def calendars(values: Array, clock: Clock) -> Array:
    """Which variables are like the weekday, by their centred features."""
    found = np.array([_is_calendar(own, clock.ticks) for own in values])
    for seasons in clock.seasons:
        found |= seasons.determine(values)
    return found


def _lines(values: Array, clock: Clock) -> Doubles:
    """The frequency of each variable's strongest line, in radians a step, or NaN."""
    values = values[:, :4]
    white = filtered(values[None], persistence(values[:, 0], clock.lag), clock.lag)[0]
    white, span = _on_grid(white, clock.ticks), int(clock.ticks[-1]) + 1
    size = 2 ** (3 * span // 2).bit_length()
    sizes = np.abs(np.fft.rfft(white, size))
    width = min(size // 2, 2 ** (NEIGHBOURS * size // span).bit_length())
    bands = sizes[..., 1:].reshape(*sizes.shape[:2], -1, width)
    floor = 1e-3 * sizes.max(axis=(1, 2))[:, None, None, None] + 1e-20
    ratios = bands / (np.sort(bands)[..., width // 2, None] + floor)
    # The median of an exponential law is log 2 times its mean.
    stands_out = np.log(2) * ratios**2 > np.log(span) + 8
    peaks = np.where(stands_out, bands, 0).max(axis=1).reshape(len(values), -1)
    return np.where(peaks.any(axis=1), 2 * np.pi * (peaks.argmax(axis=1) + 1) / size, np.nan)


def _line(rows: Array, ticks: Array, frequency: float) -> Doubles:
    """Waves that span a line and its first overtones, which may each be too weak to find.

    Amplitudes that change with time allow for an error in the frequency.
    """
    nearby = frequency + np.linspace(-2, 2, 9) / ticks[-1]
    sizes = [np.abs(rows[:4] @ np.exp(1j * each * ticks)).max() for each in nearby]
    angles, time = nearby[np.argmax(sizes)] * ticks, 2 * ticks / ticks[-1] - 1
    shapes = [(1, 0), (1, 1), (1, 2)]
    shapes += [(k, power) for k in range(2, 2 + min(4, len(ticks) // 50)) for power in (0, 1)]
    waves = (wave(k * angles) * time**power for k, power in shapes for wave in (np.cos, np.sin))
    return np.array([np.ones(len(time)), *waves])


def _follows_time(levels: Array, ticks: Array) -> Array:
    cubic = np.linalg.qr(np.vander(2 * ticks / max(ticks[-1], 1) - 1, 4))[0]
    return np.asarray(np.square(levels @ cubic).sum(axis=1) > TREND * np.square(levels).sum(axis=1))


def _clear_lines(values: Array, left: Doubles, active: Array, clock: Clock) -> Array:
    """Of the `active` variables, in place. Says which had much of their level in a slow line."""
    count, before = len(clock.ticks), np.square(values[:, 0]).sum(axis=1)
    drifts = np.zeros(len(values), bool)
    for _ in range(min(MOST_LINES, count // clock.lag // 25) if len(active) else 0):
        frequencies = _lines(values[active], clock)
        active, frequencies = active[frequencies > 0], frequencies[frequencies > 0]
        if not len(active):
            break
        for k, frequency in zip(active, frequencies, strict=True):
            old = values[k, 0] @ values[k, 0]
            line = _line(values[k], clock.ticks, frequency)
            slopes, _, rank, _ = np.linalg.lstsq(line @ line.T, line @ values[k].T, rcond=1e-10)
            values[k] -= slopes.T @ line
            left[k] -= rank / count
            is_slow = frequency * clock.ticks[-1] < 3 * np.pi
            drifts[k] |= is_slow and old - values[k, 0] @ values[k, 0] > 0.4 * before[k]
    return drifts


def _cleared(
    features: Features, allowed: Array, clock: Clock, seasons: tuple[Seasons, ...]
) -> tuple[Array, Doubles, Array, Doubles]:
    """Their values, the share left, which have a slow line, and their innovations' variance."""
    values, left = features.values.copy(), features.left.copy()
    for each in seasons:
        if (shown := each.show_in(values) & allowed).any():
            values[shown], spent = each.cleared(values[shown])
            left[shown] -= spent / len(clock.ticks)
    active = np.flatnonzero(allowed & (left < features.left) if seasons else allowed)
    drifts = _clear_lines(values, left, active, clock)
    squares = np.square(values).sum(axis=2) * (1 - persistence(values, clock.lag) ** 2)
    return values, left, drifts, squares.sum(axis=1) / left.clip(1e-9)


def as_series(features: Features, clock: Clock) -> Series:
    is_calendar = features.is_calendar
    is_calendar = calendars(features.values, clock) if is_calendar is None else is_calendar
    values, left, drifts, noise = _cleared(features, ~is_calendar, clock, ())
    if clock.seasons:
        # Seasons would cut a smooth cycle of some other length into steps, which lines then miss.
        *seasonal, own = _cleared(features, ~is_calendar, clock, clock.seasons)
        is_closer = (own < noise) & (seasonal[1] < features.left)
        values[is_closer], left[is_closer], drifts[is_closer] = (v[is_closer] for v in seasonal)
    before, after = (np.square(v).sum(axis=(1, 2)) for v in (features.values, values))
    values[after < 1e-6 * before] = 0
    drifts |= wanders(persistence(features.values[:, 0], clock.lag), len(clock.ticks) / clock.lag)
    is_trend = drifts & _follows_time(features.values[:, 0], clock.ticks)
    whole = values if np.array_equal(left, features.left) else features.values
    features = features._replace(values=values, left=left)
    return Series(features, drifts & ~is_calendar, is_trend, is_calendar, whole)

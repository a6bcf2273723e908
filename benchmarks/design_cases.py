"""Simulated studies with confounders, clusters and time, for the calibration and the tests.

A confounded case turns noises a and b into (x, y, Z). They are independent under the null
hypothesis, and an effect ties b to a.
"""

import numpy as np
import pandas as pd
from scipy import signal, special, stats


def _normal(rng, n, width=1):
    return rng.normal(size=(n, width))


def _additive(mean, noise=1.0, width=1, draw=_normal, other=None):
    def case(rng, a, b):
        z = draw(rng, len(a), width)
        return mean(z) + noise * a, (other or mean)(z) + noise * b, z

    return case


def _spread(rng, a, b):
    z = _normal(rng, len(a))
    return np.exp(z[:, 0] / 2) * a, np.exp(z[:, 0] / 2) * b, z


def _heavy_noise(rng, a, b):
    z = _normal(rng, len(a))
    return *(z[:, 0] + np.tan(np.pi * (special.ndtr(e) - 0.5)) for e in (a, b)), z


def _poisson(shares, mean):
    """Its quantiles, far faster than SciPy's."""
    counts, mass = np.zeros(len(mean)), np.exp(-mean)
    left, rows, k = shares - mass, np.arange(len(mean)), 0
    while (more := left > 1e-12).any():
        rows, k = rows[more], k + 1
        mass = mass[more] * mean[rows] / k
        left, counts[rows] = left[more] - mass, k
    return counts


def _counts(rng, a, b):
    z = _normal(rng, len(a), 3)
    mean = np.exp(z.sum(axis=1) / 2)
    return *(_poisson(special.ndtr(e), mean) for e in (a, b)), z


def _binary(offset, width):
    def case(rng, a, b):
        z = _normal(rng, len(a), width)
        risk = z.sum(axis=1) / np.sqrt(width) + offset
        return risk + a > 0, risk + b > 0, z

    return case


def _labels(rng, a, b):
    z, site = rng.normal(size=len(a)), rng.integers(3, size=len(a))
    mean = (site - 1) * z + site
    names = np.array(["low", "middle", "high"])
    frame = pd.DataFrame({"z": z, "site": pd.Categorical(site)})
    return names[np.digitize(mean + a, [0, 1.5])], mean + b, frame


def _counts_at_sites(rng, a, b):
    z, site = rng.normal(size=len(a)), rng.integers(sites := len(a) // 10, size=len(a))
    mean = np.exp(rng.normal(size=sites)[site] + 0.7 * z)
    frame = pd.DataFrame({"z": z, "site": pd.Categorical(site)})
    return *(_poisson(special.ndtr(e), mean) for e in (a, b)), frame


def _slopes_at_sites(rng, a, b):
    z, site = _normal(rng, len(a), 4), rng.integers(sites := min(45, len(a) // 40), size=len(a))
    mean = np.sum(rng.normal(0.5, 0.25, (sites, 4))[site] * z, axis=1)
    return mean + a, mean + b, pd.DataFrame(z, columns=[*"pqrs"]).assign(site=pd.Categorical(site))


def _columns(rng, a, b):
    z, rest = _normal(rng, len(a), 2), _normal(rng, len(a), 3)
    x = np.column_stack([z + rest[:, :2], np.sin(2 * z[:, 0]) + a])
    return x, np.column_stack([z[:, 0] ** 2 + b, z[:, 1] + rest[:, 2]]), z


def _first(z):
    return z[:, 0]


CONFOUNDED = {
    "z + noise": _additive(_first),
    "sin 3z + noise/2": _additive(lambda z: np.sin(3 * z[:, 0]), 0.5),
    "exp(z/2) · noise": _spread,
    "z and z³, + noise/10": _additive(_first, 0.1, other=lambda z: z[:, 0] ** 3),
    "sin 2z + noise/100": _additive(lambda z: np.sin(2 * z[:, 0]), 0.01),
    "Σ tanh z + noise, five z": _additive(lambda z: np.tanh(z).sum(axis=1), width=5),
    "z₁z₂ + z₃ + noise": _additive(lambda z: z[:, 0] * z[:, 1] + z[:, 2], width=3),
    "sin z₁ cos z₂ + noise/4": _additive(lambda z: np.sin(z[:, 0]) * np.cos(z[:, 1]), 0.25, 2),
    "tanh Σ z + noise/2, twenty z": _additive(lambda z: np.tanh(z.sum(axis=1) / 4), 0.5, 20),
    "z + Cauchy noise": _heavy_noise,
    "t₂ z + noise": _additive(_first, draw=lambda rng, n, width: rng.standard_t(2, (n, width))),
    "counts, three z": _counts,
    "binary, five z": _binary(0, 5),
    "rare binary": _binary(-2.3, 1),
    "labels in x and Z": _labels,
    "3 and 2 columns": _columns,
    "sin Σ z + Σ z/3 + noise/2, four z": _additive(lambda z: np.sin(s := z.sum(1)) + s / 3, 0.5, 4),
    "counts at sites of ten rows": _counts_at_sites,
    "slopes that differ by site, four z": _slopes_at_sites,
}

#: Each takes a, independent noise, the first confounder and a strength.
EFFECTS = {
    "slope": lambda a, e, z, s: e + s * a,
    "negative slope": lambda a, e, z, s: e - s * a,
    "square": lambda a, e, z, s: e + s * (a**2 - 1),
    "spread": lambda a, e, z, s: e * np.exp(s * a),
    "wave": lambda a, e, z, s: e + 2 * s * np.sin(3 * a),
    "slope that follows z": lambda a, e, z, s: e + 1.5 * s * a * np.sign(z),
}


def confounded(name, n, seed, effect=None, *, strength=3, redraw=0):
    """`redraw` picks other noises for the same confounders."""
    seed = [seed, n, list(CONFOUNDED).index(name)]
    a, b = np.random.default_rng([*seed, 0, redraw]).normal(size=(2, n))
    case = CONFOUNDED[name]
    if effect:
        z = np.asarray(case(np.random.default_rng([*seed, 1]), a, b)[2], float)[:, 0]
        b = EFFECTS[effect](a, b, z, strength / np.sqrt(n))
    return case(np.random.default_rng([*seed, 1]), a, b)


def autoregressive(rng, n, phi, innovations=None):
    noise = rng.normal(size=n) if innovations is None else innovations.copy()
    noise[0] /= np.sqrt(1 - phi**2) or 1
    return signal.lfilter([np.sqrt(1 - phi**2) or 1], [1, -phi], noise)


def _season(n, period):
    return 2 * np.sin(2 * np.pi * np.arange(n) / period)


#: Each gives one series. Two calls give independent ones.
SERIES = {
    "white": lambda rng, n: rng.normal(size=n),
    "φ = 0.5": lambda rng, n: autoregressive(rng, n, 0.5),
    "φ = 0.9": lambda rng, n: autoregressive(rng, n, 0.9),
    "φ = 0.95": lambda rng, n: autoregressive(rng, n, 0.95),
    "φ = -0.8": lambda rng, n: autoregressive(rng, n, -0.8),
    "φ = 0.95, plus noise": lambda rng, n: autoregressive(rng, n, 0.95) + rng.normal(size=n),
    "φ = 0.95, under noise": lambda rng, n: autoregressive(rng, n, 0.95) + 2 * rng.normal(size=n),
    "a cycle that drifts": lambda rng, n: signal.lfilter(
        [1], [1, -1.6, 0.9], rng.normal(size=n + 99)
    )[99:],
    "φ = 0.9, t₂ steps": lambda rng, n: autoregressive(rng, n, 0.9, rng.standard_t(2, n)),
    "moving average of 12": lambda rng, n: np.convolve(rng.normal(size=n + 11), [1] * 12, "valid"),
    "changing volatility": lambda rng, n: np.exp(autoregressive(rng, n, 0.95)) * rng.normal(size=n),
    "rare spells": lambda rng, n: autoregressive(rng, n, 0.9) > 1.3,
    "season of 12": lambda rng, n: _season(n, 12) + autoregressive(rng, n, 0.5),
    "season of 52.2": lambda rng, n: _season(n, 52.2) + rng.normal(size=n),
    "three columns": lambda rng, n: np.column_stack([autoregressive(rng, n, 0.9) for _ in "abc"]),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "random walk with drift": lambda rng, n: rng.normal(0.3, size=n).cumsum(),
    "trend plus noise": lambda rng, n: np.linspace(0, 4, n) + rng.normal(size=n),
}


def _days(sizes, phi=0, unit_sd=0):
    """100 days with an effect each. Each place within a day may be a unit with an effect too."""

    def draw(rng):
        counts = np.broadcast_to(sizes(rng), 100).astype(int)
        day, place = np.arange(100).repeat(counts), np.concatenate([*map(np.arange, counts)])
        pair = [
            autoregressive(rng, 100, phi)[day] + unit_sd * rng.normal(size=counts.max())[place]
            for _ in "xy"
        ]
        return pd.date_range("2020", periods=100)[day], pair

    return draw


def _shared(times, season):
    return lambda _: (times, [np.asarray(season(times))] * 2)


def _irregular(rng):
    days = np.sort(rng.uniform(0, 30, 600))
    return pd.Timestamp("2020") + pd.to_timedelta(days, "D"), [np.sin(2 * np.pi * days)] * 2


_YEARS = pd.date_range("2020", periods=1461)
#: Each gives times, and what two independent series hold there besides their noise.
DATED = {
    "15 rows a day": _days(lambda _: 15),
    "1 to 29 rows a day": _days(lambda rng: rng.integers(1, 30, 100)),
    "log-normal rows a day": _days(lambda rng: np.ceil(rng.lognormal(2, 1, 100))),
    "2 rows a day, 40 at weekends, φ = 0.9": _days(
        lambda _: 2 + 38 * (np.arange(100) % 7 > 4), 0.9
    ),
    "a panel of 5 units with effects": _days(lambda _: 5, unit_sd=2),
    "4 years, 2 SD more on the 1st of each month": _shared(_YEARS, lambda t: 2 * (t.day == 1)),
    "4 years, 2 SD more in December": _shared(_YEARS, lambda t: 2 * (t.month == 12)),
    "a daily sine at 600 irregular times": _irregular,
    "an annual sine over 36 months": _shared(
        pd.period_range("2020", periods=36, freq="M"), lambda t: _season(len(t), 12)
    ),
}


def dated_pair(name, rng, slope=0):
    times, parts = DATED[name](rng)
    a, b = rng.normal(size=(2, len(times)))
    return pd.Series(parts[0] + a, times), pd.Series(parts[1] + b + slope * a, times)


def cells(rng, sizes, donor_sd, width=1):
    """Values for each cell, and its donor."""
    donor = np.repeat(np.arange(len(sizes)), sizes)
    effects = donor_sd * rng.normal(size=(len(sizes), width))
    return effects[donor] + rng.normal(size=(len(donor), width)), donor


def nonlinear_graph(rng, n, width=10, edges=12):
    """Data from a random acyclic graph with additive noise, and its matrix of edges."""
    links = [np.tanh, np.square, lambda v: np.sin(2 * v), np.abs, lambda v: v]
    graph = np.zeros((width, width), bool)
    graph[tuple(rng.permutation(np.transpose(np.triu_indices(width, 1)))[:edges].T)] = True
    parents = [(i, j, rng.choice(links), rng.choice([-1, 1])) for j, i in np.argwhere(graph.T)]
    data = rng.normal(size=(width, n))
    for i, j, link, sign in parents:
        data[j] += sign * stats.zscore(link(stats.zscore(data[i])))
    return data.T, graph

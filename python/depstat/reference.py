"""The statistics in plain NumPy, straight from their definitions.

This module is for checking and for reading. It stores n-by-n matrices, validates nothing, and
shares no arithmetic with the C++ core. It works in extended precision where NumPy has it.

A metric or kernel here is a function of the data that returns its n-by-n matrix.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Matrix: TypeAlias = NDArray[Any]
Geometry: TypeAlias = Callable[[ArrayLike], Matrix]
Geometries: TypeAlias = Geometry | Sequence[Geometry]


def _table(x: ArrayLike, dtype: Any = np.longdouble) -> Matrix:
    array: Matrix = np.asarray(x, dtype)
    return array.reshape(len(array), -1)


def _differences(x: ArrayLike) -> list[Matrix]:
    return [abs(column[:, None] - column) for column in _table(x).T]


def euclidean(x: ArrayLike, exponent: float = 1.0) -> Matrix:
    squares = np.sum([difference**2 for difference in _differences(x)], axis=0)
    return np.asarray(np.sqrt(squares) if exponent == 1 else squares ** (exponent / 2))


def manhattan(x: ArrayLike) -> Matrix:
    return np.asarray(sum(_differences(x)))


def discrete(x: ArrayLike) -> Matrix:
    rows = _table(x, None)
    return np.asarray((rows[:, None] != rows).any(axis=2), np.longdouble)


def genotype(x: ArrayLike, b: float = 3.0) -> Matrix:
    return np.where(manhattan(x) == 2, b, manhattan(x))


def _ratio(numerator: Matrix, denominator: Matrix) -> Matrix:
    """With 0 / 0 = 0."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, 1))


def cosine(x: ArrayLike) -> Matrix:
    lengths = np.sqrt(linear(x).diagonal())
    both_zero = np.outer(lengths == 0, lengths == 0)
    return np.asarray(1 - _ratio(linear(x), np.outer(lengths, lengths)) - both_zero)


def braycurtis(x: ArrayLike) -> Matrix:
    totals = _table(x).sum(axis=1)
    return _ratio(manhattan(x), totals[:, None] + totals)


def jaccard(x: ArrayLike) -> Matrix:
    present = _table(x) > 0
    return _ratio(manhattan(present), (present[:, None] | present).sum(axis=2))


def gower(x: ArrayLike, exponent: float = 1.0) -> Matrix:
    """Columns of strings are labels."""
    terms = [
        discrete(column) if isinstance(column[0], str) else manhattan(column)
        for column in _table(x, object).T
    ]
    return np.asarray(np.mean([_ratio(term, term.max()) for term in terms], axis=0) ** exponent)


def median_distance(x: ArrayLike, metric: Geometry = euclidean) -> float:
    """The default bandwidth."""
    rows = _table(x)
    if len(rows) > 1024:
        spaced = np.linspace(0, len(rows) - 1, 1024).round().astype(int)
        rows = rows[np.lexsort(rows.T[::-1])[spaced]]
    distances = metric(rows)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def gaussian(x: ArrayLike, bandwidth: float | None = None) -> Matrix:
    return np.asarray(np.exp(-((euclidean(x) / (bandwidth or median_distance(x))) ** 2) / 2))


def laplace(x: ArrayLike, bandwidth: float | None = None) -> Matrix:
    return np.asarray(np.exp(-manhattan(x) / (bandwidth or median_distance(x, manhattan))))


def linear(x: ArrayLike) -> Matrix:
    return _table(x) @ _table(x).T


def polynomial(
    x: ArrayLike, degree: int = 3, gamma: float | None = None, coef0: float = 1.0
) -> Matrix:
    return np.asarray(((gamma or 1 / _table(x).shape[1]) * linear(x) + coef0) ** degree)


def delta(x: ArrayLike) -> Matrix:
    return 1 - discrete(x)


def _shares(weights: ArrayLike | None, n: int) -> Matrix:
    values = np.asarray(np.ones(n) if weights is None else weights, np.longdouble)
    return np.asarray(values / values.sum())


def double_center(matrix: ArrayLike, weights: ArrayLike | None = None) -> Matrix:
    a = _table(matrix)
    p = _shares(weights, len(a))
    return np.asarray(a - (a @ p)[:, None] - p @ a + p @ a @ p)


def u_center(matrix: ArrayLike) -> Matrix:
    n = len(_table(matrix))
    off_diagonal = 1 - np.eye(n)
    a = _table(matrix) * off_diagonal
    centred = a - (a.sum(axis=1)[:, None] + a.sum(axis=0)) / (n - 2) + a.sum() / (n - 1) / (n - 2)
    return np.asarray(centred * off_diagonal)


def _matrices(geometry: Geometries, *variables: ArrayLike) -> list[Matrix]:
    each = [geometry] * len(variables) if callable(geometry) else geometry
    return [function(x) for function, x in zip(each, variables, strict=True)]


def _product(a: Matrix, b: Matrix, unbiased: bool, weights: ArrayLike | None = None) -> Any:
    n = len(a)
    if unbiased:
        return (u_center(a) * u_center(b)).sum() / (n * (n - 3))
    p = _shares(weights, n)
    return p @ (double_center(a, weights) * double_center(b, weights)) @ p


def _cosine(a: Matrix, b: Matrix, unbiased: bool, weights: ArrayLike | None = None) -> float:
    aa, bb = (_product(m, m, unbiased, weights) for m in (a, b))
    if unbiased:
        a, b = (m * (1 - np.eye(len(m))) for m in (a, b))
    # A matrix that centres to 0 leaves only rounding.
    rounding = (16 * np.finfo(np.longdouble).eps) ** 2
    if aa <= rounding * (a * a).mean() or bb <= rounding * (b * b).mean():
        return 0.0
    return float(_product(a, b, unbiased, weights) / np.sqrt(aa) / np.sqrt(bb))


def dcov2(
    x: ArrayLike,
    y: ArrayLike,
    *,
    unbiased: bool = False,
    metric: Geometries = euclidean,
    weights: ArrayLike | None = None,
) -> float:
    a, b = _matrices(metric, x, y)
    return float(_product(a, b, unbiased, weights))


def align_strata(x: ArrayLike, strata: ArrayLike) -> Matrix:
    """The rows with their strata's spreads limited, and their means at an F ratio of at most 1."""
    rows, (_, codes, sizes) = _table(x), np.unique(strata, False, True, True)
    means = np.array([rows[codes == s].mean(axis=0) for s in range(len(sizes))])[codes]
    offsets, deviations = means - rows.mean(axis=0), rows - means
    squares = (deviations**2).sum(axis=1).astype(float)
    spreads = np.sqrt(np.bincount(codes, squares) / (sizes - 1))[codes]
    if (large := (sizes[codes] >= 16) & (spreads > 0)).any():
        own = spreads[large]
        typical = np.quantile(own, 0.5, method="lower")
        deviations[large] *= (own.clip(typical / 2, 2 * typical) / own)[:, None]
    between = (offsets**2).sum() / (len(sizes) - 1)
    within = (deviations**2).sum() / (len(rows) - len(sizes))
    return np.asarray(means - offsets * max(0, 1 - np.sqrt(within / between)) + deviations)


def stratified_dcov2(
    x: ArrayLike, y: ArrayLike, strata: ArrayLike, *, metric: Geometries = euclidean
) -> float:
    """The statistic of `dcov_test` and `hsic_test` for aligned rows, two or more in a stratum."""
    a, b = _matrices(metric, x, y)
    members = [np.flatnonzero(np.equal(strata, s)) for s in np.unique(strata)]
    free = np.array([len(rows) - 1 for rows in members])
    between = 1 / (2 + free.sum() / np.sqrt((free**2).sum()))
    total = weight = 0.0
    for s in members:
        for t in members:
            first, second = a[np.ix_(s, t)], b[np.ix_(s, t)]
            if s is not t:
                first = first - first.mean(axis=0)
                total += between * ((first - first.mean(axis=1)[:, None]) * second).sum()
                weight += between * (len(s) - 1) * (len(t) - 1)
            elif len(s) >= 4:
                total += (u_center(first) * u_center(second)).sum()
                weight += len(s) * (len(s) - 3)
    return float(total / weight)


def dcor2(
    x: ArrayLike,
    y: ArrayLike,
    *,
    unbiased: bool = False,
    metric: Geometries = euclidean,
    weights: ArrayLike | None = None,
) -> float:
    a, b = _matrices(metric, x, y)
    return _cosine(a, b, unbiased, weights)


def dcov(
    x: ArrayLike, y: ArrayLike, *, metric: Geometries = euclidean, weights: ArrayLike | None = None
) -> float:
    return math.sqrt(max(dcov2(x, y, metric=metric, weights=weights), 0))


def dcor(
    x: ArrayLike, y: ArrayLike, *, metric: Geometries = euclidean, weights: ArrayLike | None = None
) -> float:
    return math.sqrt(max(dcor2(x, y, metric=metric, weights=weights), 0))


def hsic(
    x: ArrayLike,
    y: ArrayLike,
    *,
    unbiased: bool = False,
    kernel: Geometries = gaussian,
    weights: ArrayLike | None = None,
) -> float:
    return dcov2(x, y, unbiased=unbiased, metric=kernel, weights=weights)


def cka(
    x: ArrayLike,
    y: ArrayLike,
    *,
    unbiased: bool = False,
    kernel: Geometries = gaussian,
    weights: ArrayLike | None = None,
) -> float:
    return dcor2(x, y, unbiased=unbiased, metric=kernel, weights=weights)


def _residuals(x: ArrayLike, y: ArrayLike, z: ArrayLike, metric: Geometries) -> list[Matrix]:
    def unless_rounding(matrix: Matrix, source: Matrix) -> Matrix:
        rounding = 64 * np.finfo(np.longdouble).eps * abs(source * (1 - np.eye(len(source)))).max()
        return matrix if abs(matrix).max() > rounding else 0 * matrix

    *both, third = _matrices(metric, x, y, z)
    c = unless_rounding(u_center(third), third)
    direction = c / np.sqrt((c * c).sum()) if (c * c).any() else 0 * c
    return [
        unless_rounding(u_center(a) - (u_center(a) * direction).sum() * direction, a) for a in both
    ]


def partial_dcov(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, *, metric: Geometries = euclidean
) -> float:
    a, b = _residuals(x, y, z, metric)
    return float(_product(a, b, unbiased=True))


def partial_dcor(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, *, metric: Geometries = euclidean
) -> float:
    a, b = _residuals(x, y, z, metric)
    return _cosine(a, b, unbiased=True)


def joint_hsic(
    *variables: ArrayLike, kernel: Geometries = gaussian, weights: ArrayLike | None = None
) -> float:
    grams = _matrices(kernel, *variables)
    p = _shares(weights, len(grams[0]))
    joint = p @ np.prod(grams, axis=0) @ p
    mixed = p @ np.prod([k @ p for k in grams], axis=0)
    return float(joint - 2 * mixed + np.prod([p @ k @ p for k in grams]))


def energy_distance(
    a: ArrayLike,
    b: ArrayLike,
    *,
    unbiased: bool = False,
    metric: Geometry = euclidean,
    weights: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
) -> float:
    first, second = _table(a, None), _table(b, None)
    n = len(first)
    d = metric(np.concatenate([first, second]))
    p, q = _shares(weights[0], n), _shares(weights[1], len(second))

    def within(block: Matrix, shares: Matrix) -> Any:
        return (
            block[~np.eye(len(block), dtype=bool)].mean() if unbiased else shares @ block @ shares
        )

    return float(2 * p @ d[:n, n:] @ q - within(d[:n, :n], p) - within(d[n:, n:], q))


def mmd2(
    a: ArrayLike,
    b: ArrayLike,
    *,
    unbiased: bool = False,
    kernel: Geometry = gaussian,
    weights: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
) -> float:
    return -energy_distance(a, b, unbiased=unbiased, metric=kernel, weights=weights)


def witness(a: ArrayLike, b: ArrayLike, *, kernel: Geometry = gaussian) -> tuple[Any, Any]:
    first, second = _table(a, None), _table(b, None)
    n = len(first)
    k = kernel(np.concatenate([first, second]))
    scores = k[:, :n].mean(axis=1) - k[:, n:].mean(axis=1)
    return scores[:n], -scores[n:]


def _frequencies(*variables: ArrayLike) -> dict[tuple[Any, ...], float]:
    rows = list(zip(*(map(tuple, _table(x, None).tolist()) for x in variables), strict=True))
    return {row: count / len(rows) for row, count in Counter(rows).items()}


def _plug_in_entropy(*variables: ArrayLike) -> float:
    return -sum(p * math.log(p) for p in _frequencies(*variables).values())


def _digamma(counts: Any) -> Any:
    harmonic = np.cumsum(1 / np.arange(1, np.max(counts) + 1))
    return np.concatenate([[0], harmonic])[counts - 1] - np.euler_gamma


def _max_norm(x: ArrayLike) -> Matrix:
    return np.asarray(np.max(_differences(x), axis=0))


def _apart(labels: ArrayLike) -> Matrix:
    return np.where(discrete(labels) > 0, np.inf, 0)


def _normal_scores(x: ArrayLike, rng: "np.random.Generator") -> Matrix:
    """Of each column's mid-ranks, with a vanishing jitter where it has ties."""
    from statistics import NormalDist

    columns = []
    for column in _table(x).T:
        n = len(column)
        _, run, counts = np.unique(column, return_inverse=True, return_counts=True)
        centred = (2 * counts.cumsum() - counts - n) / (2 * n + 2)
        # Exactly odd, so that equal distances stay equal.
        scores = np.sign(centred) * [NormalDist().inv_cdf(0.5 + abs(q)) for q in centred]
        width = 1 / n / 256 if len(counts) < n else 0
        columns.append(scores[run] + width * rng.uniform(-0.5, 0.5, n))
    return np.column_stack(columns)


def _local_scales(x: Matrix) -> Matrix:
    """The width of the eight densest sixteenths of each column."""
    ordered = np.sort(x, axis=0)
    cuts = np.arange(min(len(x), 9)) * max((len(x) - 1) // 16, 1)
    widths = np.vstack([abs(np.diff(ends[cuts], axis=0)) for ends in (ordered, ordered[::-1])])
    return np.asarray(np.sort(widths, axis=0)[: len(cuts) - 1].sum(axis=0))


def _radii(distances: Matrix, column: int) -> Matrix:
    radii = np.sort(distances, axis=1)[:, column]
    return np.asarray(np.minimum(radii, 16 * np.sort(radii)[-2]))


def _tail_term(a: Matrix, b: Matrix) -> float:
    """What an exponential tail of b adds for the rows of a that lie past it."""
    if len(b) < 64:
        return 0
    terms = np.zeros(len(a))
    for ours, theirs in zip([*a.T, *-a.T], [*b.T, *-b.T], strict=True):
        last = np.sort(theirs)[-32:]
        edge, scale = last[-4], (np.minimum(last, last[-4]) - last[0]).sum() / 28
        past = ours > edge
        t = np.maximum((ours - edge) / scale, 1)
        weight = past * (1 - (12 * len(a) / len(b) + 3) / max(past.sum(), 1))
        terms = np.maximum(terms, weight * np.minimum(t - np.log(2 * t), math.log(len(b))))
    return float(terms.mean())


def mutual_information(
    x: ArrayLike,
    y: ArrayLike,
    given: ArrayLike | None = None,
    *,
    k: int = 3,
    discrete: Sequence[bool] = (False, False, False),
) -> float:
    """`discrete` has a flag for each of x, y and `given`.

    Its jitter is not the core's, so where tied rows occur k times or fewer, the two agree only
    within that noise. It takes every row as given, so drop copied rows first.
    """
    n = len(_table(x, None))
    z = np.zeros(n) if given is None else given
    flags = [*discrete[:2], given is None or discrete[2]]
    if all(flags):
        shares = [_frequencies(v).values() for v in (x, y)]
        once = max(sum(p < 1.5 / n for p in each) for each in shares)
        if once > max(n // 2, 20) and min(map(len, shares)) > 1:
            raise ValueError("most rows are like IDs: among them no label occurs twice")
        h = _plug_in_entropy
        return max(h(x, z) + h(y, z) - h(x, y, z) - h(z), 0)
    rng = np.random.default_rng(0)
    dx, dy, dz = (
        _apart(v) if flag else _max_norm(_normal_scores(v, rng)).astype(float)
        for v, flag in zip((x, y, z), flags, strict=True)
    )
    joint = np.sort(np.maximum(np.maximum(dx, dy), dz), axis=1)
    rank = np.minimum(k, np.isfinite(joint).sum(axis=1) - 1)
    radius = joint[np.arange(n), rank][:, None]
    occurrences = (joint < 1 / n).sum(axis=1)
    rank = np.where(occurrences > k, occurrences, rank)
    radius[occurrences > k] = 1 / n
    n_xz, n_yz, n_z = ((np.maximum(d, dz) < radius).sum(axis=1) for d in (dx, dy, dz))
    terms = _digamma(rank) + _digamma(n_z) - _digamma(n_xz) - _digamma(n_yz)
    return max(float(np.mean(np.where(rank > 0, terms, 0))), 0)


def entropy(a: ArrayLike, *, k: int = 3, discrete: bool = False) -> float:
    """Continuous columns must have no ties."""
    if discrete:
        return _plug_in_entropy(a)
    rows = _table(a)
    scales = _local_scales(rows)
    radius = _radii(_max_norm(rows / scales), k)
    log_volume = np.log(2 * radius[:, None] * scales).sum(axis=1)
    return float(_digamma(len(rows)) - _digamma(k) + log_volume.mean())


def kl_divergence(a: ArrayLike, b: ArrayLike, *, k: int = 3, discrete: bool = False) -> float:
    """Continuous columns must have no ties."""
    if discrete:
        p, q = _frequencies(a), _frequencies(b)
        return sum(p[row] * math.log(p[row] / q[row]) if row in q else math.inf for row in p)
    (n, d), m = _table(a).shape, len(_table(b))
    pooled = np.concatenate([_table(a), _table(b)])
    distances = _max_norm(pooled / _local_scales(pooled))[:n]
    within, across = _radii(distances[:, :n], k), _radii(distances[:, n:], k - 1)
    near = float(d * np.log(across / within).mean() + math.log(m / (n - 1)))
    return max(near + _tail_term(pooled[:n], pooled[n:]), 0)


def permanova(
    x: ArrayLike,
    terms: Sequence[ArrayLike],
    *,
    metric: Geometry = euclidean,
    by: str = "terms",
    exponent: float = 2.0,
) -> Matrix:
    """Rows of df, sum of squares and F: for each term's columns, the residual and the total."""
    gram = -double_center(metric(x) ** exponent) / 2
    n = len(gram)

    def fit(blocks: Sequence[ArrayLike]) -> Matrix:
        """The rank of a model, and the sum of squares that it explains."""
        columns = np.hstack([np.ones((n, 1)), *(_table(block, float) for block in blocks)])
        hat = columns @ np.linalg.pinv(columns, 1e-10)
        return np.array([round(hat.trace()), (hat * gram).sum()], float)

    rows = [
        fit(terms[: k + 1]) - fit(terms[:k])
        if by == "terms"
        else fit(terms) - fit([*terms[:k], *terms[k + 1 :]])
        for k in range(len(terms))
    ]
    whole = np.array([n, gram.trace()], float)
    df, squares = np.transpose([*rows, whole - fit(terms), whole - fit([])])
    ratios = squares[:-2] / df[:-2] / (squares[-2] / df[-2])
    return np.column_stack([df, squares, [*ratios, np.nan, np.nan]])

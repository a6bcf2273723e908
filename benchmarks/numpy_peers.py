"""The statistics as a careful NumPy user would write them for speed, where no library has them."""

import os
from typing import Any

import numpy as np
import scipy  # Its modules load on first use, so a script pays only for what it needs.

THREADS = int(os.environ.get("OMP_NUM_THREADS", "2"))


def squares(a: Any, b: Any) -> Any:
    """By a matrix product, unless the rows are narrow."""
    a, b = (v.reshape(len(v), -1) for v in (a, b))
    if a.shape[1] < 8:
        return scipy.spatial.distance.cdist(a, b, "sqeuclidean")
    matrix = a @ b.T
    matrix *= -2
    matrix += np.einsum("ij,ij->i", a, a)[:, None]
    matrix += np.einsum("ij,ij->i", b, b)
    return np.maximum(matrix, 0, out=matrix)


def euclidean(a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return np.abs(matrix := np.subtract.outer(a, b), out=matrix)
    matrix = squares(a, b)
    return np.sqrt(matrix, out=matrix)


def power(a: Any, b: Any) -> Any:
    matrix = euclidean(a, b)
    return np.sqrt(matrix, out=matrix)


def manhattan(a: Any, b: Any) -> Any:
    return scipy.spatial.distance.cdist(a.reshape(len(a), -1), b.reshape(len(b), -1), "cityblock")


def discrete(a: Any, b: Any) -> Any:
    return (a[:, None] != b).astype(np.float32)


def _decay(matrix: Any, factor: float) -> Any:
    """The bandwidth is from a corner of the matrix."""
    corner = matrix[:300, :300]
    matrix *= -factor / np.median(corner[corner > 0])
    return np.exp(matrix, out=matrix)


def gaussian(a: Any, b: Any) -> Any:
    return _decay(squares(a, b), 0.5)


def laplace(a: Any, b: Any) -> Any:
    return _decay(manhattan(a, b), 1)


def centred_product(A: Any, B: Any, weights: Any = None) -> float:
    w = np.full(len(A), 1 / len(A), A.dtype) if weights is None else weights / weights.sum()
    a, b = A @ w, B @ w
    both = np.vdot(A, B) / A.size if weights is None else w @ (A * B) @ w
    return float(both - 2 * (w * a) @ b + (w @ a) * (w @ b))


def correlation(A: Any, B: Any, weights: Any = None) -> float:
    own = centred_product(A, A, weights) * centred_product(B, B, weights)
    return float(centred_product(A, B, weights) / own**0.5)


def dependence(
    x: Any, y: Any, first: Any = euclidean, second: Any = None, weights: Any = None
) -> float:
    return correlation(first(x, x), (second or first)(y, y), weights)


def two_sample(a: Any, b: Any, pair: Any = euclidean) -> float:
    return float(2 * pair(a, b).mean() - pair(a, a).mean() - pair(b, b).mean())


def linear_cka(x: Any, y: Any) -> float:
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    if len(x) < x.shape[1]:
        A, B = x @ x.T, y @ y.T
        return float(np.vdot(A, B) / np.linalg.norm(A) / np.linalg.norm(B))
    return float(np.sum((x.T @ y) ** 2) / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y))


def joint_hsic(*variables: Any) -> float:
    kernels = [gaussian(v, v) for v in variables]
    rows = np.array([K.mean(axis=0) for K in kernels])
    for K in kernels[1:]:
        kernels[0] *= K
    return float(kernels[0].mean() - 2 * rows.prod(axis=0).mean() + rows.mean(axis=1).prod())


def _radii(points: Any, queries: Any, k: int) -> Any:
    return scipy.spatial.cKDTree(points).query(queries, [k], p=np.inf, workers=THREADS)[0][:, 0]


def normal_scores(x: Any) -> Any:
    centred = scipy.stats.rankdata(x, axis=0) - (len(x) + 1) / 2
    return np.sign(centred) * scipy.special.ndtri(0.5 + abs(centred) / (len(x) + 1))


def information(x: Any, y: Any, *given: Any) -> float:
    """It leaves the normal scores to the caller."""
    x, y, *given = (v / v.std(axis=0) for v in (x, y, *given))
    joint = np.hstack([x, y, *given])
    radius = np.nextafter(_radii(joint, joint, 4), 0)
    digamma = scipy.special.digamma

    def term(*parts: Any) -> Any:
        if not parts:
            return digamma(len(x))
        tree = scipy.spatial.cKDTree(points := np.hstack(parts))
        counts = tree.query_ball_point(
            points, radius, p=np.inf, return_length=True, workers=THREADS
        )
        return digamma(counts).mean()

    return float(digamma(3) + term(*given) - term(x, *given) - term(y, *given))


def divergence(a: Any, b: Any) -> float:
    """Without the term for rows of a that lie past the tails of b."""
    ordered = np.sort(np.vstack([a, b]), axis=0)
    cuts = np.arange(9) * ((len(ordered) - 1) // 16)
    widths = [abs(np.diff(ends[cuts], axis=0)) for ends in (ordered, ordered[::-1])]
    scale = np.sort(np.vstack(widths), axis=0)[:8].sum(axis=0)
    u, v = a / scale, b / scale
    return float(
        a.shape[1] * np.log(_radii(v, u, 3) / _radii(u, u, 4)).mean()
        + np.log(len(b) / (len(a) - 1))
    )


def entropy(a: Any) -> float:
    return float(
        scipy.special.digamma(len(a))
        - scipy.special.digamma(3)
        + a.shape[1] * np.log(2 * _radii(a, a, 4)).mean()
    )


def double_center(D: Any) -> Any:
    rows = D.mean(axis=0)
    result = D - rows
    result -= (rows - rows.mean())[:, None]
    return result


def permutation_test(A: Any, B: Any, count: int) -> float:
    A, rng = double_center(A), np.random.default_rng(0)
    orders = (rng.permutation(len(A)) for _ in range(count))
    return float(np.mean([np.vdot(A, B.take(o, 0).take(o, 1)) for o in orders] >= np.vdot(A, B)))


def partial_test(*variables: Any) -> float:
    A, B, C = (double_center(euclidean(v, v)) for v in variables)
    return permutation_test(*(M - np.vdot(M, C) / np.vdot(C, C) * C for M in (A, B)), 199)


def joint_test(*variables: Any) -> float:
    (first, *others), rng = [gaussian(v, v) for v in variables], np.random.default_rng(0)
    means, values = [K.mean(axis=0) for K in others], []
    for _ in range(199):
        product, rows = first.copy(), first.mean(axis=0)
        for K, mean in zip(others, means, strict=True):
            order = rng.permutation(len(K))
            product *= K.take(order, 0).take(order, 1)
            rows *= mean[order]
        values.append(product.mean() - 2 * rows.mean())
    return float(np.mean(np.array(values) >= values[0]))


def information_test(x: Any, y: Any) -> float:
    rng = np.random.default_rng(0)
    values = [information(x, rng.permutation(y)) for _ in range(199)]
    return float(np.mean(np.array(values) >= information(x, y)))


def label_test(D: Any, size: int, count: int) -> float:
    labels = np.tile(np.arange(len(D)) < size, (count + 1, 1)) - size / len(D)
    labels[1:] = np.random.default_rng(0).permuted(labels[1:], axis=1)
    values = -np.einsum("ij,ij->i", labels @ D, labels)
    return float(np.mean(values >= values[0]))


def column_products(X: Any, Y: Any, pair: Any = euclidean) -> Any:
    def flat(table: Any) -> Any:
        rows = np.array([double_center(pair(c, c)).ravel() for c in table.T])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    first = flat(X)
    return first @ (first if Y is X else flat(Y)).T


def against_one(X: Any, y: Any, pair: Any = euclidean) -> list[float]:
    B = double_center(pair(y, y))
    return [np.vdot(A := pair(c, c), B) / centred_product(A, A) ** 0.5 for c in X.T]


def against_first(X: Any, labels: Any, pair: Any = euclidean) -> list[float]:
    own = pair(base := X[labels == 0], base).mean()
    groups = (X[labels == g] for g in range(1, labels.max() + 1))
    return [2 * pair(G, base).mean() - pair(G, G).mean() - own for G in groups]

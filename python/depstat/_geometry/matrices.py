"""Operations on a stored matrix of distances or kernel values."""

import numpy as np

from .._inputs.alignment import check_enough, check_square
from .._inputs.convert import as_sample
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles, check_number, thread_count


def _square(data: Data, name: str, threads: int) -> Array:
    matrix = as_sample(data, name)
    check_square(matrix)
    matrix.check_finite(threads)
    return matrix.values


def _centre(data: Data, unbiased: bool, threads: int) -> Doubles:
    matrix = as_sample(data, "matrix")
    check_square(matrix)
    check_enough("matrix", len(matrix), 3 if unbiased else 1)
    try:
        return core.centre(matrix.values, unbiased, threads)
    except core.NonFiniteError:
        matrix.check_finite(threads)
        raise


def double_center(matrix: Data, *, n_threads: int | None = None) -> Doubles:
    """Subtract the row and column means of a square matrix, and add back its grand mean.

    The mean product of two such distance matrices is `dcov2`.

    >>> double_center([[0, 2], [2, 0]]).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    return _centre(matrix, False, thread_count(n_threads))


def u_center(matrix: Data, *, n_threads: int | None = None) -> Doubles:
    """U-centre a square matrix of at least 3 rows. Its diagonal is ignored, and becomes 0.

    The sum of the products of two such distance matrices, over n (n - 3), is the unbiased `dcov2`.
    """
    return _centre(matrix, True, thread_count(n_threads))


def _reflect(matrix: Array) -> Doubles:
    reflected: Doubles = np.subtract(matrix.max(), matrix, dtype=np.float64)
    return reflected


def distances_to_gram(distances: Data) -> Doubles:
    """The kernel matrix max(D) - D, which gives the same statistics and p-values as D.

    >>> distances_to_gram([[0, 2], [2, 0]]).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """
    matrix = _square(distances, "distances", 0)
    rounding = 1e-6 * core.check_symmetric(matrix, "distances", 0)
    if np.abs(matrix.diagonal().astype(np.float64)).max() > rounding or matrix.min() < -rounding:
        raise ValueError("distances must be 0 on the diagonal, and nowhere negative")
    return _reflect(matrix)


def gram_to_distances(gram: Data) -> Doubles:
    """The distance matrix max(K) - K, the inverse of `distances_to_gram`.

    The diagonal of K must be constant.
    """
    matrix = _square(gram, "gram", 0)
    rounding = 1e-6 * core.check_symmetric(matrix, "gram", 0)
    distances = _reflect(matrix)
    if np.ptp(distances.diagonal()) > rounding:
        raise ValueError(
            "gram's diagonal is not constant, so max(K) - K is no distance; "
            "use the kernel's to_metric(), which is k(x, x) - 2 k(x, y) + k(y, y)"
        )
    if distances.diagonal().max() > rounding:
        raise ValueError("gram has an entry above its diagonal's, so it is not a kernel matrix")
    return distances


def is_negative_type(
    distances: Data, *, tolerance: float | None = None, n_threads: int | None = None
) -> bool:
    """Whether a symmetric matrix D is of negative type, so that no V-statistic on it is negative.

    That is, whether -HDH has no eigenvalue below ``-tolerance * n * max|D|``. The default allows
    for rounding: 1e-6 for float32, and otherwise 1e-10. It takes O(n³) time.

    >>> is_negative_type([[0, 1, 4], [1, 0, 1], [4, 1, 0]])
    True
    >>> is_negative_type([[0, 1, 5], [1, 0, 1], [5, 1, 0]])
    False
    """
    threads = thread_count(n_threads)
    matrix = _square(distances, "distances", threads)
    if tolerance is None:
        tolerance = 1e-6 if matrix.dtype == np.float32 else 1e-10
    if check_number("tolerance", tolerance) <= 0:
        raise ValueError(f"tolerance must be positive, not {tolerance}")
    return core.is_negative_type(matrix, tolerance, threads)

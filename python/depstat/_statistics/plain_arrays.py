"""The one fast path, for two numeric arrays under the usual options.

On a hundred rows the general path takes several times as long as the statistic, and on wide rows
its search for NaN is a pass of its own.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from .._geometry.base import Geometry
from .._geometry.kernels import Gaussian, Laplace, Linear
from .._geometry.metrics import Euclidean, Manhattan
from .._geometry.precomputed import warn_if_precomputed
from .._geometry.variables import KERNELS, METRICS, PRECOMPUTED, Choice, Choices, Family
from .._inputs.alignment import OMIT_ADVICE, concatenate
from .._inputs.convert import MAX_ROWS, as_sample
from .._runtime.native import core
from .._runtime.options import Data

#: What the core reads as it is.
_DTYPES = frozenset(map(np.dtype, "dfbBhHiIlLqQ"))
#: These take any finite numbers.
_GEOMETRIES = frozenset({Euclidean, Manhattan, Gaussian, Laplace, Linear})


def _is_plain(data: Data) -> bool:
    return (
        type(data) is np.ndarray
        and data.dtype in _DTYPES
        and 0 < data.ndim <= 2
        and 4 <= len(data) <= data.size <= MAX_ROWS // 2
        and data.flags.aligned
    )


@lru_cache(maxsize=64)
def _natives(is_kernel: bool, option: Choice, paired: bool) -> tuple[Any, Any, float] | None:
    """The core's geometry for each array, and the factor that its covariances lack."""
    family = KERNELS if is_kernel else METRICS
    if option == PRECOMPUTED:
        first = core.precomputed(is_kernel, "x" if paired else "a and b")
        return first, core.precomputed(is_kernel, "y"), 1.0
    chosen = family.by_name.get(option) if isinstance(option, str) else option or family.for_numbers
    if type(chosen) not in _GEOMETRIES or not isinstance(chosen, family.base):
        return None
    assert isinstance(chosen, Geometry)
    return chosen._native_for_each(), chosen._native_for_each(), chosen._factor


def plain_statistic(
    family: Family, option: Choices, a: Data, b: Data, paired: bool, arguments: tuple[Any, ...]
) -> tuple[float, float] | None:
    """`core.dependence` if `paired`, or else `core.energy_distance`, and the geometry's factor.

    `arguments` are the core's last ones. None if the general path is needed.
    """
    if not (option is None or type(option) is str or type(option) in _GEOMETRIES):
        return None
    if not (_is_plain(a) and _is_plain(b)):
        return None
    fits = len(a) == len(b) if paired else (a.dtype, a.shape[1:]) == (b.dtype, b.shape[1:])
    if option == PRECOMPUTED:
        fits &= a.shape[1:] == b.shape[1:] == (len(a) if paired else len(a) + len(b),)
    if not fits or not (natives := _natives(family is KERNELS, option, paired)):
        return None
    first, second, factor = natives
    arrays = {"x": a, "y": b} if paired else {"a and b": concatenate([a, b])}
    if option is None and a.ndim + b.ndim > 2:
        for name, values in arrays.items():
            warn_if_precomputed(values, name, family.option)
    try:
        if paired:
            return core.dependence((a, first), (b, second), *arguments), factor
        return core.energy_distance((arrays["a and b"], first), len(a), *arguments), factor
    except core.NonFiniteError:
        advice = "" if option == PRECOMPUTED else OMIT_ADVICE
        for name, values in zip("xy" if paired else "ab", (a, b), strict=True):
            as_sample(values, name).check_finite(0, advice=advice)
        raise

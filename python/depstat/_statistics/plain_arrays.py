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
_MAX_CELLS = MAX_ROWS // 2
#: These take any finite numbers.
_GEOMETRIES = frozenset({Euclidean, Manhattan, Gaussian, Laplace, Linear})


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
    if not (
        (option is None or type(option) is str or type(option) in _GEOMETRIES)
        and type(a) is type(b) is np.ndarray
        and (a.dtype in _DTYPES and 0 < a.ndim <= 2 and a.flags.aligned)
        and (b.dtype in _DTYPES and 0 < b.ndim <= 2 and b.flags.aligned)
        and 4 <= (n := len(a)) <= a.size <= _MAX_CELLS
        and 4 <= (m := len(b)) <= b.size <= _MAX_CELLS
        and (n == m if paired else (a.dtype, a.shape[1:]) == (b.dtype, b.shape[1:]))
        and (option != PRECOMPUTED or a.shape[1:] == b.shape[1:] == (n if paired else n + m,))
        and (natives := _natives(family is KERNELS, option, paired))
    ):
        return None
    first, second, factor = natives
    try:
        if paired:
            if option is None and a.ndim + b.ndim > 2:
                warn_if_precomputed(a, "x", family.option)
                warn_if_precomputed(b, "y", family.option)
            return core.dependence((a, first), (b, second), *arguments), factor
        both = concatenate([a, b])
        if option is None:
            warn_if_precomputed(both, "a and b", family.option)
        return core.energy_distance((both, first), n, *arguments), factor
    except core.NonFiniteError:
        advice = "" if option == PRECOMPUTED else OMIT_ADVICE
        for name, values in zip("xy" if paired else "ab", (a, b), strict=True):
            as_sample(values, name).check_finite(0, advice=advice)
        raise

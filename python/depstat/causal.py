"""The test of conditional independence, for causal-learn, dowhy and pgmpy."""

import math
from collections.abc import Hashable, Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from ._features.conditional import conditional_evidence, modifiers_of
from ._features.linear import Groups
from ._features.maps import Features
from ._features.smoother import Smoother
from ._geometry.variables import METRICS
from ._inference.designs.sources import source_of
from ._inference.designs.study import Design
from ._inference.hypothesis_tests import dcov_test
from ._inputs.convert import as_sample, as_variable, frame_library
from ._runtime.options import Array, Data

__all__ = ["IndependenceTests", "pvalue", "register"]

#: The kept fits and features take about so many bytes each.
CACHE_BYTES = 2**28

Columns = tuple[Hashable, ...]


def pvalue(x: Data, y: Data, z: Data = None) -> float:
    """That of `dcov_test` given `z`, as the plain function that dowhy takes."""
    return dcov_test(x, y, given=z if z is not None and np.size(z) else None, rng=0).pvalue


class IndependenceTests:
    """Tests among the columns of one table, which keep their fits for later calls.

    Columns are named by their labels in a pandas DataFrame, and by their positions in an array. The
    rows must be independent. pgmpy takes the object itself as its `ci_test`.

    >>> z, a, b = np.random.default_rng(0).normal(size=(3, 500))
    >>> tests = IndependenceTests(np.column_stack([z + a, z + b, z]))
    >>> tests.pvalue(0, 1) < 1e-9, tests.pvalue(0, 1, [2]) > 0.05
    (True, True)
    """

    def __init__(self, data: Data) -> None:
        self._data: Data = data if frame_library(data) == "pandas" else np.asarray(data)
        if self._data.ndim != 2:
            raise ValueError(f"data must be a table, but has shape {self._data.shape}")
        as_sample(self._data, "data", mixed=True).check_finite(0)
        rows = len(self._data)
        self._fit = lru_cache(max(1, CACHE_BYTES // (1000 * rows)))(self._new_fit)
        self._features = lru_cache(max(2, CACHE_BYTES // (16 * rows)))(self._new_features)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._data,)

    def _select(self, columns: Iterable[Hashable]) -> Data:
        data = self._data
        return data[list(columns)] if hasattr(data, "iloc") else data[:, list(columns)]

    def _new_fit(self, given: Columns) -> tuple[Smoother | Groups, Array | None]:
        if not given:
            return Groups(len(self._data)), None
        design = Design(given=self._select(given), serial=False)
        rows = [as_sample(np.zeros(len(self._data)), "data")]
        by = design.paired(rows, least=2, omit=False, threads=0, square=())[1].adjustment()
        return by, modifiers_of(by)

    def _new_features(self, columns: Columns, given: Columns) -> Features:
        sample = as_variable(self._select(columns), "data")
        source = source_of(METRICS, METRICS.default(sample), sample, 0)
        return source.features(self._fit(given)[0])

    def _test(self, x: Any, y: Any, given: Iterable[Hashable]) -> tuple[float, float]:
        key = (given,) if isinstance(given, str) else tuple(sorted(set(given), key=str))
        a, b = (self._features(tuple(v) if isinstance(v, list) else (v,), key) for v in (x, y))
        found = conditional_evidence(a, b, self._fit(key)[1])
        return math.exp(found.log_p[0]), float(found.score[0])

    def pvalue(self, x: Any, y: Any, given: Iterable[Hashable] = ()) -> float:
        """Each of `x` and `y` is a column, or a list of them."""
        return self._test(x, y, given)[0]

    def __call__(
        self, X: Any, Y: Any, Z: Iterable[Hashable] = (), significance_level: float = 0.05
    ) -> bool:
        """Whether independence stands. The two attributes are those that pgmpy reads."""
        self.p_value_, self.effect_size_ = self._test(X, Y, Z)
        return self.p_value_ >= significance_level


def register() -> None:
    """Make "depstat" a test of causal-learn, as in ``pc(data, indep_test="depstat")``."""
    try:
        cit: Any = import_module("causallearn.utils.cit")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: run pip install causal-learn", name=error.name
        ) from error

    class Test(cit.CIT_Base):  # type: ignore[misc]
        def __init__(self, data: Array, **options: Any) -> None:
            super().__init__(data, **options)
            self.check_cache_method_consistent("depstat", cit.NO_SPECIFIED_PARAMETERS_MSG)
            self._tests = IndependenceTests(data)

        def __call__(self, X: Any, Y: Any, condition_set: Any = None) -> float:
            *columns, key = self.get_formatted_XYZ_and_cachekey(X, Y, condition_set)
            if key not in self.pvalue_cache:
                self.pvalue_cache[key] = self._tests.pvalue(*columns)
            return float(self.pvalue_cache[key])

    cit.register_ci_test("depstat", Test)

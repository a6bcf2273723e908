"""The default metric and kernel for rows of several categorical columns.

The mismatch of two rows is the number of columns of labels in which they differ, plus the squared
differences of their ranks in any ordered columns.
"""

from dataclasses import dataclass

import numpy as np

from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .base import Geometry, Metric, as_labels
from .kernels import _Exponential


@dataclass(frozen=True, kw_only=True)
class ByMismatch(Geometry):
    #: How many columns count by their ranks. The core takes them last.
    ranked: int = 0

    _compares_labels = True

    def _values(self, sample: Sample) -> Array:
        if not self.ranked:
            return as_labels(sample)
        return sample.with_ranks()[:, np.argsort(sample.is_ordered, kind="stable")]


class Mismatch(ByMismatch, Metric):
    """The root of the mismatch. Without the root it would miss the parity of two columns."""

    strong_negative_type = True

    def _native(self) -> core.Geometry:
        return core.mismatch(self.ranked)


@dataclass(frozen=True)
class MismatchKernel(ByMismatch, _Exponential):
    """The Gaussian kernel on that root."""

    def _median(self, sample: Sample, weights: Doubles | None, threads: int) -> float:
        return core.median_mismatch(self._values(sample), self.ranked, weights, threads)

    def _native(self) -> core.Geometry:
        assert self.bandwidth is not None
        return core.mismatch_kernel(self.bandwidth, self.ranked)

    def _native_for_each(self) -> core.Geometry:
        return core.median_mismatch_kernel(self.ranked)

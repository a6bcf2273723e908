"""Each statistic of distances or kernels as a function of three covariances."""

import math
from typing import Literal, NamedTuple

import numpy as np

from .._geometry.kernels import Gaussian, Laplace
from .._geometry.variables import Variable
from .._runtime.native import core
from .._runtime.options import Array, Doubles

Kind = Literal["covariance", "correlation", "energy"]


def sample_labels(sizes: list[int]) -> tuple[Array, core.Geometry]:
    """The number of each row's sample."""
    numbers = np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes)))
    return np.repeat(numbers, sizes)[:, None], core.discrete()


def _fitted_kernel(variable: Variable) -> Gaussian | Laplace | None:
    base = variable.geometry._base if variable.geometry and variable.is_fitted else None
    return base if isinstance(base, Gaussian | Laplace) else None


class Functional(NamedTuple):
    """The covariances are of x with y, of x, and of y. For an energy, y labels the two samples."""

    kind: Kind
    x: tuple[Array, core.Geometry]
    y: tuple[Array, core.Geometry]
    factor: float = 1.0
    rooted: bool = False
    #: The kernels that took their bandwidths from x and y.
    fitted: tuple[Gaussian | Laplace | None, Gaussian | Laplace | None] = (None, None)
    #: With the mean 1.
    weights: Doubles | None = None

    @classmethod
    def of_dependence(
        cls, x: Variable, y: Variable, normalised: bool, rooted: bool
    ) -> "Functional":
        # A matrix or a function goes by the numbers of the rows, which a subsample would change.
        fitted = (
            (_fitted_kernel(x), _fitted_kernel(y)) if x.geometry and y.geometry else (None, None)
        )
        if normalised:
            return cls("correlation", x.native, y.native, 1.0, rooted, fitted)
        return cls("covariance", x.native, y.native, x.factor * y.factor, rooted, fitted)

    @classmethod
    def of_samples(cls, pooled: Variable, sizes: list[int]) -> "Functional":
        fitted = _fitted_kernel(pooled), None
        return cls("energy", pooled.native, sample_labels(sizes), pooled.factor, False, fitted)

    @property
    def size(self) -> int:
        return len(self.x[0])

    @property
    def fewest(self) -> int:
        """Twice the smaller of two samples, or else the size."""
        if self.kind != "energy":
            return self.size
        in_b = int(np.count_nonzero(self.y[0]))
        return 2 * min(in_b, self.size - in_b)

    def linearised(self, covariances: Doubles) -> tuple[float, Doubles]:
        """The value before any root, and its gradient. Its denominators must be positive."""
        xy, xx, yy = covariances
        if self.kind == "covariance":
            return float(self.factor * xy), np.array([self.factor, 0, 0])
        if self.kind == "energy":
            slope = 2 * self.factor / yy
            return float(slope * xy), slope * np.array([1, 0, -xy / yy])
        slope = 1 / (math.sqrt(xx) * math.sqrt(yy))
        return float(slope * xy), slope * np.array([1, -xy / xx / 2, -xy / yy / 2])

    def denominators(self, covariances: Doubles) -> Doubles:
        return covariances[{"correlation": 1, "energy": 2, "covariance": 3}[self.kind] :]

    def presented(self, value: float, *, signed: bool = False) -> float:
        """Within the statistic's range, and with its root."""
        if self.kind == "correlation":
            value = min(max(value, -1.0), 1.0)
        value = value if signed else max(0.0, value)
        return math.sqrt(value) if self.rooted else value

    def shuffled_rows(self, generator: "np.random.Generator") -> Array:
        order = np.arange(self.size, dtype=np.uint32)
        generator.shuffle(order)
        return order

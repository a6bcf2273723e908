"""The built-in metrics."""

from dataclasses import dataclass

from .._runtime.native import core
from .._runtime.options import check_number
from .base import Metric


@dataclass(frozen=True)
class Euclidean(Metric):
    """The Euclidean distance to the power `exponent`, in (0, 2].

    Exponent 2 sees only linear dependence, and only differences of means.
    """

    exponent: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < check_number("exponent", self.exponent) <= 2:
            raise ValueError(f"exponent must lie in (0, 2], not {self.exponent}")

    @property
    def strong_negative_type(self) -> bool:
        return bool(self.exponent < 2)

    @property
    def _exponent(self) -> float:
        return self.exponent

    def _native(self) -> core.Geometry:
        return core.euclidean(self.exponent)


@dataclass(frozen=True)
class Manhattan(Metric):
    """The sum of absolute differences.

    It sees each column on its own, so it is of strong negative type only on a single column.
    """

    strong_negative_type = False

    def _native(self) -> core.Geometry:
        return core.manhattan()


@dataclass(frozen=True)
class Discrete(Metric):
    """0 between equal rows, and 1 between others. The default for one column of labels."""

    strong_negative_type = True
    _compares_labels = True

    def _native(self) -> core.Geometry:
        return core.discrete()


@dataclass(frozen=True)
class Genotype(Metric):
    """On one column of allele counts: d(0, 1) = d(1, 2) = 1 and d(0, 2) = `b`, in [0, 4].

    b = 4 sees only additive effects, and b = 0 only those of heterozygosity.
    """

    b: float = 3.0

    def __post_init__(self) -> None:
        if not 0 <= check_number("b", self.b) <= 4:
            raise ValueError(f"b must lie in [0, 4], not {self.b}")

    @property
    def strong_negative_type(self) -> bool:
        return bool(0 < self.b < 4)

    def _native(self) -> core.Geometry:
        return core.genotype(self.b)

"""A trait as the core takes it."""

from dataclasses import dataclass, field

import numpy as np

from ..._runtime.options import Array, Doubles
from .cells import Cells
from .design import deviations


@dataclass
class Model:
    """Rows have an entry for each sample of the design. Features have a mean of 0."""

    #: The trait in ascending order, and the samples in that order.
    sorted: Doubles
    order: Array
    features: Doubles
    cells: Cells
    #: The features that each test uses.
    location: range
    distance: range
    spread: range = range(0)
    #: The features' variances, if they differ between samples.
    weights: Doubles | None = None
    #: What ordinary least squares fits, in multiples of `unit`, and its variances likewise.
    response: Doubles | None = None
    variances: Doubles | None = None
    unit: float = 1
    #: The bounds within which spread is measured.
    low: float = 0
    high: float = 0
    #: The sum of the distances' eigenvalues that have no feature, and of their squares.
    rest: float = 0
    rest_squares: float = 0
    #: Whether `sorted` gives DCOR, and whether the features do not.
    has_exact_dcor: bool = False
    needs_exact_dcor: bool = False
    #: Whether the location's feature is normal, and whether the response is.
    is_normal: bool = False
    is_gaussian: bool = False
    #: Whether the features' correlations may differ between groups.
    is_uneven: bool = False
    has_cases: bool = False
    #: Under a mixed model, a row for each feature and then the response: the variances of its
    #: additive and its dominance score, over those among unrelated samples.
    ratios: Doubles = field(default_factory=lambda: np.empty((0, 2)))
    #: Whether the response has lost its nonlinear fit, as the features have.
    is_bent: bool = False

    @property
    def errors(self) -> Doubles:
        """How far each feature may be rounded, which costs power and digits but no validity."""
        sizes = deviations(self.features)
        if self.response is None:
            return 1e-6 * sizes
        return np.append(0.025 * sizes[:2], 0.008 * sizes[2:3].repeat(len(self.distance)))

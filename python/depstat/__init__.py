"""Measures of dependence, and of differences between distributions.

Rows are observations. Data is positional, and options are keyword-only.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import reference
from ._geometry.base import Kernel, Metric
from ._geometry.gower import Gower
from ._geometry.kernels import Delta, Gaussian, Laplace, Linear, Polynomial
from ._geometry.matrices import (
    distances_to_gram,
    double_center,
    gram_to_distances,
    is_negative_type,
    u_center,
)
from ._geometry.metrics import Discrete, Euclidean, Genotype, Manhattan
from ._geometry.profiles import BrayCurtis, Cosine, Jaccard
from ._inference.hypothesis_tests import (
    dcov_test,
    energy_test,
    hsic_test,
    joint_hsic_test,
    mmd_test,
    mutual_information_test,
    partial_dcov_test,
)
from ._inference.lags import cross_dcor
from ._plots.heat_map import heatmap
from ._results.columns import NetworkResult, ScreenResult
from ._results.groups import ComparisonResult, GroupMatrix
from ._results.lags import LagResult
from ._results.test_result import TestResult
from ._runtime.config import show_config
from ._runtime.version import __version__ as __version__
from ._screening.compare_groups import compare_groups
from ._screening.network import network
from ._screening.pairwise import pairwise
from ._screening.screen import screen
from ._statistics.dependence import (
    cka,
    dcor,
    dcor2,
    dcov,
    dcov2,
    hsic,
    joint_hsic,
    partial_dcor,
    partial_dcov,
)
from ._statistics.information import entropy, kl_divergence, mutual_information
from ._statistics.intervals import ConfidenceInterval, confidence_interval
from ._statistics.two_sample import energy_distance, mmd2
from ._statistics.witness import Witness, witness

if TYPE_CHECKING:
    from ._deferred import (
        GwasResult,
        MixedModel,
        PermanovaResult,
        SetResult,
        fit_model,
        gwas,
        permanova,
    )

__all__ = [
    "BrayCurtis",
    "ComparisonResult",
    "ConfidenceInterval",
    "Cosine",
    "Delta",
    "Discrete",
    "Euclidean",
    "Gaussian",
    "Genotype",
    "Gower",
    "GroupMatrix",
    "GwasResult",
    "Jaccard",
    "Kernel",
    "LagResult",
    "Laplace",
    "Linear",
    "Manhattan",
    "Metric",
    "MixedModel",
    "NetworkResult",
    "PermanovaResult",
    "Polynomial",
    "ScreenResult",
    "SetResult",
    "TestResult",
    "Witness",
    "cka",
    "compare_groups",
    "confidence_interval",
    "cross_dcor",
    "dcor",
    "dcor2",
    "dcov",
    "dcov2",
    "dcov_test",
    "distances_to_gram",
    "double_center",
    "energy_distance",
    "energy_test",
    "entropy",
    "fit_model",
    "gram_to_distances",
    "gwas",
    "heatmap",
    "hsic",
    "hsic_test",
    "is_negative_type",
    "joint_hsic",
    "joint_hsic_test",
    "kl_divergence",
    "mmd2",
    "mmd_test",
    "mutual_information",
    "mutual_information_test",
    "network",
    "pairwise",
    "partial_dcor",
    "partial_dcov",
    "partial_dcov_test",
    "permanova",
    "reference",
    "screen",
    "show_config",
    "u_center",
    "witness",
]


def _publish(names: dict[str, object]) -> None:
    for name in (names.keys() & __all__) - {"reference"}:
        # Reprs and pickles then name the public module, wherever an object is defined.
        names[name].__module__ = __name__
        globals()[name] = names[name]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'depstat' has no attribute {name!r}")
        _publish(vars(_import_module("._deferred", __name__)))
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_publish(globals())

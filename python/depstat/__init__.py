"""Measures of dependence, and of differences between distributions.

Rows are observations. Data is positional, and options are keyword-only.
"""

from . import reference
from ._compare import compare_groups
from ._comparison_results import ComparisonResult, GroupMatrix
from ._config import show_config
from ._dependence import (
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
from ._geometry import Kernel, Metric
from ._gwas import GwasResult, gwas
from ._information import entropy, kl_divergence, mutual_information
from ._kernels import Delta, Gaussian, Laplace, Linear
from ._matrices import (
    distances_to_gram,
    double_center,
    gram_to_distances,
    is_negative_type,
    u_center,
)
from ._metrics import Discrete, Euclidean, Genotype, Manhattan
from ._network import NetworkResult, network
from ._pairwise import pairwise
from ._plots import heatmap
from ._screen import ScreenResult, screen
from ._test_result import TestResult
from ._tests import (
    dcov_test,
    energy_test,
    hsic_test,
    joint_hsic_test,
    mmd_test,
    mutual_information_test,
    partial_dcov_test,
)
from ._two_sample import energy_distance, mmd2

__version__ = "0.4.0"

__all__ = [
    "ComparisonResult",
    "Delta",
    "Discrete",
    "Euclidean",
    "Gaussian",
    "Genotype",
    "GroupMatrix",
    "GwasResult",
    "Kernel",
    "Laplace",
    "Linear",
    "Manhattan",
    "Metric",
    "NetworkResult",
    "ScreenResult",
    "TestResult",
    "cka",
    "compare_groups",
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
    "reference",
    "screen",
    "show_config",
    "u_center",
]

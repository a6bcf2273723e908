# The interface of _core_avx512, _core_avx2 and _core_baseline. All arguments are positional.
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Doubles: TypeAlias = NDArray[np.float64]
_Variable: TypeAlias = tuple[_Array, Geometry]
# a kernel's shifts, and the same less a constant
_Shifts: TypeAlias = tuple[_Doubles | None, _Doubles | None]
_Measurement: TypeAlias = tuple[_Array, bool]
# method, n_resamples (0 for the default), seed, strata, threads
_Plan: TypeAlias = tuple[str, int, int, _Array | None, int]
# statistic, p-value, its log, route, relative error, is an upper bound, resamples, null sample,
# and the spectral route's mean, weights and degrees of freedom
_Outcome: TypeAlias = tuple[
    float, float, float, int, float, bool, int, _Doubles, tuple[float, _Doubles, _Doubles]
]
# the logs of p-values, their routes, whether they are upper bounds, and standardised statistics
_PValues: TypeAlias = tuple[_Doubles, _Array, _Array, _Doubles]
# the seed, and a round's budget in nanoseconds (0 for the default); or None for no p-values
_Testing: TypeAlias = tuple[int, float] | None
# scores, numbers of rows, statuses, p-values
_Assessments: TypeAlias = tuple[_Doubles, _Array, _Array, _PValues]
# scores, sources, targets, the number of pairs tested
_Edges: TypeAlias = tuple[_Doubles, _Array, _Array, int]
# a NativeTable and a NativeMeasure
_Table: TypeAlias = tuple[Any, ...]
_Measure: TypeAlias = tuple[int, bool, bool, bool, str, bool, int, bool]
_Report: TypeAlias = Callable[[float], None] | None

openmp: bool
compiler: str
eigen: str
# What the members of the core's enums are called, by their values
route_names: list[str]
status_reasons: list[str]
scan_tests: list[str]
scan_fields: list[str]
scan_effects: list[str]
scan_methods: list[str]
scan_reasons: list[str]

class NonFiniteError(ValueError): ...
class Geometry: ...

def default_threads() -> int: ...
def euclidean(exponent: float, /) -> Geometry: ...
def manhattan() -> Geometry: ...
def discrete() -> Geometry: ...
def mismatch(ranked: int, /) -> Geometry: ...
def mismatch_kernel(bandwidth: float, ranked: int, /) -> Geometry: ...
def median_mismatch_kernel(ranked: int, /) -> Geometry: ...
def genotype(b: float, /) -> Geometry: ...
def gaussian(bandwidth: float, /) -> Geometry: ...
def laplace(bandwidth: float, /) -> Geometry: ...
def median_gaussian() -> Geometry: ...
def median_laplace() -> Geometry: ...
def precomputed(is_kernel: bool, name: str, /) -> Geometry: ...
def computed(
    values: Callable[[_Array, _Array], _Doubles], is_kernel: bool, name: str, /
) -> Geometry: ...
def median_euclidean(data: _Array, weights: _Doubles | None, threads: int, /) -> float: ...
def median_manhattan(data: _Array, weights: _Doubles | None, threads: int, /) -> float: ...
def median_mismatch(
    data: _Array, ranked: int, weights: _Doubles | None, threads: int, /
) -> float: ...
def evaluate(pooled: _Variable, size_a: int, factor: float, /) -> _Doubles: ...
def first_non_finite(data: _Array, allow_nan: bool, threads: int, /) -> tuple[int, int] | None: ...
def centre(matrix: _Array, unbiased: bool, threads: int, /) -> _Doubles: ...
def check_symmetric(matrix: _Array, name: str, threads: int, /) -> float: ...
def is_negative_type(matrix: _Array, tolerance: float, threads: int, /) -> bool: ...
def dependence(
    x: _Variable,
    y: _Variable,
    normalised: bool,
    rooted: bool,
    unbiased: bool,
    weights: _Doubles | None,
    algorithm: str,
    threads: int,
    /,
) -> float: ...
def partial_dependence(
    x: _Variable, y: _Variable, z: _Variable, normalised: bool, algorithm: str, threads: int, /
) -> float: ...
def energy_distance(
    pooled: _Variable,
    size_a: int,
    unbiased: bool,
    weights: _Doubles | None,
    algorithm: str,
    threads: int,
    /,
) -> float: ...
def joint_hsic(
    variables: Sequence[_Variable],
    shifts: Sequence[_Shifts],
    weights: _Doubles | None,
    threads: int,
    /,
) -> float: ...
def mutual_information(
    x: _Measurement, y: _Measurement, given: _Measurement | None, k: int, threads: int, /
) -> tuple[float, int]: ...
def entropy(sample: _Measurement, k: int, threads: int, /) -> tuple[float, int]: ...
def kl_divergence(
    pooled: _Measurement, size_a: int, k: int, threads: int, /
) -> tuple[float, int]: ...
def screen(
    table: _Table,
    y: _Variable,
    categorical: bool,
    measure: _Measure,
    strata: _Array | None,
    testing: _Testing,
    threads: int,
    report: _Report,
    /,
) -> _Assessments: ...
def assess_pairs(
    table: _Table,
    sources: _Array,
    targets: _Array,
    measure: _Measure,
    testing: _Testing,
    threads: int,
    report: _Report,
    /,
) -> _Assessments: ...
def describe_features(table: _Table, measure: _Measure, threads: int, /) -> _Assessments: ...
def pairwise(
    first: _Table,
    second: _Table | None,
    measure: _Measure,
    threads: int,
    report: _Report,
    /,
) -> _Doubles: ...
def nearest_features(
    table: _Table, measure: _Measure, k: int, threads: int, report: _Report, /
) -> _Edges: ...
def strongest_pairs(
    first: _Table,
    second: _Table | None,
    measure: _Measure,
    most: int,
    threshold: float | None,
    threads: int,
    report: _Report,
    /,
) -> _Edges: ...
def independence_test(x: _Variable, y: _Variable, plan: _Plan, /) -> _Outcome: ...
def homogeneity_test(pooled: _Variable, sizes: Sequence[int], plan: _Plan, /) -> _Outcome: ...
def partial_test(x: _Variable, y: _Variable, z: _Variable, plan: _Plan, /) -> _Outcome: ...
def joint_test(
    variables: Sequence[_Variable], shifts: Sequence[_Shifts], plan: _Plan, /
) -> _Outcome: ...
def information_test(
    x: _Measurement, y: _Measurement, given: _Measurement | None, k: int, plan: _Plan, /
) -> tuple[_Outcome, int]: ...
def shuffles(
    x: _Variable, y: _Variable, numbers: Sequence[int], plan: _Plan, /
) -> list[_Array]: ...
def evaluator_used(x: _Variable, y: _Variable, plan: _Plan, /) -> str: ...
def chi_square_log_tail(weights: _Doubles, degrees: _Doubles, x: float, /) -> float: ...

class SparseRows:
    def __init__(
        self, starts: _Array, columns: _Array, values: _Array, cols: int, threads: int, /
    ) -> None: ...
    def codes(self) -> _Array: ...
    def under(self, base: Geometry, /) -> Geometry: ...
    def median_euclidean(self, threads: int, /) -> float: ...
    def median_manhattan(self, threads: int, /) -> float: ...

def compare_groups(
    data: _Variable,
    rows: _Array,
    bounds: _Array,
    reference: _Array,
    unbiased: bool,
    seed: int | None,
    strata: _Array | None,
    report: _Report,
    threads: int,
    /,
) -> tuple[_Doubles, _PValues]: ...

class TextCells:
    def __init__(self, values: list[Any], separator: str, /) -> None: ...

def text_rows(columns: Sequence[tuple[Any, ...]], rows: int, separator: str, /) -> bytes: ...
def exit_on_abort(line: str, /) -> None: ...
def group_matrix(
    data: _Variable, rows: _Array, bounds: _Array, unbiased: bool, report: _Report, threads: int, /
) -> _Doubles: ...
def pack_genotypes(counts: _Array, threads: int, /) -> _Array: ...
def row_products(a: _Doubles, b: _Doubles, /) -> _Doubles: ...
def row_sums(weights: _Doubles, rows: _Doubles, /) -> _Doubles: ...
def eigensystem(matrix: _Doubles, /) -> tuple[_Doubles, _Doubles]: ...
def normal_scores(centred_ranks: _Array, size: int, /) -> _Doubles: ...
def split_fields(lines: list[str], kinds: str, allow_more: bool, /) -> list[Any] | None: ...
def decode_pgen(
    records: _Array, types: _Array, lengths: _Array, samples: int, rows: _Array, /
) -> int: ...

class GenomeScan:
    def __init__(
        self,
        samples: int,
        test: int,
        b: float,
        frequency: float,
        count: float,
        missing: float,
        info: float,
        hwe: float,
        /,
    ) -> None: ...
    def add_design(self, design: object, weights: _Doubles, responses: _Doubles, /) -> int: ...
    def add_trait(
        self, model: object, design: int, response: tuple[int, int, int | None] | None, /
    ) -> None: ...
    def finish(self) -> None: ...
    def run(self, calls: _Array, threads: int, /) -> _Doubles: ...

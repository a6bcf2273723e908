"""The options that all hypothesis tests share."""

import math
import sys
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from .._geometry.base import as_labels
from .._inputs.alignment import Paired, Pooled
from .._results.test_result import METHODS, TestResult
from .._runtime.native import core
from .._runtime.options import (
    Array,
    check_choice,
    check_count,
    check_flag,
    generator_of,
    option_name,
    thread_count,
)

Method: TypeAlias = Literal["auto", "permutation", "spectral"]
PermutationMethod: TypeAlias = Literal["auto", "permutation"]

#: A seed or a generator: anything that `numpy.random.default_rng` takes.
Rng: TypeAlias = Any

MAX_RESAMPLES = 10**7


def seed_of(rng: Rng) -> int:
    return int.from_bytes(generator_of(rng).bytes(8), "little")


class Plan:
    def __init__(
        self,
        method: str | None,
        n_resamples: int | None,
        rng: Rng,
        n_threads: int | None,
        *,
        spectral: bool = True,
        low_rank: bool = False,
        multiscale: bool = False,
        progress: bool | None = None,
    ) -> None:
        choices = ["auto", "permutation", "spectral"] if spectral else ["auto", "permutation"]
        self.method = "auto" if method is None else check_choice("method", method, choices)
        self.resamples = 0 if n_resamples is None else check_count("n_resamples", n_resamples)
        if self.resamples > MAX_RESAMPLES:
            raise ValueError(
                f"{option_name('n_resamples', '--resamples')} is limited to {MAX_RESAMPLES:,}; "
                "the default method reaches smaller p-values with far less work"
            )
        self.threads = thread_count(n_threads)
        self.seed = seed_of(rng)
        is_default = self.method == "auto" and not self.resamples
        self.low_rank = check_flag("low_rank", low_rank) and is_default
        self.multiscale = check_flag("multiscale", multiscale)
        self.progress = progress if progress is None else check_flag("progress", progress)

    def unstratified(self) -> tuple[str, int, int, None, int]:
        return self.method, self.resamples, self.seed, None, self.threads

    def native(self, rows: Paired | Pooled) -> tuple[str, int, int, Array | None, int]:
        if self.method == "spectral" and rows.n < 4:
            option = option_name('method="spectral"', "--method spectral")
            raise ValueError(f"{option} needs at least 4 rows")
        labels = None if rows.strata is None else as_labels(rows.strata)
        return self.method, self.resamples, self.seed, labels, self.threads


def as_result(outcome: "core._Outcome", n: int, factor: float = 1.0) -> TestResult:
    statistic, pvalue, log_pvalue, route, error, is_upper_bound, resamples, null, curve = outcome
    mean, weights, degrees = curve
    return TestResult(
        statistic=statistic * factor,
        pvalue=max(pvalue, sys.float_info.min),
        neg_log10_pvalue=abs(log_pvalue) / math.log(10),
        method=METHODS[route],
        n=n,
        standard_error=pvalue * error,
        is_upper_bound=is_upper_bound,
        n_resamples=resamples,
        null_distribution=null * factor if null.size else None,
        _spectral=(mean * factor, weights * factor, degrees) if weights.any() else None,
    )


def best_of(result: TestResult, count: int) -> TestResult:
    """Bonferroni's correction of a result that was chosen among `count`."""
    pvalue = min(count * result.pvalue, 1.0)
    neg_log10 = max(result.neg_log10_pvalue - math.log10(count), 0.0)
    return replace(
        result,
        pvalue=min(pvalue, max(10**-neg_log10, result.pvalue)),
        neg_log10_pvalue=neg_log10,
        standard_error=count * result.standard_error if pvalue < 1 else 0.0,
    )

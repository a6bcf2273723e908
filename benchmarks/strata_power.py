"""How often the tests within strata reject at 5%, beside the test that a specialist would use."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import depstat as ds
from timing import print_header, print_row

RUNS = 400

Data = tuple[Any, Any, Any]


def ancova(x: Any, y: Any, strata: Any) -> float:
    """The t-test of a common slope. For pairs and a binary x it is the paired t-test."""
    a, b = (v - (np.bincount(strata, v) / np.bincount(strata))[strata] for v in (x, y))
    r, free = np.corrcoef(a, b)[0, 1], len(x) - strata.max() - 2
    return float(2 * stats.t.sf(abs(r) * np.sqrt(free / (1 - r * r)), free))


def slopes(n: int, count: int, slope: Any, power: int = 1) -> Callable[[Any], Data]:
    def draw(rng: np.random.Generator) -> Data:
        strata, (x, noise) = np.arange(n) % count, rng.normal(size=(2, n))
        effect = np.resize(slope, count)[strata] * x**power
        return x + 3 * strata, effect + noise + 3 * strata, strata

    return draw


def treated_pairs(rng: np.random.Generator) -> Data:
    strata, treated = np.divmod(np.arange(400), 2)
    return treated, 5 * rng.normal(size=200)[strata] + rng.normal(size=400) + treated / 4, strata


CASES = {
    "no effect, 2 strata of 100": slopes(200, 2, 0),
    "no effect, 200 pairs": slopes(400, 200, 0),
    "slope 0.2, 2 strata of 100": slopes(200, 2, 0.2),
    "slope -0.2, 2 strata of 100": slopes(200, 2, -0.2),
    "slopes 0.3 and -0.3, 2 strata of 100": slopes(200, 2, [0.3, -0.3]),
    "slope -0.2, 20 strata of 10": slopes(200, 20, -0.2),
    "0.25 x², 4 strata of 50": slopes(200, 4, 0.25, 2),
    "slope 0.2, 200 pairs": slopes(400, 200, 0.2),
    "slope -0.2, 200 pairs": slopes(400, 200, -0.2),
    "one of each of 200 pairs shifted by 0.25": treated_pairs,
}


def main() -> None:
    tests = ds.dcov_test, ds.hsic_test, ds.mutual_information_test
    print_header("within strata", "ANCOVA", *(f"`{test.__name__}`" for test in tests))
    for name, draw in CASES.items():
        rng, pvalues = np.random.default_rng(list(name.encode())), []
        for x, y, strata in (draw(rng) for _ in range(RUNS)):
            results = (test(x, y, strata=strata, n_resamples=199, rng=rng) for test in tests)
            pvalues.append([ancova(x, y, strata), *(result.pvalue for result in results)])
        print_row(name, *(f"{share:.0%}" for share in np.mean(np.array(pvalues) <= 0.05, axis=0)))


if __name__ == "__main__":
    main()

"""Times whole processes of `depstat gwas` beside `plink2 --glm`, on `plink2 --dummy` data."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from timing import THREADS, duration, print_header, print_row, print_setting


def run(*command: object, repeats: int = 1) -> tuple[float, int]:
    """The best time, and the peak memory in bytes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
    return min(times), 1024 * usage.ru_maxrss


def simulate(folder: Path, samples: int, variants: int, missing: float) -> None:
    rate = [missing] if missing else []
    options = "--seed", 1, "--make-bed", "--out", folder / "dummy"
    run("plink2", "--dummy", samples, variants, *rate, *options)
    normal = np.random.default_rng(0).normal(size=samples)
    cases = 1 + (normal > np.quantile(normal, 0.99))
    with (folder / "traits.tsv").open("w") as file:
        print("#IID", "normal", "log-normal", "1%-cases", sep="\t", file=file)
        for k, row in enumerate(zip(normal, np.exp(normal), cases, strict=True)):
            print(f"per{k}", *row, sep="\t", file=file)
    covariates = np.random.default_rng(1).normal(size=(samples, 10)).round(6)
    with (folder / "covariates.tsv").open("w") as file:
        print("#IID", *(f"PC{k + 1}" for k in range(10)), sep="\t", file=file)
        for k, row in enumerate(covariates.tolist()):
            print(f"per{k}", *row, sep="\t", file=file)
    os.sync()


def compare(folder: Path, samples: int, count: int, missing: float, peer_share: float) -> None:
    """With covariates and missing calls, plink2 is timed on `peer_share` of the variants."""
    peer_times: dict[bool, float] = {}
    cases = [(trait, []) for trait in ("normal", "log-normal", "1%-cases")]
    if samples <= 10_000:
        cases += [("normal", ["--test", test]) for test in ("omnibus", "mean")]
    for trait, test in cases:
        shared = ["--pheno", folder / "traits.tsv", "--pheno-name", trait, "--threads", THREADS]
        shared += [
            "--out",
            folder / "scan.tsv",
            *["--covar", folder / "covariates.tsv"] * bool(test),
        ]
        ours = sys.executable, "-m", "depstat", "gwas", folder / "dummy.bed", "--force", "--quiet"
        seconds, memory = run(*ours, *shared, *test, repeats=3)
        if trait == "normal" and bool(test) not in peer_times:
            share = peer_share if test and missing else 1
            glm = [
                "plink2",
                "--bfile",
                folder / "dummy",
                "--glm",
                "hide-covar" if test else "allow-no-covars",
            ]
            glm += ["--to", f"snp{round(share * count) - 1}"] * (share < 1)
            peer_times[bool(test)] = run(*glm, *shared, repeats=1 if missing else 3)[0] / share
        theirs = peer_times[bool(test)]
        print_row(
            *(f"{samples:,} × {count:,}", f"{missing:.0%}", trait),
            f"10, {test[1]} test" if test else "",
            duration(seconds),
            *(f"{1e9 * seconds / (samples * count):.2f} ns", f"{memory / 1e6:.0f} MB"),
            *([duration(theirs), f"{theirs / seconds:.1f}x"] if trait == "normal" else ["", ""]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=500_000, help="at 10,000 samples")
    parser.add_argument("--peer-share", type=float, default=0.1, help="see `compare`")
    args = parser.parse_args()
    print_setting()
    titles = "samples × variants", "missing", "trait", "covariates", "depstat", "a genotype"
    print_header(*titles, "memory", "plink2", "speed-up")
    for samples, missing in ((10_000, 0), (10_000, 0.01), (500_000, 0)):
        count = args.variants * 10_000 // samples
        with TemporaryDirectory() as name:
            simulate(Path(name), samples, count, missing)
            compare(Path(name), samples, count, missing, args.peer_share)


if __name__ == "__main__":
    main()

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
    os.sync()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=500_000, help="at 10,000 samples")
    variants = parser.parse_args().variants
    print_setting()
    titles = "samples", "variants", "missing", "trait", "depstat", "a genotype", "memory"
    print_header(*titles, "plink2", "speed-up")
    for samples, missing in ((10_000, 0), (10_000, 0.01), (500_000, 0)):
        count = variants * 10_000 // samples
        with TemporaryDirectory() as name:
            folder = Path(name)
            simulate(folder, samples, count, missing)
            for trait in ("normal", "log-normal", "1%-cases"):
                shared = ["--pheno", folder / "traits.tsv", "--pheno-name", trait]
                shared += ["--threads", THREADS, "--out", folder / "scan.tsv"]
                ours = sys.executable, "-m", "depstat", "gwas", folder / "dummy.bed", "--force"
                seconds, memory = run(*ours, "--quiet", *shared, repeats=3)
                peer = ["", ""]
                if trait == "normal":
                    glm = "plink2", "--bfile", folder / "dummy", "--glm", "allow-no-covars"
                    theirs, _ = run(*glm, *shared, repeats=1 if missing else 3)
                    peer = [duration(theirs), f"{theirs / seconds:.1f}x"]
                print_row(
                    *(f"{samples:,}", f"{count:,}", f"{missing:.0%}", trait, duration(seconds)),
                    *(f"{1e9 * seconds / (samples * count):.2f} ns", f"{memory / 1e6:.0f} MB"),
                    *peer,
                )


if __name__ == "__main__":
    main()

"""Times whole processes of `depstat gwas` beside `plink2 --glm`, on `plink2 --dummy` data."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from timing import THREADS, duration, print_header, print_row, print_setting

MISSING = 0.005
#: plink2 and BOLT-LMM have threads of their own, and are slower if their BLAS starts more.
PEER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Case:
    title: str
    traits: str = "normal"
    has_covariates: bool = False
    form: str = "bed"
    test: str = "omnibus"
    threads: int = THREADS
    #: plink2 is timed on this share of the variants, and its time scaled.
    peer_share: float = 1


CASES = [
    Case("one trait"),
    Case("one trait, 10 covariates", has_covariates=True),
    Case("20 traits, 10 covariates", "many", has_covariates=True),
    Case("one trait, from pgen", form="pgen"),
    Case("one log-normal trait", "log-normal"),
    Case("one trait, `--test additive`", test="additive"),
]
LOGISTIC = Case("10% cases, 10 covariates", "cases", has_covariates=True, peer_share=0.05)
SMALL = Case("40 traits, 20 covariates, one thread", "many", has_covariates=True, threads=1)


def run(*command: object, repeats: int = 1, **environment: str) -> tuple[float, int]:
    """The best time, and the peak memory in bytes. Runs of over 10 s are not repeated."""
    times: list[float] = []
    while len(times) < repeats and min(times, default=0) < 10:
        start = time.perf_counter()
        with subprocess.Popen(
            map(str, command), stdout=subprocess.DEVNULL, env=os.environ | environment
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
    return min(times), 1024 * usage.ru_maxrss


def simulate(
    folder: Path,
    samples: int,
    variants: int,
    traits: int = 20,
    covariates: int = 10,
    plink2: str = "plink2",
) -> Path:
    """The files' prefix. Those of an earlier run are kept."""
    prefix = folder / f"{samples}x{variants}"
    if prefix.with_suffix(".covariates").exists():
        return prefix
    run(plink2, "--dummy", samples, variants, MISSING, "--seed", 1, "--out", prefix)
    run(plink2, "--pfile", prefix, "--make-bed", "--out", prefix)
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(samples, covariates))
    Y = 0.3 * Z[:, :1] + rng.normal(size=(samples, traits))
    first = Y[:, :1]
    cases = 1 + (first > np.quantile(first, 0.9))
    tables = {
        "normal": first,
        "log-normal": np.exp(first),
        "cases": cases,
        "many": Y,
        "covariates": Z,
    }
    for name, table in tables.items():
        with prefix.with_suffix(f".{name}").open("w") as file:
            print("#IID", *(f"{name[0]}{k}" for k in range(table.shape[1])), sep="\t", file=file)
            for k, row in enumerate(table.round(6).tolist()):
                print(f"per{k}", *row, sep="\t", file=file)
    os.sync()
    return prefix


def compare(prefix: Path, case: Case, plink2: str) -> None:
    samples, variants = map(int, prefix.name.split("x"))
    genotypes = prefix.with_suffix(f".{case.form}")
    shared = ["--pheno", prefix.with_suffix(f".{case.traits}"), "--threads", case.threads]
    shared += ["--covar", prefix.with_suffix(".covariates")] * case.has_covariates
    version = subprocess.check_output([plink2, "--version"], text=True)
    year = version.split(")")[0].split()[-1]
    glm = ["hide-covar"] if case.has_covariates else ["allow-no-covars"]
    # The fastest settings: covariates leave the trait once, and not again for each variant.
    if case.has_covariates and case.traits != "cases" and int(year) >= 2026:
        glm += ["qt-residualize"]
    peer = [plink2, f"--{case.form[0]}file", prefix, "--no-psam-pheno", "--glm", *glm]
    peer += ["--to", f"snp{round(case.peer_share * variants) - 1}"] * (case.peer_share < 1)
    ours = (
        sys.executable,
        "-m",
        "depstat",
        "gwas",
        genotypes,
        "--test",
        case.test,
        "--force",
        "--quiet",
    )
    with TemporaryDirectory() as out, genotypes.open("rb") as file:
        while file.read(2**24):  # into the page cache
            pass
        seconds, memory = run(*ours, *shared, "--out", f"{out}/scan.tsv", repeats=3)
        theirs = run(*peer, *shared, "--out", f"{out}/glm", repeats=3, **PEER_ENVIRONMENT)[0]
    theirs /= case.peer_share
    print_row(
        *(f"{samples:,} × {variants:,}", case.title, duration(seconds), f"{memory / 1e6:.0f} MB"),
        *(f"{duration(theirs)} ({year})", f"{theirs / seconds:.1f}x"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="words in the rows to run, such as 60,000")
    parser.add_argument(
        "--plink2", default=os.environ.get("PLINK2", "plink2"), help="a current one"
    )
    parser.add_argument("--small-plink2", default="plink2", help="a second one for the last row")
    parser.add_argument("--folder", type=Path, help="where to keep the data between runs")
    args = parser.parse_args()
    shapes = (60_000, 60_000), (10_000, 500_000), (500_000, 10_000)
    rows = [(shape, case, args.plink2) for shape in shapes for case in CASES]
    rows += [((10_000, 200_000), LOGISTIC, args.plink2)]
    rows += [
        ((500, 20_000, 40, 20), SMALL, each)
        for each in dict.fromkeys([args.plink2, args.small_plink2])
    ]
    print_setting()
    print_header("samples × variants", "scan", "depstat", "memory", "plink2", "speed-up")
    with nullcontext(args.folder) if args.folder else TemporaryDirectory() as folder:
        for shape, case, plink2 in rows:
            if all(word in f"{shape[0]:,} × {shape[1]:,} {case.title}" for word in args.filters):
                compare(simulate(Path(folder), *shape, plink2=args.plink2), case, plink2)


if __name__ == "__main__":
    main()

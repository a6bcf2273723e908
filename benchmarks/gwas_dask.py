"""Times `depstat gwas` on two Dask workers beside one process, and estimates a biobank's scan."""

import argparse
import filecmp
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import LocalCluster

from depstat._gwas.formats import open_genotypes
from gwas import run, simulate
from timing import duration, print_header, print_row, print_setting

TARGET = 1.3
BIOBANK_SAMPLES, BIOBANK_VARIANTS = 500_000, 10**7


def scan(prefix: Path, output: str, *options: object) -> float:
    command = (
        sys.executable,
        "-m",
        "depstat",
        "gwas",
        prefix.with_suffix(".bed"),
        "--force",
        "--quiet",
    )
    trait = "--pheno", prefix.with_suffix(".normal")
    return run(*command, *trait, "--out", prefix.parent / output, *options, repeats=3)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=500_000, help="at 10,000 samples")
    variants = parser.parse_args().variants
    print_setting()
    with (
        TemporaryDirectory() as name,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=name,
        ) as cluster,
    ):
        folder = Path(name)
        ways = {
            "one.tsv": ("--threads", 2),
            "dask.tsv": ("--scheduler", cluster.scheduler_address),
        }
        titles = "samples", "variants", "one process, two threads", "two workers"
        print_header(*titles, f"ratio (target {TARGET})")
        for samples in (10_000, BIOBANK_SAMPLES):
            count = variants * 10_000 // samples
            prefix = simulate(folder, samples, count)
            times = [scan(prefix, output, *options) for output, options in ways.items()]
            if not filecmp.cmp(*(folder / output for output in ways), shallow=False):
                sys.exit("the outputs differ")
            ratio = f"{times[1] / times[0]:.2f}"
            print_row(f"{samples:,}", f"{count:,}", *map(duration, times), ratio)
        # A tenth of the variants has the same cost of starting, which the difference cancels.
        tenths = [scan(prefix, out, *options, "--chunk", "1/10") for out, options in ways.items()]
        block = open_genotypes(prefix.with_suffix(".bed"), False).block_size(1 / 4)
    print(f"\nAt {BIOBANK_SAMPLES:,} samples, with the file in the page cache:")
    titles = "on", "starting", f"a block of {block} variants", "machines"
    print_header(*titles, f"ESTIMATE for {BIOBANK_VARIANTS:,} variants")
    for way, machines, whole, tenth in zip(
        ("one process", "two workers a machine"), (1, 100), times, tenths, strict=True
    ):
        each = (whole - tenth) / (count - count // 10)
        if each <= 0:
            sys.exit("too few variants to tell a block's cost from noise")
        start = whole - each * count
        estimate = start + each * BIOBANK_VARIANTS / machines
        print_row(way, duration(start), duration(each * block), machines, f"{estimate:,.0f} s")
    print("\nThe estimates assume that storage and the client keep up.")


if __name__ == "__main__":
    main()

"""Times whole default scans of relatives beside BOLT-LMM and GEMMA, and compares their results.

BOLT-LMM is fastest on the OpenMP build of OpenBLAS, which is Debian's libopenblas0-openmp.
"""

import argparse
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from depstat._runtime.native import core
from gwas import PEER_ENVIRONMENT, run
from relatives import CHROMOSOMES, mouse_file, sibships
from timing import THREADS, duration, print_header, print_row, print_setting

#: Variants are simulated so many at a time. The trait has some large effects among those.
BATCH, CAUSAL = 2000, 160


def simulate(parent: Path, samples: int, variants: int, size: int) -> Path:
    """Sibships of that size, and a trait that has no cause if it is 1. Earlier files are kept."""
    prefix = parent / f"sibships{size}_{samples}x{variants}"
    if prefix.with_suffix(".pheno").exists():
        return prefix
    rng, each, width = np.random.default_rng(0), variants // CHROMOSOMES, -(-samples // 4)
    prefix.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01")
    shape = CHROMOSOMES, variants // BATCH, BATCH // CHROMOSOMES, width
    rows = np.memmap(prefix.with_suffix(".bed"), np.uint8, "r+", 3, shape)
    trait = rng.normal(size=samples) * np.sqrt(0.4)
    for batch in range(variants // BATCH):
        counts = sibships(batch + 1, samples, BATCH, size=size).counts
        rows[:, batch] = core.pack_genotypes(counts, THREADS).reshape(CHROMOSOMES, -1, width)
        if batch < 2 and size > 1:
            # The first batch has the large effects, and the second the polygenic background.
            own = counts[:, :: BATCH // CAUSAL][:, :CAUSAL] if batch == 0 else counts[:, ::2]
            own = (own - own.mean(axis=0, dtype=np.float32)) / own.std(axis=0, dtype=np.float32)
            signs = rng.choice(np.float32([-1, 1]), own.shape[1])
            trait += own @ signs * np.sqrt((0.45, 0.15)[batch] / own.shape[1])
    causal = {k // 100 * each + k % 100 for k in range(0, BATCH, BATCH // CAUSAL)[:CAUSAL]}
    names = (f"{'causal' if k in causal else 'snp'}{k}" for k in range(variants))
    bim = (
        f"{1 + k // each}\t{name}\t{k % each / each:.6f}\t{1 + k % each * 10**8 // each}\tA\tC\n"
        for k, name in enumerate(names)
    )
    prefix.with_suffix(".bim").write_text("".join(bim))
    prefix.with_suffix(".fam").write_text("".join(f"{k} {k} 0 0 1 -9\n" for k in range(samples)))
    lines = (f"{k} {k} {value:.6f}\n" for k, value in enumerate(trait))
    prefix.with_suffix(".pheno").write_text("FID IID y\n" + "".join(lines))
    rows.flush()
    return prefix


def scan(prefix: Path, *more: object, repeats: int = 1) -> tuple[float, int]:
    files = "--pheno", prefix.with_suffix(".pheno"), "--out", prefix.with_suffix(".tsv")
    command = sys.executable, "-m", "depstat", "gwas", prefix, *files, "--force", "--quiet"
    return run(*command, "--threads", THREADS, *more, repeats=repeats)


def table(path: Path | str, key: str) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t").set_index(key)


def beside_bolt(folder: Path) -> None:
    prefix = simulate(folder, 10_000, 50_000, 4)
    seconds, memory = scan(prefix, repeats=3)
    files = f"--bfile={prefix}", f"--phenoFile={prefix}.pheno", f"--statsFile={prefix}.bolt"
    options = "--phenoCol=y", "--lmmInfOnly", f"--numThreads={THREADS}"
    theirs = run("bolt", *files, *options, **PEER_ENVIRONMENT)[0]
    print_header("10,000 × 50,000", "time", "power at 5e-8", "mean -log10 p at the causal variants")
    for name, time, p in (
        (f"depstat, {memory / 1e6:.0f} MB", seconds, table(f"{prefix}.tsv", "ID").P_ADD),
        (
            f"BOLT-LMM, {theirs / seconds:.0f}x",
            theirs,
            table(f"{prefix}.bolt", "SNP").P_BOLT_LMM_INF,
        ),
    ):
        p = p[p.index.str.startswith("causal")]
        print_row(name, duration(time), f"{np.mean(p <= 5e-8):.1%}", f"{-np.log10(p).mean():.2f}")


def gemma(tested: Path, kinship: Path) -> tuple[float, pd.DataFrame]:
    out = "-outdir", tested.parent, "-o", "gemma"
    seconds = run("gemma", "-bfile", kinship, "-gk", 2, *out)[0]
    matrix = tested.parent / "gemma.sXX.txt"
    seconds += run("gemma", "-bfile", tested, "-k", matrix, "-lmm", 1, *out)[0]
    return seconds, table(tested.parent / "gemma.assoc.txt", "rs")


def write_mice(prefix: Path, column: int, chosen: object = slice(None)) -> Path:
    bim = np.array(mouse_file("bim").splitlines(keepends=True))
    rows = np.frombuffer(mouse_file("bed")[3:], np.uint8).reshape(len(bim), -1)
    prefix.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + rows[chosen].tobytes())
    prefix.with_suffix(".bim").write_bytes(b"".join(bim[chosen]))
    fam = [line.split() for line in mouse_file("fam").decode().splitlines()]
    prefix.with_suffix(".fam").write_text("".join(f"{' '.join(f[:5])} {f[column]}\n" for f in fam))
    lines = (f"{f[0]} {f[1]} {f[column]}\n" for f in fam)
    prefix.with_suffix(".pheno").write_text("FID IID y\n" + "".join(lines))
    return prefix


def beside_gemma(folder: Path) -> None:
    titles = "depstat", "GEMMA", "GEMMA, each chromosome left out", "correlation of -log10 p"
    print_header("mice", *titles, "our leads on the chromosomes with hits", "GEMMA's")
    codes = np.array([line.split()[0] for line in mouse_file("bim").splitlines()])
    for name, column in (("CD8", 5), ("MCH", 10)):
        whole = write_mice(folder / name, column)
        seconds, default = scan(whole, repeats=3)[0], gemma(whole, whole)[0]
        parts = [
            gemma(
                *(write_mice(folder / f"part{k}", column, (codes == c) ^ k) for k in (False, True))
            )
            for c in dict.fromkeys(codes)
        ]
        both = pd.concat([own for _, own in parts]).join(table(f"{whole}.tsv", "ID"))
        logs = -np.log10(both[["P_ADD", "p_wald"]])
        leads = [
            ", ".join(f"{own.chr[k]}:{own.ps[k] / 1e6:.1f}" for k in own.groupby("chr")[p].idxmin())
            for p in logs
            for own in [both[both[p] <= 5e-8]]
        ]
        times = map(duration, (seconds, default, sum(time for time, _ in parts)))
        print_row(name, *times, f"{logs.corr().iloc[0, 1]:.3f}", *leads)


def alone(folder: Path) -> None:
    print_header("sibships", "time", "memory")
    for samples, variants in ((100_000, 50_000), (100_000, 100_000)):
        seconds, memory = scan(simulate(folder, samples, variants, 4))
        print_row(f"{samples:,} × {variants:,}", duration(seconds), f"{memory / 1e6:.0f} MB")


def check(folder: Path) -> None:
    print_header("unrelated", "`--mixed no`", "default", "cost of the check")
    for samples, variants in ((10_000, 200_000), (60_000, 40_000)):
        prefix = simulate(folder, samples, variants, 1)
        without, default = (scan(prefix, "--mixed", own, repeats=7)[0] for own in ("no", "auto"))
        shape = f"{samples:,} × {variants:,}"
        print_row(shape, duration(without), duration(default), f"{default / without - 1:.0%}")


def main() -> None:
    parts = {"bolt": beside_bolt, "gemma": beside_gemma, "alone": alone, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument("--folder", help="keep the simulated files here")
    args = parser.parse_args()
    print_setting()
    with nullcontext(args.folder) if args.folder else TemporaryDirectory() as folder:
        for name in args.parts or parts:
            if name != "gemma" or os.environ.get("DEPSTAT_DATA"):
                parts[name](Path(folder))


if __name__ == "__main__":
    main()

"""Times whole processes of `depstat gwas` beside `plink2 --glm`, on imputed dosages."""

import argparse
import os
import sys
import time
import zlib
from contextlib import nullcontext
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gwas import PEER_ENVIRONMENT, run
from timing import THREADS, duration, print_header, print_row, print_setting

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from bgen_files import compressed, probabilities, write_bgen

#: Only so many genotypes are simulated, and their variants repeat.
DISTINCT_GENOTYPES = 12_000_000
FILES = {"BGEN, zlib": "zlib.bgen", "BGEN, zstd": "zstd.bgen", "pgen": "imputed.pgen"}


def imputed(rng: np.random.Generator, samples: int) -> bytes:
    """Posteriors from a noisy look at each haplotype, in 8 bits. Frequencies are 0.2% to 50%."""
    frequency, signal = np.exp(rng.uniform(np.log(0.002), np.log(0.5))), rng.uniform(3, 7)
    seen = signal * (rng.random((2, samples)) < frequency) + rng.normal(size=(2, samples))
    first, second = 1 / (1 + (1 / frequency - 1) * np.exp(signal * (signal / 2 - seen)))
    none, not_two = np.rint(255 * (1 - first) * (1 - second)), np.rint(255 * (1 - first * second))
    return probabilities(np.column_stack([none, not_two - none]), np.full(samples, 2))


def simulate(parent: Path, samples: int, variants: int, plink2: str) -> Path:
    """The files' folder. Those of an earlier run are kept."""
    folder = parent / f"imputed{samples}x{variants}"
    if (folder / "half").exists():
        return folder
    folder.mkdir(exist_ok=True)
    rng, ids = np.random.default_rng(0), [f"per{k}" for k in range(samples)]
    distinct = [imputed(rng, samples) for _ in range(DISTINCT_GENOTYPES // samples)]
    sites = [("1", 100 * k + 1, f"snp{k}", "AC") for k in range(variants)]
    for compression, name in enumerate(["zlib.bgen", "zstd.bgen"], 1):
        stored = cycle([compressed(data, compression) for data in distinct])
        write_bgen(folder / name, sites, islice(stored, variants), ids, compression)
    convert = "--bgen", folder / "zstd.bgen", "ref-first", "--make-pgen", "--memory", 4000
    run(plink2, *convert, "--out", folder / "imputed")
    rows = (f"{name}\t{y:.6f}\n" for name, y in zip(ids, rng.normal(size=samples), strict=True))
    (folder / "trait").write_text("#IID\ty\n" + "".join(rows))
    (folder / "half").write_text("\n".join(["#IID", *rng.permutation(ids)[::2], ""]))
    os.sync()
    return folder


def compare(folder: Path, shape: str, form: str, keeps_half: bool, plink2: str) -> None:
    path = folder / FILES[form]
    shared = ["--pheno", folder / "trait", "--threads", THREADS]
    shared += ["--keep", folder / "half"] * keeps_half
    given = ["--pfile", path.with_suffix("")] if form == "pgen" else ["--bgen", path, "ref-first"]
    peer = [plink2, *given, "--no-psam-pheno", "--memory", 4000, "--glm", "allow-no-covars"]
    ours = sys.executable, "-m", "depstat", "gwas", path, "--force", "--quiet"
    with TemporaryDirectory() as out, path.open("rb") as file:
        while file.read(2**24):  # into the page cache
            pass
        seconds, memory = run(*ours, *shared, "--out", f"{out}/scan.tsv", repeats=3)
        repeats = 3 if form == "pgen" else 1
        theirs = run(*peer, *shared, "--out", f"{out}/glm", repeats=repeats, **PEER_ENVIRONMENT)[0]
    print_row(
        *(shape, form + ", `--keep` of half" * keeps_half, duration(seconds)),
        *(f"{memory / 1e6:.0f} MB", duration(theirs), f"{theirs / seconds:.1f}x"),
    )


def compare_libraries(folder: Path, samples: int, count: int = 1000) -> None:
    import deflate
    import pgenlib
    from bgen import BgenReader

    from depstat._gwas.formats import open_genotypes

    def ours(name: str):
        source = open_genotypes(folder / name, False)
        return lambda: sum(map(len, source.blocks(0, count)))

    def each(read):
        return lambda: sum(len(read(k)) for k in range(count))

    bgen, pgen = BgenReader(folder / "zlib.bgen"), pgenlib.PgenReader(bytes(folder / FILES["pgen"]))
    rng, row = np.random.default_rng(0), np.empty(samples, np.float32)
    packed = [zlib.compress(imputed(rng, samples)) for _ in range(50)] * (count // 50)
    size = len(zlib.decompress(packed[0]))
    readers = {
        "BGEN, zlib: depstat": ours("zlib.bgen"),
        "BGEN, zlib: `bgen`, to floats": each(lambda k: bgen[k].probabilities),
        "inflating alone: `deflate`": lambda: all(deflate.zlib_decompress(z, size) for z in packed),
        "inflating alone: `zlib`": lambda: all(zlib.decompress(z, bufsize=size) for z in packed),
        "BGEN, zstd: depstat": ours("zstd.bgen"),
        "pgen: depstat": ours(FILES["pgen"]),
        "pgen: `pgenlib`, to floats": each(lambda k: pgen.read_dosages(k, row) or row),
    }
    print_header("reader", "ns a genotype, on one thread")
    for title, read in readers.items():
        read()
        start = time.process_time()
        read()
        print_row(title, f"{(time.process_time() - start) / (count * samples) * 1e9:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="words in the rows to run, such as pgen")
    parser.add_argument(
        "--plink2", default=os.environ.get("PLINK2", "plink2"), help="a current one"
    )
    parser.add_argument("--folder", type=Path, help="where to keep the data between runs")
    args = parser.parse_args()
    usual, large = (60_000, 40_000), (500_000, 1000)
    rows = [(usual, form, False) for form in FILES]
    rows += [(usual, form, True) for form in ("BGEN, zlib", "pgen")]
    rows += [(large, form, False) for form in ("BGEN, zlib", "pgen")]
    print_setting()
    print_header("samples × variants", "file", "depstat", "memory", "plink2", "speed-up")
    with nullcontext(args.folder) if args.folder else TemporaryDirectory() as parent:
        for shape, form, keeps_half in rows:
            title = f"{shape[0]:,} × {shape[1]:,}"
            words = f"{title} {form} {'half' if keeps_half else 'all'}"
            if all(word in words for word in args.filters):
                folder = simulate(Path(parent), *shape, args.plink2)
                compare(folder, title, form, keeps_half, args.plink2)
        if all(word in "readers" for word in args.filters):
            compare_libraries(simulate(Path(parent), *usual, args.plink2), usual[0])


if __name__ == "__main__":
    main()

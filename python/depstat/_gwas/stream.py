"""Running a scan through a whole source, while other threads read ahead and write behind."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .._options import Data, check_flag
from .._progress import progress_bar
from .genotypes import Genotypes, Matrix
from .joining import is_path
from .plink import Bed, Pgen
from .scanner import Rows, Scanner
from .vcf import Vcf


def open_genotypes(genotypes: Data, hard_calls: bool) -> Genotypes:
    check_flag("hard_calls", hard_calls)
    if not is_path(genotypes):
        return Matrix(genotypes)
    path = Path(genotypes)
    name = path.name.lower()
    if name.endswith(".bed"):
        return Bed(path)
    if name.endswith(".pgen"):
        return Pgen(path, hard_calls)
    if name.endswith((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")):
        return Vcf(path, hard_calls)
    raise ValueError(f"cannot read {path}: name a .bed, .pgen, .vcf, .vcf.gz or .bcf file")


def stream(
    source: Genotypes,
    scanners: Sequence[Scanner],
    take: Callable[[int, Rows], None],
    progress: bool | None,
) -> None:
    """Calls take(k, rows) for each block in order, and each scanner's number k."""
    from concurrent.futures import ThreadPoolExecutor

    blocks, done = source.blocks(), 0
    with (
        progress_bar(progress, "Scanning") as report,
        ThreadPoolExecutor(1) as reader,
        ThreadPoolExecutor(1) as writer,
    ):
        reading, writing = reader.submit(next, blocks, None), writer.submit(lambda: None)
        while block := reading.result():
            reading = reader.submit(next, blocks, None)
            for k, scanner in enumerate(scanners):
                rows = scanner.rows(block)
                writing.result()
                writing = writer.submit(take, k, rows)
            done += len(block.packed)
            if report and source.variant_count:
                report(done / source.variant_count)
        writing.result()
    if not done:
        raise ValueError(f"{source.paths[0] if source.paths else 'genotypes'} has no variants")

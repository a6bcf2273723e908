"""Running a scan through a whole source, with a block for each thread."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

from .._runtime.progress import progress_bar
from .._runtime.threads import thread_map
from .formats.source import Chunk, Genotypes, Piece
from .job import Job, Scanned


def _scan_here(source: Genotypes, chunk: Chunk, job: Job) -> Generator[Scanned, None, None]:
    """A thread reads, scans and formats its block while that is in its cache."""
    threads = job.settings.threads
    is_one_block = chunk.stop is not None and chunk.stop - chunk.start <= source.block_size()

    def numbered() -> Iterator[tuple[int, Piece]]:
        start = chunk.start
        for piece in source.pieces(start, chunk.stop):
            yield start, piece
            start += len(piece)

    def scan(item: tuple[int, Piece]) -> Scanned:
        start, piece = item
        return job.scan(piece.read(), start, threads if is_one_block else 1)

    with thread_map(1 if is_one_block else threads) as each:
        yield from each(scan, numbered())


def stream(
    source: Genotypes,
    chunk: Chunk,
    job: Job,
    take: Callable[[int, Any], None],
    progress: bool | None,
    client: Any = None,
) -> None:
    """Calls take(k, finished rows) for each block in order, and each trait's number k."""
    if client is None:
        blocks = _scan_here(source, chunk, job)
    else:
        from .cluster import scan_on

        blocks = scan_on(client, source, chunk, job)
    done = 0
    with progress_bar(progress, "Scanning") as report, closing(blocks):
        for count, results in blocks:
            for k, result in enumerate(results):
                take(k, result)
            done += count
            if report and chunk.stop:
                report(done / (chunk.stop - chunk.start))
    if not done and not chunk.start:
        raise ValueError(f"{source.paths[0] if source.paths else 'genotypes'} has no variants")

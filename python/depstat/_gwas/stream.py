"""Running a scan through a whole source, while other threads read ahead and write behind."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from .._runtime.progress import progress_bar
from .formats.source import Chunk, Genotypes
from .job import Job
from .scanner import Scanner


def _scan_here(
    source: Genotypes,
    chunk: Chunk,
    job: Job,
    take: Callable[[int, Any], None],
    advance: Callable[[int], None],
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    scanners = [Scanner(trait, job.settings) for trait in job.traits]
    blocks, start = source.blocks(chunk.start, chunk.stop), chunk.start
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading, writing = reader.submit(next, blocks, None), writer.submit(lambda: None)
        while block := reading.result():
            reading = reader.submit(next, blocks, None)
            for k, scanner in enumerate(scanners):
                rows = scanner.rows(block)
                writing.result()
                writing = writer.submit(lambda k, *made: take(k, job.finish(*made)), k, rows, start)
            start += len(block)
            advance(len(block))
        writing.result()


def stream(
    source: Genotypes,
    chunk: Chunk,
    job: Job,
    take: Callable[[int, Any], None],
    progress: bool | None,
    client: Any = None,
) -> None:
    """Calls take(k, finished rows) for each block in order, and each trait's number k."""
    done = 0
    with progress_bar(progress, "Scanning") as report:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if report and chunk.stop:
                report(done / (chunk.stop - chunk.start))

        if client is None:
            _scan_here(source, chunk, job, take, advance)
        else:
            from .cluster import scan_on

            with closing(scan_on(client, source, chunk, job)) as blocks:
                for count, results in blocks:
                    for k, result in enumerate(results):
                        take(k, result)
                    advance(count)
    if not done and not chunk.start:
        raise ValueError(f"{source.paths[0] if source.paths else 'genotypes'} has no variants")

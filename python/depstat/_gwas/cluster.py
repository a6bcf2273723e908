"""Scanning on the workers of a Dask cluster."""

import logging
import time
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .._runtime.extras import require
from .._runtime.version import __version__
from .formats.source import Chunk, Genotypes, Piece, Span
from .job import Job, Scanned
from .scanner import Scanner

distributed = require("distributed", "dask")

#: With many samples a block has few variants, and a task for each would swamp the scheduler.
TASK_VARIANTS, TASK_BLOCKS = 2**13, 32
#: Blocks that the client has to read and send. More would only fill the scheduler's memory.
MAX_SENT_BLOCKS = 32


def connect(address: str) -> Any:
    """For the command, which reports a lost scheduler in one line."""
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None


def _stamp(path: Path) -> tuple[int, int]:
    """In whole seconds, which every file system keeps."""
    status = path.stat()
    return status.st_size, int(status.st_mtime)


class _ScanPlugin(distributed.WorkerPlugin):  # type: ignore[misc, name-defined]
    """A job on one worker. Dask gives a plugin to each worker once, and to those that join."""

    def __init__(self, job: Job, source: Genotypes) -> None:
        self._job, self._version = job, __version__
        self._stamps = {path.absolute(): _stamp(path) for path in source.paths}

    def setup(self, worker: Any) -> None:
        self._address = worker.address
        settings = replace(self._job.settings, threads=worker.state.nthreads)
        self._job = replace(self._job, scanner=Scanner(self._job.traits, settings))

    def _check(self, file: Path) -> None:
        worker = f"the Dask worker {self._address}"
        try:
            stamp = _stamp(file)
        except OSError as error:
            raise OSError(
                f"{worker} cannot read {file} ({error.strerror}); every worker needs the file at "
                "that path"
            ) from None
        if stamp != self._stamps[file]:
            raise OSError(
                f"{worker} sees another {file}, of a different size or time; a copy must keep the "
                "time, as with cp -p"
            )

    def scan(self, start: int, pieces: list[Piece]) -> Iterator[Scanned]:
        if __version__ != self._version:
            raise ImportError(
                f"the Dask worker {self._address} has depstat {__version__}, but the "
                f"client has {self._version}"
            )
        for piece in pieces:
            if isinstance(piece, Span):
                self._check(piece.file)
            yield self._job.scan(piece.read(), start, 1)
            start += len(piece)


def _task(name: str, start: int, pieces: list[Piece]) -> list[Scanned]:
    return list(distributed.get_worker().plugins[name].scan(start, pieces))


def _scan(client: Any, name: str, source: Genotypes, chunk: Chunk) -> Iterator[Scanned]:
    pieces = source.pieces(chunk.start, chunk.stop)
    start, threads, due = chunk.start, 0, 0.0
    futures: deque[Any] = deque()
    try:
        for piece in pieces:
            if time.monotonic() >= due:
                threads, is_first = sum(client.nthreads().values()), not due
                due = time.monotonic() + 1
                if is_first and not threads:
                    warnings.warn("the Dask cluster has no workers yet; waiting", stacklevel=5)
            window, some = 2 * threads + 2, [piece]
            # Tasks shrink towards the end, so that the workers finish together.
            left = min(
                TASK_VARIANTS, (chunk.stop - start) // window if chunk.stop else TASK_VARIANTS
            )
            most = min(TASK_BLOCKS, left // len(piece))
            while len(some) < most and isinstance(some[-1], Span) and (more := next(pieces, None)):
                some.append(more)
            seeks = isinstance(some[-1], Span)
            # As a partial, or Dask would search the arguments for futures.
            task = partial(_task, name, start, some)
            futures.append(client.submit(task, key=f"{name}-{start}", priority=-start))
            start += sum(map(len, some))
            while len(futures) >= (window if seeks else min(window, MAX_SENT_BLOCKS)):
                yield from futures[0].result()
                futures.popleft().release()
        while futures:
            yield from futures[0].result()
            futures.popleft().release()
    finally:
        for future in futures:
            future.release()


def scan_on(
    client: Any, source: Genotypes, chunk: Chunk, job: Job
) -> Generator[Scanned, None, None]:
    """The blocks in order. Dask runs those of a worker that dies again."""
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    name = f"depstat-gwas-{uuid.uuid4().hex}"
    try:
        plugin = _ScanPlugin(job, source)
        client.register_plugin(plugin, name=name)
        yield from _scan(client, name, source, chunk)
    except distributed.KilledWorker as error:
        raise OSError(
            f"{error.allowed_failures + 1} Dask workers died on the same block, perhaps for lack "
            "of memory; see their logs"
        ) from None
    except CancelledError as error:
        raise OSError(f"the Dask scheduler was lost, or cancelled the scan: {error}") from None
    finally:
        # The cluster may be gone, and that must not hide the first error.
        with suppress(Exception):
            if client.status == "running":
                client.unregister_worker_plugin(name)

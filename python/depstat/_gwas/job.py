"""A scan: what it does to each block, wherever it runs, and what its rows depend on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._runtime.native import core
from .._runtime.options import Data, thread_count
from .chromosomes import chromosome_set
from .formats import open_genotypes
from .formats.source import Block, Chunk, Genotypes, chunk_of
from .samples.traits import SampleTables, Trait, read_traits
from .scanner import Rows, Scanner, Settings

#: A block's number of variants, and its finished rows for each trait.
Scanned: TypeAlias = tuple[int, list[Any]]


def _as_they_are(rows: Rows, start: int) -> Rows:
    return rows


@dataclass(frozen=True)
class Job:
    traits: Sequence[Trait]
    settings: Settings
    #: Takes a block's rows and the number of its first variant. On a cluster, workers call it.
    finish: Callable[[Rows, int], Any] = _as_they_are

    def scan(self, scanner: Scanner, block: Block, start: int, threads: int) -> Scanned:
        return len(block), [self.finish(rows, start) for rows in scanner.rows(block, threads)]


def prepare_scan(
    genotypes: Data,
    tables: SampleTables,
    *,
    test: str,
    b: float,
    filters: tuple[float, int, float],
    hard_calls: bool,
    autosomes: int | None,
    chunk: tuple[int, int] | None,
    n_threads: int | None,
) -> tuple[Genotypes, Chunk, Job, dict[str, str]]:
    """Last comes why each trait that the job lacks cannot be scanned.

    `filters` are `min_maf`, `min_mac` and `max_missing`.
    """
    source = open_genotypes(genotypes, hard_calls)
    part, chromosomes = chunk_of(source, chunk), chromosome_set(source, autosomes)
    threads = thread_count(n_threads) or core.default_threads()
    settings = Settings(*filters, chromosomes, threads, test, b)
    traits, faults = read_traits(source.samples, tables)
    source.trait_count = len(traits)
    return source, part, Job(traits, settings), faults


def _digest(value: object) -> str:
    import hashlib

    if isinstance(value, np.ndarray):
        value = value.dtype.str, value.shape, hashlib.sha256(value.ravel("F").data).digest()
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _identity(path: Path) -> str:
    """Reading a terabyte to hash it would cost as much as scanning it."""
    status = path.stat()
    with path.open("rb") as file:
        return _digest((path.name, status.st_size, status.st_mtime_ns, file.read(2**16)))


def fingerprints(
    source: Genotypes, chunk: Chunk, traits: Sequence[Trait], settings: Settings
) -> Iterator[dict[str, Any]]:
    """For each trait, plain data under names that a message can show."""
    shared = {
        "the genotype files": list(map(_identity, source.paths)),
        "the size of a block": source.block_size(1),
        "chunk": chunk.title,
        **{name: _digest(value) for name, value in vars(settings).items() if name != "threads"},
    }
    # Traits share their strata, sexes and covariates.
    values = {id(value): value for trait in traits for value in vars(trait).values()}
    digests = {key: _digest(value) for key, value in values.items()}
    for trait in traits:
        yield shared | {f"the trait's {name}": digests[id(v)] for name, v in vars(trait).items()}

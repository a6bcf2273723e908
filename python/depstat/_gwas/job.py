"""A scan: what it does to each block, wherever it runs, and what its rows depend on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .formats.source import Block, Chunk, Genotypes
from .samples.traits import Trait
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

"""A scan: what it does to each block, wherever it runs, and what its rows depend on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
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
        content = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
        value = value.dtype.str, value.shape, hashlib.sha256(content).digest()
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _identity(path: Path) -> str:
    """Reading a terabyte to hash it would cost as much as scanning it."""
    status = path.stat()
    with path.open("rb") as file:
        return _digest((path.name, status.st_size, status.st_mtime_ns, file.read(2**16)))


def fingerprint(
    source: Genotypes, chunk: Chunk, trait: Trait, settings: Settings
) -> dict[str, Any]:
    """Plain data, under names that a message can show."""
    return {
        "the genotype files": list(map(_identity, source.paths)),
        "the size of a block": source.block_size(1),
        "chunk": chunk.title,
        **{f"the trait's {f.name}": _digest(getattr(trait, f.name)) for f in fields(trait)},
        **{
            f.name: _digest(getattr(settings, f.name))
            for f in fields(settings)
            if f.name != "threads"
        },
    }

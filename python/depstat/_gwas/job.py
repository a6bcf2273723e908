"""Setting up a scan: what it does to each block, wherever it runs, and what its rows depend on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from .._inference.plan import seed_of
from .._runtime.options import thread_count
from .._runtime.version import __version__
from .formats import open_genotypes
from .formats.source import Chunk, Genotypes, chunk_of
from .samples.traits import Trait, read_traits
from .scanner import Rows, Settings


def _as_they_are(rows: Rows, start: int) -> Rows:
    return rows


@dataclass(frozen=True)
class Job:
    traits: Sequence[Trait]
    settings: Settings
    #: Takes a block's rows and the number of its first variant. On a cluster, workers call it.
    finish: Callable[[Rows, int], Any] = _as_they_are


def prepare_scan(
    options: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[Genotypes, Chunk, Job]:
    """From the arguments of `gwas` by name, which are also the command's options."""
    values = {**options, "threads": thread_count(options["n_threads"])}
    values["seed"] = seed_of(options["rng"])
    settings = Settings(**{field.name: values[field.name] for field in fields(Settings)})
    source = open_genotypes(options["genotypes"], options["hard_calls"])
    traits = read_traits(source.samples, options, reading)
    return source, chunk_of(source, options["chunk"]), Job(traits, settings)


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
        "depstat's version": __version__,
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

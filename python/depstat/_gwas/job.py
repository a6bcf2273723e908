"""A scan: what it does to each block, wherever it runs, and what its rows depend on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._runtime.options import option_name
from .chromosomes import chromosome_set
from .condition import read_conditions
from .formats.source import Block, Chunk, Genotypes, Selection, chunk_of
from .mixed.choice import with_mixed_models
from .options import ScanOptions, picked
from .samples.joint import as_one
from .samples.predictions import Fits, Predictions
from .samples.traits import Trait, read_traits
from .scanner import Rows, Scanner, Settings
from .selection import Opener, selection_of

#: A block's number of variants, and its finished rows for each trait.
Scanned: TypeAlias = tuple[int, list[Any]]


def _as_they_are(rows: Rows, start: int) -> Rows:
    return rows


@dataclass(frozen=True)
class Job:
    scanner: Scanner
    #: Takes a block's rows and the number of its first variant. On a cluster, workers call it.
    finish: Callable[[Rows, int], Any] = _as_they_are

    @property
    def traits(self) -> Sequence[Trait]:
        return self.scanner.traits

    @property
    def settings(self) -> Settings:
        return self.scanner.settings

    def scan(self, block: Block, start: int, threads: int) -> Scanned:
        return len(block), [self.finish(rows, start) for rows in self.scanner.rows(block, threads)]


@dataclass(frozen=True)
class Scan:
    """One that is ready to run."""

    options: ScanOptions
    opener: Opener
    selection: Selection
    source: Genotypes
    chunk: Chunk
    job: Job
    #: Why each trait that the job lacks cannot be scanned.
    faults: dict[str, str]
    #: For the summary, which variants these are, unless they are all.
    titles: list[str]


def prepare_scan(options: ScanOptions) -> Scan:
    if options.sets is not None:
        unfit = {"joint": options.joint, "test": options.test != "omnibus"}
        for name in filter(unfit.get, unfit):
            raise ValueError(f"{option_name('sets')} takes no {option_name(name)}")
    opener, selection = picked(Opener, vars(options)), selection_of(options)
    source, left_out = opener.selected(selection)
    chunk = chunk_of(source, options.chunk if options.sets is None else None)
    derived = {
        "chromosomes": chromosome_set(source, options.autosomes),
        "threads": options.threads,
        "has_dosages": source.has_dosages,
    }
    settings = picked(Settings, vars(options) | derived)
    conditions = read_conditions(opener, options.condition)
    traits, faults = read_traits(source.samples, options, conditions)
    traits = [as_one(traits)] if options.joint else traits
    source.trait_count = len(traits)
    titles = list(filter(None, [left_out, chunk.title]))
    scanner = Scanner(traits, settings)
    traits = with_mixed_models(options, source, scanner)
    if any(trait.predictions for trait in traits):
        scanner = Scanner(traits, settings)
    return Scan(options, opener, selection, source, chunk, Job(scanner), faults, titles)


def _digest(value: object) -> str:
    import hashlib

    if isinstance(value, np.ndarray):
        value = value.dtype.str, value.shape, hashlib.sha256(value.ravel("F").data).digest()
    elif isinstance(value, Predictions):
        value = list(map(_digest, vars(value).values()))
    elif isinstance(value, Fits):
        value = list(map(_digest, value))
    elif isinstance(value, frozenset):
        value = sorted(value)
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _identity(path: Path) -> str:
    """Reading a terabyte to hash it would cost as much as scanning it."""
    status = path.stat()
    with path.open("rb") as file:
        return _digest((path.name, status.st_size, status.st_mtime_ns, file.read(2**16)))


def fingerprints(scan: Scan) -> Iterator[dict[str, Any]]:
    """For each trait, plain data under names that a message can show."""
    source, traits = scan.source, scan.job.traits
    chosen = scan.options.listed() | vars(scan.selection) | vars(scan.job.settings)
    shared = {
        "the genotype files": list(map(_identity, source.paths)),
        "the size of a block": source.block_size(),
        "chunk": scan.chunk.title,
        **{name: _digest(value) for name, value in chosen.items() if name != "threads"},
    }
    # Traits share their strata, sexes and covariates.
    values = {id(value): value for trait in traits for value in vars(trait).values()}
    digests = {key: _digest(value) for key, value in values.items()}
    is_given = scan.options.model is not None or scan.options.loco is not None
    for trait in traits:
        own = {f"the trait's {name}": digests[id(v)] for name, v in vars(trait).items()}
        # Another processor may round a fit otherwise, so only the decision to make one counts.
        given = own.pop("the trait's predictions")
        yield shared | own | {"the mixed model": given if is_given else bool(trait.predictions)}

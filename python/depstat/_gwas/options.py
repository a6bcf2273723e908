"""The options of a scan, which the function, the command and the journal share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .._runtime.native import core
from .._runtime.options import Data, thread_count
from .samples.traits import SampleTables

_Record = TypeVar("_Record")
_UNLISTED = {"unlisted": True}


def picked(kind: type[_Record], known: Mapping[str, Any]) -> _Record:
    """A dataclass from those of `known` that are its fields."""
    return kind(**{own.name: known[own.name] for own in fields(kind)})  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class CohortOptions(SampleTables):
    """Each is a keyword of `gwas` and `fit_model`, and a destination of the command's parser."""

    genotypes: Data = field(metadata=_UNLISTED)
    sample: Data = field(metadata=_UNLISTED)
    chromosomes: Data = field(metadata=_UNLISTED)
    extract: Data = field(metadata=_UNLISTED)
    exclude: Data = field(metadata=_UNLISTED)
    region: Data = field(metadata=_UNLISTED)
    condition: Data = field(metadata=_UNLISTED)
    autosomes: int | None = field(metadata=_UNLISTED)
    n_threads: int | None = field(metadata=_UNLISTED)
    progress: bool | None = field(metadata=_UNLISTED)
    hard_calls: bool

    @property
    def threads(self) -> int:
        return thread_count(self.n_threads) or core.default_threads()


@dataclass(frozen=True, kw_only=True)
class ScanOptions(CohortOptions):
    """One that has the name of a field of `Settings` goes there too."""

    sets: Data = field(metadata=_UNLISTED)
    chunk: tuple[int, int] | None = field(metadata=_UNLISTED)
    mixed: bool | str = field(metadata=_UNLISTED)
    model: Data = field(metadata=_UNLISTED)
    loco: Data = field(metadata=_UNLISTED)
    test: str
    b: float
    min_maf: float
    min_mac: int
    max_missing: float
    min_info: float
    hwe: float

    def listed(self) -> dict[str, Any]:
        """Those that a journal records as they are. Of the others it records what they lead to."""
        tables = {own.name for own in fields(SampleTables)}
        return {
            own.name: getattr(self, own.name)
            for own in fields(self)
            if own.name not in tables and not own.metadata
        }

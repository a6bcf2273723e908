"""Finding each set's variants among the genotypes, without reading any calls."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._runtime.options import Array, option_name
from ..formats.selecting import chromosome_key
from ..formats.source import Genotypes
from .definitions import Definition


class Members(NamedTuple):
    name: str
    chromosome: str
    position: int
    #: The variants' numbers in the source, ascending.
    numbers: Array
    #: How many of its IDs the genotypes lack.
    absent: int
    reason: str


def _hashes(ids: list[str]) -> Array:
    """An ID takes 8 bytes so, and two of a billion are hardly ever alike."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def _runs(firsts: Array, ends: Array) -> Array:
    sizes = ends - firsts
    return np.asarray(np.arange(sizes.sum()) + (ends - np.cumsum(sizes)).repeat(sizes))


def _ids(own: Definition) -> list[str]:
    """A file's dot stands for no ID."""
    return list(set(own.ids.split(",")) - {"", "."})


def find_members(
    sets: Mapping[str, Definition], source: Genotypes, is_human: bool
) -> list[Members]:
    """Memory goes only to the variants that some set has."""
    names = list(sets)
    each = [_hashes(_ids(own)) for own in sets.values()]
    sizes = list(map(len, each))
    order = np.argsort(wanted := np.concatenate(each))
    wanted, owners = wanted[order], np.arange(len(sets)).repeat(sizes)[order]
    is_found = np.zeros(len(wanted), bool)
    listed: dict[str, list[tuple[int, int, int]]] = {}
    for k, own in enumerate(sets.values()):
        for code, first, last in own.regions:
            listed.setdefault(chromosome_key(code, is_human), []).append((k, first, last))
    regions = {key: np.array(own).T for key, own in listed.items()}

    parts: list[list[Array]] = [[] for _ in names]
    places: list[dict[str, tuple[str, int]]] = [{} for _ in names]
    start, example = 0, "no variant"
    for variants in source.listings():
        codes, positions = np.array(variants["CHROM"], object), variants["POS"]
        if len(codes) and not start:
            example = f"{variants['ID'][0]!r} at {codes[0]}:{positions[0]}"
        for code in dict.fromkeys(variants["CHROM"]):
            rows, key = np.flatnonzero(codes == code), chromosome_key(code, is_human)
            if key in regions:
                rows = rows[np.argsort(positions[rows], kind="stable")]
                holders, firsts, lasts = regions[key]
                ends = (
                    positions[rows].searchsorted(firsts),
                    positions[rows].searchsorted(lasts, "right"),
                )
                holders, rows = holders.repeat(ends[1] - ends[0]), rows[_runs(*ends)]
            else:
                hashes = _hashes(variants["ID"])[rows]
                ends = wanted.searchsorted(hashes), wanted.searchsorted(hashes, "right")
                is_found[matches := _runs(*ends)] = True
                holders, rows = owners[matches], rows.repeat(ends[1] - ends[0])
            order = np.argsort(holders, kind="stable")
            found, cuts = np.unique(holders[order], return_index=True)
            for k, some in zip(found.tolist(), np.split(rows[order], cuts[1:]), strict=False):
                parts[k].append(start + some)
                places[k].setdefault(key, (code, int(positions[some[0]])))
        start += len(codes)
    if not any(parts):
        own = sets[names[0]]
        sought = "{}:{}-{}".format(*own.regions[0]) if own.regions else repr(own.ids.split(",")[0])
        raise ValueError(
            f"no set of {option_name('sets')} has a variant: {names[0]!r} starts with {sought}, "
            f"and the genotypes with {example}"
        )

    def members(k: int, absent: int) -> Members:
        given, known = sets[names[k]].place, list(places[k].values())
        code, position = known[0] if known else given
        reason = "several chromosomes" if known[1:] else "" if known else "no variants"
        numbers = np.unique(np.concatenate([np.empty(0, np.int64), *parts[k]]))
        return Members(names[k], code, given[1] if given[0] else position, numbers, absent, reason)

    absent = np.bincount(owners[~is_found], minlength=len(names)).tolist()
    return [members(k, count) for k, count in enumerate(absent)]

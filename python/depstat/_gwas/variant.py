"""Finding one variant of a scan again, and drawing the trait by its genotypes."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._plots.canvas import AS_TEXT, axes_for, shortened
from .._plots.groups import plot_numbers, plot_shares
from .._runtime.options import Array, Data
from .chromosomes import ChromosomeSet
from .display import p_text, variant_name
from .formats import names_files
from .formats.source import SKIP_REASONS, Block, Genotypes, Selection
from .haploids import without_heterozygotes
from .samples.sexes import MALE
from .samples.traits import Trait
from .scanner import COUNTS
from .selection import Opener

_PLACE = re.compile(r"(.+):(\d{1,18})(?::\D+)?")


def matches(variants: Mapping[str, Any], name: str) -> Array:
    """The rows with this ID or CHROM:POS, or else with either before a colon and their A1."""

    def named(name: str) -> Array:
        found = np.asarray(variants["ID"], object) == name
        chromosome, _, position = name.rpartition(":")
        if position.isdecimal():
            found |= (np.asarray(variants["CHROM"], object) == chromosome) & (
                variants["POS"] == int(position)
            )
        return np.asarray(found)

    site, _, allele = name.rpartition(":")
    if not (found := named(name)).any() and site:
        found = named(site) & (np.asarray(variants["A1"], object) == allele)
    return np.flatnonzero(found)


def only_match(found: Sequence[int] | Array, name: str, owner: str) -> int:
    if not len(found):
        raise ValueError(f"no variant of {owner} has {name!r} as its ID or CHROM:POS")
    if len(found) > 1:
        raise ValueError(
            f"{name!r} names {len(found):,} variants of {owner}; give an ID or a CHROM:POS that "
            "only one has, or add its A1 as in rs1:T"
        )
    return int(found[0])


class Found(NamedTuple):
    """A variant, and a source in which it has this number."""

    selection: Selection
    source: Genotypes
    number: int
    block: Block


def find_variants(opener: Opener, names: Sequence[str]) -> dict[str, Found]:
    """Each by its ID, or else by CHROM:POS, among all the variants."""
    found: dict[str, list[Found]] = {name: [] for name in names}

    def search(selection: Selection, wanted: Sequence[str]) -> None:
        source, start = opener.open(selection), 0
        for block in source.blocks(0, None):
            for name in wanted:
                own = found[name]
                for k in matches(block.variants, name).tolist():
                    # Later ones are only counted.
                    own += own[:1] or [
                        Found(selection, source, start + k, block.take(np.array([k])))
                    ]
            start += len(block)

    sites = {name: name.rpartition(":")[0] for name in found}
    search(Selection(frozenset([*found, *sites.values()])), list(found))
    places = {name: _PLACE.fullmatch(name) for name, own in found.items() if not own}
    if regions := tuple((at[1], int(at[2]), int(at[2])) for at in places.values() if at):
        search(Selection(regions=regions), list(places))
    for name, own in found.items():
        only_match(range(len(own)), name, opener.title)
    return {name: own[0] for name, own in found.items()}


def _checksum(source: Genotypes, number: int) -> int:
    """Of the samples and one variant's calls. It tells if their order has changed."""
    calls = b"".join(block.calls.tobytes() for block in source.blocks(number, number + 1))
    samples = repr((source.samples.count, source.samples.ids)).encode()
    return zlib.crc32(samples + calls)


@dataclass(frozen=True)
class Origin:
    """Where the genotypes of a scan came from."""

    #: With absolute paths, or the caller's own matrix.
    opener: Opener
    selection: Selection
    chromosomes: ChromosomeSet
    #: The number of a variant, and its `_checksum`.
    probe: tuple[int, int]

    @classmethod
    def of(
        cls,
        opener: Opener,
        selection: Selection,
        source: Genotypes,
        chromosomes: ChromosomeSet,
        start: int,
    ) -> "Origin":
        # A file that is not counted can be read only from its top.
        number = start if source.variant_count else 0
        return cls(
            opener.anchored(source), selection, chromosomes, (number, _checksum(source, number))
        )

    def plain(self) -> dict[str, Any]:
        return {key: own if key == "probe" else vars(own) for key, own in vars(self).items()}

    @classmethod
    def restored(cls, plain: Mapping[str, Any], genotypes: Data) -> "Origin":
        """With other `genotypes`, unless they are None."""
        opener = Opener(**plain["opener"])
        opener = opener if genotypes is None else replace(opener, genotypes=genotypes)
        chromosomes = ChromosomeSet(**plain["chromosomes"])
        return cls(opener, Selection(**plain["selection"]), chromosomes, plain["probe"])

    def changed(self) -> ValueError:
        owner = self.opener.title if names_files(self.opener.genotypes) else "the matrix"
        return ValueError(f"the genotypes in {owner} have changed since the scan")

    def open(self) -> Genotypes:
        if self.opener.genotypes is None:
            raise ValueError("a pickled result does not hold its matrix; pass it as genotypes=")
        try:
            source = self.opener.open(self.selection)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error.filename} is missing; if the genotypes have moved, pass genotypes="
            ) from None
        if _checksum(source, self.probe[0]) != self.probe[1]:
            raise self.changed()
        return source

    def groups(self, number: int, row: Mapping[str, Any], trait: Trait) -> list[Array]:
        """The trait's values for 0, 1 and 2 copies of A1, among the samples that the row used.

        A dosage goes with the nearest genotype.
        """
        block = next(self.open().blocks(number, number + 1), None)
        if not block or any(column[0] != row[key] for key, column in block.variants.items()):
            raise self.changed()
        kind = self.chromosomes.kind(row["CHROM"])
        is_haploid = (trait.sexes == MALE) & (kind in ("X", "Y"))
        block = replace(block, calls=without_heterozygotes(block.calls, is_haploid)[0])
        copies, has_dosages = block.copies(len(trait.values))[0], block.calls.ndim == 3
        nearest = np.where(is_haploid, 2 * np.rint(copies / 2), np.rint(copies))
        groups = [trait.values[trait.used_on(kind) & (nearest == k)] for k in range(3)]
        if not has_dosages and list(map(len, groups)) != [row[key] for key in COUNTS]:
            raise self.changed()
        return groups


def plot_variant(
    origin: Origin, number: int, row: Mapping[str, Any], trait: Trait, ax: Any = None
) -> Any:
    name = shortened(variant_name(row["CHROM"], row["POS"], row["ID"]))
    if len(trait.joint):
        raise ValueError("a joint scan has no one trait to draw; scan that trait alone")
    if not row["N"] or row["REASON"] in SKIP_REASONS:
        raise ValueError(f"{name} has no calls to show: {row['REASON']}")
    a1, a2 = shortened(row["A1"], 9), shortened(row["A2"], 9)
    labels = [f"{a2}/{a2}", f"{a2}/{a1}", f"{a1}/{a1}"] if a1 != a2 else ["0", "1", "2"]
    groups = dict(zip(labels, origin.groups(number, row, trait), strict=True))
    ax, quantity = axes_for(ax), shortened(trait.name)
    if trait.is_binary or trait.levels:
        levels = dict(enumerate(trait.levels)) if trait.levels else {1: "cases"}
        plot_shares(ax, {label: own.astype(np.intp) for label, own in groups.items()}, levels)
        quantity += ", share of " + ("samples" if trait.levels else "cases")
    else:
        plot_numbers(ax, groups)
    found = filter(None, [f"P = {p_text(row['NEG_LOG10_P'])}", row["EFFECT"]])
    verdict = f"not tested ({row['REASON']})" if row["REASON"] else ", ".join(found)
    ax.set_title(f"{name}: {verdict}", **AS_TEXT)
    ax.set_xlabel("genotype")
    ax.set_ylabel(quantity, **AS_TEXT)
    return ax

"""Finding one variant of a scan again, and drawing the trait by its genotypes."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.convert import is_path
from .._plots.canvas import AS_TEXT, axes_for, shortened
from .._plots.groups import plot_numbers, plot_shares
from .._runtime.options import Array, Data
from .chromosomes import ChromosomeSet
from .display import p_text, variant_name
from .formats import open_genotypes
from .formats.source import SKIP_REASONS, Block, Genotypes
from .samples.sexes import MALE
from .samples.traits import Trait
from .scanner import COUNTS


def matches(variants: Mapping[str, Any], name: str) -> Array:
    """The rows with this ID or CHROM:POS."""
    found = np.asarray(variants["ID"], object) == name
    chromosome, _, position = name.rpartition(":")
    if position.isdecimal():
        found |= (np.asarray(variants["CHROM"], object) == chromosome) & (
            variants["POS"] == int(position)
        )
    return np.flatnonzero(found)


def only_match(found: Sequence[int] | Array, name: str, owner: str) -> int:
    if not len(found):
        raise ValueError(f"no variant of {owner} has {name!r} as its ID or CHROM:POS")
    if len(found) > 1:
        raise ValueError(
            f"{name!r} names {len(found):,} variants of {owner}; give an ID or a CHROM:POS that "
            "only one has"
        )
    return int(found[0])


def _checksum(source: Genotypes, number: int) -> int:
    """Of the samples and one variant's calls. It tells if their order has changed."""
    (block,) = source.blocks(number, number + 1)
    samples = repr((source.samples.count, source.samples.ids)).encode()
    return zlib.crc32(samples + block.calls.tobytes())


@dataclass(frozen=True)
class Origin:
    """Where the genotypes of a scan came from."""

    #: An absolute path or the caller's own matrix.
    genotypes: Data
    hard_calls: bool
    chromosomes: ChromosomeSet
    #: The number of the scan's first variant.
    start: int
    #: The number of a variant, and its `_checksum`.
    probe: tuple[int, int]

    @classmethod
    def of(
        cls, data: Data, source: Genotypes, hard_calls: bool, chromosomes: ChromosomeSet, start: int
    ) -> "Origin":
        # A file that is not counted can be read only from its top.
        number = start if source.variant_count else 0
        data = source.paths[0].absolute() if source.paths else data
        probe = number, _checksum(source, number)
        return cls(data, hard_calls, chromosomes, start, probe)

    def _block(self, number: int) -> Block | None:
        """None if these are not the samples that were scanned, or the variant is gone."""
        if self.genotypes is None:
            raise ValueError("a pickled result does not hold its matrix; pass it as genotypes=")
        try:
            source = open_genotypes(self.genotypes, self.hard_calls)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error.filename} is missing; if the genotypes have moved, pass genotypes="
            ) from None
        blocks = list(source.blocks(number, number + 1))
        return blocks[0] if blocks and _checksum(source, self.probe[0]) == self.probe[1] else None

    def groups(self, number: int, row: Mapping[str, Any], trait: Trait) -> list[Array]:
        """The trait's values for 0, 1 and 2 copies of A1, among the samples that the row used."""
        block = self._block(number)
        if block and all(column[0] == row[key] for key, column in block.variants.items()):
            codes = (block.calls[0, :, None] >> np.arange(0, 8, 2) & 3).ravel()
            copies = np.array([2, -1, 1, 0])[codes[: len(trait.values)]]
            kind = self.chromosomes.kind(row["CHROM"])
            used = trait.used_on(kind)
            if kind in ("X", "Y"):
                used &= (copies != 1) | (trait.sexes != MALE)
            groups = [trait.values[used & (copies == k)] for k in range(3)]
            if list(map(len, groups)) == [row[key] for key in COUNTS]:
                return groups
        owner = self.genotypes if is_path(self.genotypes) else "the matrix"
        raise ValueError(f"the genotypes in {owner} have changed since the scan")


def plot_variant(
    origin: Origin, number: int, row: Mapping[str, Any], trait: Trait, ax: Any = None
) -> Any:
    name = shortened(variant_name(row["CHROM"], row["POS"], row["ID"]))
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

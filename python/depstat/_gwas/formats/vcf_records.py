"""From cyvcf2's records to a block."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from .dosages import as_dosages
from .selecting import chromosome_key
from .source import NO_DOSAGE, SKIP_REASONS, Block, variant_columns

DOSAGE_FIELDS = ("DS", "GP")
#: What cyvcf2 puts for an allele that is unknown, and for the second of a haploid call.
UNKNOWN, ABSENT = -1, -2


def _counts(record: Any, allele: int) -> Array:
    """The copies in GT, where a haploid call counts twice, and -1 is missing."""
    if len(record.ALT) < 2:
        return np.where((types := record.gt_types) == 3, -1, types).astype(np.int8)
    first, second = record.genotype.array()[:, [0, -2]].T
    second = np.where(second == ABSENT, first, second)
    counts = (first == allele).astype(np.int8) + (second == allele)
    return np.where((first < 0) | (second < 0), np.int8(-1), counts)


def _field(record: Any, name: str) -> Array | None:
    """A row for each sample, with NaN for what is missing."""
    if name not in record.FORMAT:
        return None
    with suppress(Exception):
        if (values := record.format(name)).dtype.kind == "f":
            return np.asarray(values)
    raise ValueError(f"the header does not declare {name} as a Float")


def _from_probabilities(record: Any, allele: int) -> Array | None:
    """The expected copies, and the chance of one."""
    chances, alleles = _field(record, "GP"), max(len(record.ALT), 1) + 1
    # Up to VCF 4.2 GP was phred-scaled, and some callers still write it so.
    if chances is None or (chances > 1.01).any():
        return None
    second, first = np.tril_indices(alleles)
    if (chances < 0).any() or chances.shape[1] > len(first):
        raise ValueError("GP holds no probabilities of these genotypes")
    # Rows are padded with NaN, so a haploid sample's is shorter.
    sides = np.full((3, len(chances)), np.nan, np.float32)
    haploid, diploid = (
        2 * (np.arange(alleles) == allele),
        1 * (first == allele) + (second == allele),
    )
    for copies in haploid, diploid:
        if len(copies) <= chances.shape[1]:
            weights = np.array([copies, copies == 1, np.ones_like(copies)], np.float32)
            own = np.einsum("kg,ng->kn", weights, chances[:, : len(copies)])
            sides = np.where(np.isnan(own[2]), sides, own)
    return np.asarray(sides[:2] / np.where(sides[2] > 0, sides[2], np.nan))


def _is_haploid(record: Any) -> Array:
    """A lone dot is the usual missing call too, so it says nothing on an autosome."""
    calls = record.genotype.array()
    is_single = (calls[:, 1] == ABSENT) | (calls.shape[1] == 2)
    may_be_haploid = chromosome_key(record.CHROM, True) in ("X", "Y", "MT")
    return np.asarray(is_single & ((calls[:, 0] != UNKNOWN) | may_be_haploid))


def _sides(record: Any, allele: int, counts: Array) -> Array | None:
    """A sample's dosage is its DS, or else that of its GP, or else its call."""
    expected, stated = _from_probabilities(record, allele), _field(record, "DS")
    if expected is None and stated is None:
        return None
    copies = np.where(counts < 0, np.float32(np.nan), counts)
    if expected is not None:
        copies = np.where(np.isnan(expected[0]), copies, expected[0])
    if stated is not None and not np.isnan(stated).all():
        if stated.shape[1] != max(len(record.ALT), 1):
            raise ValueError("DS needs a value for each alternative allele")
        own = stated[:, allele - 1]
        if "GT" in record.FORMAT:
            own = np.where(_is_haploid(record), 2 * own, own)
        copies = np.where(np.isnan(own), copies, own)
    dosages = as_dosages(copies)
    if expected is None or (np.isnan(expected[1]) & (copies % 1 > 0)).any():
        return dosages[None]
    # DS and GP are rounded apart, and may disagree a little.
    single = np.fmin(expected[1], 1 - abs(copies - 1))
    return np.array([dosages, as_dosages(np.where(np.isnan(copies), 0, single.clip(0)))])


def block_of(
    path: Path, rows: Iterable[tuple[Any, int]], sample_count: int, hard_calls: bool
) -> Block | None:
    """Each row is a record and the number of an alternative allele, from 1."""
    variants, reasons, counts, sides = [], [], [], []
    for record, allele in rows:
        # cyvcf2's POS has only 32 bits.
        place = record.CHROM, record.start + 1
        variants.append((*place, record.ID or ".", [*record.ALT, "."][allele - 1], record.REF))
        try:
            has_calls = "GT" in record.FORMAT
            reason = "no GT field" if not has_calls else "polyploid" if record.ploidy > 2 else ""
            counts.append(np.full(sample_count, -1, np.int8) if reason else _counts(record, allele))
            is_read = not hard_calls and reason != "polyploid"
            sides.append(_sides(record, allele, counts[-1]) if is_read else None)
        except ValueError as error:
            raise ValueError(
                f"{path}, at {place[0]}:{place[1]}: {error}; "
                "--hard-calls (hard_calls=True) reads only GT"
            ) from None
        reasons.append(reason if sides[-1] is None else "")
    if not variants:
        return None
    if depth := max(0 if own is None else len(own) for own in sides):
        calls = np.full((len(variants), depth, sample_count), NO_DOSAGE, np.uint16)
        for row, own, called in zip(calls, sides, counts, strict=True):
            own = as_dosages(np.where(called < 0, np.nan, called))[None] if own is None else own
            row[: len(own)] = own
    else:
        calls = core.pack_genotypes(np.array(counts).T, 1)
    skipped = {reason: np.array(reasons) == reason for reason in SKIP_REASONS}
    return Block(variant_columns(*map(list, zip(*variants, strict=True))), calls, skipped)

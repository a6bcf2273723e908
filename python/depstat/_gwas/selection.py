"""Choosing variants by ID and region, and opening the genotypes with that choice."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._inputs.convert import is_path
from .._runtime.options import Data, option_name
from .formats import names_files, open_genotypes
from .formats.source import Genotypes, Selection
from .options import CohortOptions
from .samples.lists import lines_of, split_list

_END = 2**62
_LETTERS = "X", "XY", "Y", "M", "MT"
_CODE = re.compile(r"(\d+|XY?|Y|MT?)")
_POSITION = r"\d{1,3}(?:,\d{3})+|\d+"
_SPAN = re.compile(rf"(\S+):({_POSITION})(?:(-)({_POSITION})?)?")


def variant_ids(given: Data, keyword: str) -> list[str]:
    """As in plink2, every word of a file is one."""
    files, ids = split_list(given, option_name(keyword))
    words = (word for path in files for line in lines_of(path) for word in line.split())
    # A spreadsheet adds quotes, and separators for its empty columns.
    return [*filter(None, (word.strip('",;') for word in words)), *map(str, ids)]


def _regions(text: str) -> list[tuple[str, int, int]]:
    if span := _SPAN.fullmatch(text):
        first = int(span[2].replace(",", ""))
        last = int(span[4].replace(",", "")) if span[4] else _END if span[3] else first
        if first <= last:
            return [(span[1], min(first, _END), min(last, _END))]
    elif "," in text:
        return [region for part in text.split(",") if part for region in _regions(part.strip())]
    elif run := re.fullmatch(r"(?i)(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", text):
        if numbers := range(int(run[1]), int(run[2]) + 1):
            return [(str(number), 0, _END) for number in numbers]
    elif re.fullmatch(r"[^\s:]+", text):
        return [(text, 0, _END)]
    raise ValueError(
        f"{option_name('region')} cannot be {text!r}; write chromosomes as 7, X or 1-22, and a "
        "part of one as 7:1000-2000, with the lower position first"
    )


def selection_of(options: CohortOptions) -> Selection:
    extract, exclude, region = options.extract, options.exclude, options.region
    if region is not None:
        texts = region if isinstance(region, Iterable) and not isinstance(region, str) else [region]
        region = tuple(own for text in texts for own in _regions(str(text).strip()))
    excluded = frozenset(() if exclude is None else variant_ids(exclude, "exclude"))
    if exclude is not None and not excluded:
        raise ValueError(f"{option_name('exclude')} names no variant: it has nothing")
    return Selection(
        None if extract is None else frozenset(variant_ids(extract, "extract")),
        excluded,
        region,
    )


def _absolute(data: Data) -> Data:
    """Of a file or a list of files. Anything else stays as it is."""
    if is_path(data):
        return Path(data).absolute()
    return list(map(_absolute, data)) if names_files(data) else data


def _in_order(genotypes: Data) -> Data:
    """Files whose names differ only in the chromosome go by it, as a shell's glob does not."""
    if is_path(genotypes) or not names_files(genotypes):
        return genotypes
    parts = {str(path): _CODE.split(str(path)) for path in genotypes}
    if len({tuple(own[::2]) for own in parts.values()}) > 1:
        return genotypes

    def place(path: Data) -> list[tuple[int, int]]:
        codes = parts[str(path)][1::2]
        return [(0, int(c)) if c.isdecimal() else (1, _LETTERS.index(c)) for c in codes]

    return sorted(genotypes, key=place)


@dataclass(frozen=True)
class Opener:
    """What it takes to open the genotypes again."""

    genotypes: Data
    hard_calls: bool
    sample: Data
    chromosomes: Data
    autosomes: int | None

    def _select(self, source: Genotypes, selection: Selection) -> Genotypes:
        if selection != Selection():
            source.select(replace(selection, autosomes=self.autosomes))
        return source

    def _whole(self) -> Genotypes:
        genotypes, hard_calls = _in_order(self.genotypes), self.hard_calls
        return open_genotypes(
            genotypes, hard_calls, sample=self.sample, chromosomes=self.chromosomes
        )

    def open(self, selection: Selection) -> Genotypes:
        """It may have no variants."""
        return self._select(self._whole(), selection)

    @property
    def title(self) -> str:
        """For a message."""
        return str(self.genotypes) if is_path(self.genotypes) else "the genotypes"

    def anchored(self, source: Genotypes) -> "Opener":
        """For use from any working folder. A prefix gives way to its file, since more may come."""
        genotypes = source.paths[0] if is_path(self.genotypes) else self.genotypes
        return replace(self, genotypes=_absolute(genotypes), sample=_absolute(self.sample))

    def _check(self, keyword: str, selection: Selection, items: Sequence[str]) -> None:
        if not self.open(selection).count():
            first = next(self._whole().blocks(0, 3), None)
            rows = (
                zip(*map(first.variants.get, ("ID", "CHROM", "POS")), strict=True) if first else ()
            )
            known = ", ".join(f"{name!r} at {where}:{at}" for name, where, at in rows)
            some = sorted(items)[:3] or "nothing"
            raise ValueError(
                f"{option_name(keyword)} names no variant: it has {some}, "
                f"but the genotypes start with {known or 'no variant'}"
            )

    def selected(self, selection: Selection) -> tuple[Genotypes, str | None]:
        """With a line for the summary. A list that matches nothing is an error."""
        source = self._whole()
        if not (options := _chosen_by(selection)):
            return source, None
        # None for a VCF, since counting it would mean reading what an index lets a region skip.
        total, count = source.variant_count, self._select(source, selection).count()
        if selection.exclude:
            self._check("exclude", Selection(selection.exclude), list(selection.exclude))
        if count and total:
            return source, f"Left out by {options}: {total - count:,} of {total:,} variants"
        if count:
            return source, f"Only the {count:,} variants that are left by {options}"
        if selection.extract is not None:
            self._check("extract", Selection(selection.extract), list(selection.extract))
        if (regions := selection.regions) is not None:
            texts = [name + f":{first}-{last}" * (last < _END) for name, first, last in regions]
            self._check("region", Selection(regions=regions), texts)
        raise ValueError(f"no variant is left by {options}")


def _chosen_by(selection: Selection) -> str:
    """The options that made it."""
    used = selection.extract is not None, bool(selection.exclude), selection.regions is not None
    names = zip(("extract", "exclude", "region"), used, strict=True)
    return " and ".join(option_name(name) for name, is_used in names if is_used)

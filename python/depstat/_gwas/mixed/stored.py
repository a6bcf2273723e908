"""Mixed models that are fitted once, and their file."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..._files.atomic import atomic_file
from ..._runtime.options import Array, Doubles, option_name
from ..formats.source import Samples
from ..model.engine import design_of
from ..model.ranking import Ranking
from ..samples.joining import pasted_ids
from ..samples.predictions import Fits, Predictions
from ..samples.traits import Trait

FORMAT, VERSION = "depstat mixed model", 1
STAGES = "means", "spreads"
#: A scan may lack some of the model's samples, as imputed files often do.
MIN_SHARE = 0.9
#: A trait may have other units, or have been ranked among other samples.
MIN_CORRELATION = 0.999
#: Of the variance that was fitted. Covariates that a scan adds inflate it by about their share
#: among siblings, and by more among closer relatives.
MOST_ADDED = 0.03


@dataclass(frozen=True)
class _Entry:
    #: A row, or one for each of a joint trait's parts; and what the covariates explain of each.
    values: Doubles
    explained: Doubles
    predictions: Predictions
    note: str


def _values(trait: Trait) -> Doubles:
    return trait.joint if len(trait.joint) else trait.values[None]


def _scores(values: Doubles) -> Doubles:
    """Each row's normal scores, with 0 for NaN."""

    scores, used = np.zeros(values.shape), ~np.isnan(values[0])
    scores[:, used] = [Ranking(row[used]).normal_scores() for row in values]
    return scores


def _entry(trait: Trait) -> _Entry:

    assert trait.predictions
    explained, design = _scores(values := _values(trait)), design_of("autosome", "", trait)
    explained[:, design.samples] -= design.cleared(explained[:, design.samples])
    return _Entry(values, explained, trait.predictions, trait.notes[-1])


def _difference(own: _Entry, trait: Trait, places: Array) -> str | None:
    """What keeps the predictions from serving a trait whose samples are all in the model."""

    design = design_of("autosome", "", trait)
    places, values = places[design.samples], _values(trait)[:, design.samples]
    if len(values) != len(own.values):
        return f"another number of joint traits ({len(own.values)})"
    for pair in zip(own.values[:, places], values, strict=True):
        first, second = (row / np.abs(row).max().clip(1e-300) for row in pair)
        if not np.ptp(first) or abs(np.corrcoef(first, second)[0, 1]) < MIN_CORRELATION:
            return "other values"
    explained = own.explained[:, places]
    left = _scores(own.values)[:, places] - explained
    variances = left.var(axis=1)
    # A lost covariate that follows ancestry does harm however little it explains.
    if np.any(np.sum(design.cleared(explained) ** 2, axis=1) > variances):
        return "covariates or strata that this scan lacks"
    added = 1 - design.cleared(left).var(axis=1) / variances.clip(1e-300)
    if added.max() > MOST_ADDED + 10 / len(places):
        return f"too few covariates: the scan's others explain {added.max():.0%} of what it fitted"
    return None


def _keys(samples: Samples, *, has_families: bool) -> list[str]:
    ids = samples.ids or list(map(str, range(samples.count)))
    if not has_families:
        return ids
    return list(map("\t".join, zip(samples.families or [""] * len(ids), ids, strict=True)))


def _pasted(samples: Samples, other: Samples) -> list[str] | None:
    """Their FID_IID, if the others are named so."""
    if not (samples.ids and samples.families):
        return None
    return pasted_ids(other, {"FID": samples.families, "IID": samples.ids})


class MixedModel:
    """What `fit_model` returns. `gwas` takes it, or its file, as `model`."""

    def __init__(self, samples: Samples, entries: dict[str, _Entry]) -> None:
        self._samples, self._entries = samples, entries

    @classmethod
    def _of(cls, samples: Samples, traits: Sequence[Trait]) -> "MixedModel":
        return cls(samples, {trait.name: _entry(trait) for trait in traits})

    @property
    def traits(self) -> list[str]:
        """Their names."""
        return list(self._entries)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {entry.note}" for name, entry in self._entries.items())

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the file that `depstat fit` writes. Only `force` replaces one that exists."""
        with atomic_file(Path(path), force=force) as file:
            self._write(file)

    def __getstate__(self) -> bytes:
        """The file's bytes, whose format later releases read."""
        self._write(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(vars(_loaded(io.BytesIO(state), "the model", ())))

    def _write(self, file: BinaryIO) -> None:
        import json

        header = {
            "format": FORMAT,
            "version": VERSION,
            "samples": {key: getattr(self._samples, key) for key in ("count", "ids", "families")},
            "traits": [
                {"name": name, "note": own.note, "groups": own.predictions.groups}
                for name, own in self._entries.items()
            ],
        }
        arrays: dict[str, Array] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for k, own in enumerate(self._entries.values()):
            arrays |= {f"{k}.values": own.values, f"{k}.explained": own.explained}
            arrays[f"{k}.covariates"] = own.predictions.covariates
            for stage in STAGES:
                fits = getattr(own.predictions, stage)._asdict()
                arrays |= {f"{k}.{stage}.{name}": array for name, array in fits.items()}
        np.savez(file, **arrays)  # type: ignore[arg-type]

    def _places(self, samples: Samples) -> Array:
        """Each sample's in the model, or -1. Families count only where IDs are repeated."""
        if (samples.ids is None) != (self._samples.ids is None) or (
            samples.ids is None and samples.count != self._samples.count
        ):
            raise ValueError("without IDs, the model needs the very samples that it was fitted to")
        both = samples, self._samples
        pasted = [_pasted(*pair) for pair in (both, both[::-1])]
        repeats = not any(pasted) and any(s.ids and len(set(s.ids)) < s.count for s in both)
        keys, known = (
            ids or _keys(own, has_families=repeats) for ids, own in zip(pasted, both, strict=True)
        )
        if keys == known:
            return np.arange(len(keys))
        places = {key: place for place, key in enumerate(known)}
        return np.array([places.get(key, -1) for key in keys])

    def _applied(self, samples: Samples, traits: Sequence[Trait], owner: str) -> list[Trait]:
        places, found = self._places(samples), []
        for trait in traits:
            is_only = len(traits) == len(self._entries) == 1
            if not (own := self._entries.get(self.traits[0] if is_only else trait.name)):
                raise ValueError(f"{owner} has no trait {trait.name!r}, only {self.traits}")
            known, used = ~np.isnan(own.values[0]), ~np.isnan(trait.values)
            if len(strangers := np.flatnonzero(used & ~np.append(known, False)[places])):
                name = _keys(samples, has_families=False)[strangers[0]]
                raise ValueError(
                    f"{owner} lacks {len(strangers):,} of the samples that have {trait.name!r}, "
                    f"such as {name!r}; fit it to the same samples, or remove those"
                )
            if used.sum() < MIN_SHARE * (count := np.count_nonzero(known)):
                raise ValueError(
                    f"{owner} was fitted to {count:,} samples, and this scan of {trait.name!r} has "
                    f"only {used.sum():,}; fit it to the same samples"
                )
            notes = [*trait.notes, f"{own.note}; from {owner}"]
            found.append(
                replace(trait, predictions=own.predictions.of_samples(places), notes=notes)
            )
            if difference := _difference(own, found[-1], places):
                raise ValueError(
                    f"{owner} does not suit {trait.name!r}, since it was fitted with {difference}; "
                    f"fit it with the scan's traits, covariates and {option_name('condition')}"
                )
        return found


def _is_whole(fits: Fits, groups: int, count: int) -> bool:
    size = fits.gains.shape[-1]
    shapes = (groups, size, count), (groups, size, 2), (groups, size)
    return (
        fits.functions.shape in (shapes[0], (1, size, count))
        and tuple(array.shape for array in fits[1:]) == shapes
    )


def _read(archive: Mapping[str, Array], number: int, header: dict[str, Any], count: int) -> _Entry:
    values, explained, covariates = (
        archive[f"{number}.{name}"] for name in ("values", "explained", "covariates")
    )
    fits = [Fits(*(archive[f"{number}.{own}.{name}"] for name in Fits._fields)) for own in STAGES]
    groups = len(fits[0].gains)
    if not (
        all(_is_whole(own, groups, count) for own in fits)
        and values.shape == explained.shape == (len(values), count)
        and covariates.shape[::2] == (1, count)
        and set(header["groups"].values()) <= set(range(groups))
    ):
        raise ValueError("its arrays do not fit together")
    known = Predictions(header["groups"], covariates, *fits)
    return _Entry(values, explained, known, header["note"])


def load_model(path: Path, names: Sequence[str]) -> MixedModel:
    """With the traits of these names, or with all if it has none of them."""
    with path.open("rb") as file:
        return _loaded(file, str(path), names)


def _loaded(file: BinaryIO, source: str, names: Sequence[str]) -> MixedModel:
    import json
    import zipfile

    entries = {}
    try:
        archive = np.lib.npyio.NpzFile(file)
        header = json.loads(archive["header"].tobytes())
        if (kind := (header["format"], header["version"])) == (FORMAT, VERSION):
            samples = Samples(source, **header["samples"])
            wanted = {own["name"] for own in header["traits"]}.intersection(names)
            for k, own in enumerate(header["traits"]):
                if own["name"] in wanted or len(wanted) < max(1, len(names)):
                    entries[own["name"]] = _read(archive, k, own, samples.count)
            return MixedModel(samples, entries)
    except (
        zipfile.BadZipFile,
        NotImplementedError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{source} is no model that depstat fit wrote, or is damaged: {error}"
        ) from None
    raise ValueError(f"{source} is version {kind[1]} of {kind[0]!r}, which needs a later depstat")

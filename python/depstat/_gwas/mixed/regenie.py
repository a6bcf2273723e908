"""REGENIE's predictions from the other chromosomes, which become each chromosome's covariate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._runtime.options import Array, option_name
from ..chromosomes import ChromosomeSet
from ..formats.source import Samples
from ..samples.lists import lines_of
from ..samples.predictions import Predictions
from ..samples.traits import Trait


def listed_files(path: Path) -> dict[str, Path]:
    """Each trait's file. One that has moved is sought beside the list."""
    files = {}
    for words in filter(None, (line.split(maxsplit=1) for line in lines_of(path))):
        if len(words) < 2 or words[0] == "FID_IID":
            raise ValueError(
                f"{option_name('loco')} needs REGENIE's _pred.list, whose lines name a trait and a "
                f"file, but {path} has a line that starts with {words[0][:40]!r}"
            )
        file = Path(words[1].strip())
        files[words[0]] = file if file.exists() else path.parent / file.name
    return files


def _read(path: Path, samples: Samples, trait: Trait, chromosomes: ChromosomeSet) -> Predictions:
    rows = filter(None, map(str.split, lines_of(path)))
    if (header := next(rows, [""]))[0].upper() != "FID_IID":
        raise ValueError(f"{path} does not start with FID_IID, as REGENIE's .loco files do")
    known = {key: place for place, key in enumerate(header)}
    ids = samples.ids or []
    # Without families, REGENIE repeats the ID, and plink2 writes 0.
    families = [samples.families] if samples.families else [ids, ["0"] * len(ids)]
    keys = [list(map("_".join, zip(own, ids, strict=True))) for own in families]
    # In a VCF or BGEN file, plink2 has joined the two already.
    keys.append(ids)
    places = max(([known.get(key, 0) for key in own] for own in keys), key=np.count_nonzero)
    if not any(places):
        raise ValueError(f"{path} has none of the genotyped samples; it starts with {header[1:3]}")
    groups = {}
    predictions: list[Array] = []
    for row in rows:
        try:
            if len(row) != len(header):
                raise ValueError(f"it has {len(row):,} fields, not {len(header):,}")
            values = np.array(["nan" if cell == "NA" else cell for cell in row[1:]], np.float32)
        except ValueError as error:
            raise ValueError(f"{path}, chromosome {row[0][:20]}: {error}") from None
        groups[chromosomes.name(row[0])] = len(predictions)
        predictions.append(np.append(np.float32("nan"), values)[places])
    if not predictions:
        raise ValueError(f"{path} has no predictions")
    if len(lacking := np.flatnonzero(~np.isfinite(predictions).all(0) & ~np.isnan(trait.values))):
        raise ValueError(
            f"{path} has no prediction for {len(lacking):,} of the samples that have "
            f"{trait.name!r}, such as {ids[lacking[0]]!r}; remove them"
        )
    return Predictions.as_covariates(groups, np.array(predictions)[:, None], len(predictions))


def with_regenie(
    path: Path, samples: Samples, traits: Sequence[Trait], chromosomes: ChromosomeSet
) -> list[Trait]:
    files, found = listed_files(path), []
    for trait in traits:
        if not (file := files.get(trait.name)):
            raise ValueError(f"{path} has no trait {trait.name!r}, only {list(files)}")
        notes = [*trait.notes, f"adjusted for the other chromosomes' predictions in {file}"]
        known = _read(file, samples, trait, chromosomes)
        found.append(replace(trait, predictions=known, notes=notes))
    return found

"""The additive test as GWAS-SSF 1.1, the GWAS Catalog's format for summary statistics."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._files.atomic import atomic_file
from .._files.output_formats import Format
from .._runtime.version import __version__
from .chromosomes import ChromosomeSet
from .samples.traits import Trait

_RSID = re.compile(r"rs[0-9]+")


def ssf_format(path: Path, trait: Trait) -> Format:
    if len(trait.joint):
        raise ValueError("GWAS-SSF needs a beta, and a joint scan has none")
    if trait.levels:
        raise ValueError(f"GWAS-SSF needs BETA, and {trait.name!r} is a category, which has none")
    if not path.name.lower().endswith((".tsv", ".tsv.gz")):
        raise ValueError(f"cannot write GWAS-SSF to {path}: name it .tsv or .tsv.gz")
    return Format.of(path, rounds=True)


def ssf_columns(rows: Mapping[str, Any], chromosomes: ChromosomeSet) -> dict[str, Any]:
    """Of the variants that have an estimate, since no mandatory cell may be missing."""
    kept = np.flatnonzero(np.isfinite(rows["BETA"] + rows["SE"] + rows["P_ADD"]))

    def texts(key: str) -> list[str]:
        return list(map(rows[key].__getitem__, kept.tolist()))

    codes, pvalues = texts("CHROM"), rows["P_ADD"][kept]
    numbers = {code: chromosomes.numbered(code) for code in set(codes)}
    columns = {
        "chromosome": [numbers[code] for code in codes],
        "base_pair_location": rows["POS"][kept],
        "effect_allele": texts("A1"),
        "other_allele": texts("A2"),
        "beta": rows["BETA"][kept],
        "standard_error": rows["SE"][kept],
        "effect_allele_frequency": rows["A1_FREQ"][kept],
        # The standard's mark for one that underflows. The least double would pass for a value.
        "p_value": np.where(pvalues > sys.float_info.min * (1 + 1e-9), pvalues, 0),
        "rsid": [name if _RSID.fullmatch(name) else "#NA" for name in texts("ID")],
        "n": rows["N"][kept],
    }
    return columns | ({"info": rows["INFO"][kept].clip(0, 1)} if "INFO" in rows else {})


class Order:
    """Tells from the `ends` of its blocks whether a table is sorted by position."""

    def __init__(self) -> None:
        self.is_sorted = True
        self._last: list[Any] = []

    @staticmethod
    def ends(columns: Mapping[str, Any]) -> list[Any] | None:
        """Its first and last place, or None if it is not sorted."""
        codes, positions = columns["chromosome"], columns["base_pair_location"].tolist()
        places = [[len(code), code, at] for code, at in zip(codes, positions, strict=True)]
        return places[:1] + places[-1:] if places == sorted(places) else None

    def add(self, ends: list[Any] | None) -> None:
        self.is_sorted &= ends is not None and not (ends and ends[0] < self._last)
        self._last = ends[1] if ends else self._last


def metadata_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-meta.yaml")


def write_metadata(
    path: Path, trait: Trait, order: Order, *, force: bool, inputs: Iterable[Path] = ()
) -> None:
    """Beside the finished table at `path`. A JSON value is also one of YAML."""
    import hashlib

    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as table:
        while piece := table.read(2**20):
            digest.update(piece)
    values = trait.values[~np.isnan(trait.values)]
    lines = [
        "# The standard also requires the three fields that are empty here.",
        "genome_assembly:",
        "genotyping_technology:",
        "samples:",
        "  - sample_ancestry_category:",
        f"    sample_size: {len(values)}",
        f"    case_control_study: {json.dumps(trait.is_binary)}",
    ]
    if trait.is_binary:
        cases = int(values.sum())
        lines += [f"    case_count: {cases}", f"    control_count: {len(values) - cases}"]
    known = {
        "trait_description": [trait.name],
        "coordinate_system": "1-based",
        "analysis_software": f"depstat {__version__}",
        "data_file_name": path.name,
        "data_file_md5sum": digest.hexdigest(),
        "file_type": "GWAS-SSF v1.1",
        "is_harmonised": False,
        "is_sorted": order.is_sorted,
    }
    lines += [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in known.items()]
    with atomic_file(metadata_path(path), force=force, inputs=inputs) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())

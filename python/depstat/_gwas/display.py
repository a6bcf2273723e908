"""How variants are named and printed."""

import math
import sys
from collections.abc import Mapping
from typing import Any

from .._plots.canvas import shortened

#: The columns that `printed` needs.
PRINTED = (
    "CHROM", "POS", "ID", "A1", "A1_FREQ", "N", "DCOR", "NEG_LOG10_P", "EFFECT", "BETA", "P_ADD"
)  # fmt: skip


def variant_name(chromosome: str, position: int, name: str) -> str:
    return f"{chromosome}:{position}" if name == "." else name


def p_text(neg_log10_p: float) -> str:
    """Also for a p-value that is too small for a double."""
    if neg_log10_p > -sys.float_info.min_10_exp:
        whole = math.floor(neg_log10_p)
        digits, exponent = f"{10 ** (whole - neg_log10_p):.1e}".split("e")
        return f"{digits}e{int(exponent) - whole}"
    return _cell(10**-neg_log10_p, ".2g")


def _cell(value: object, style: str = ".3g") -> str:
    if isinstance(value, float):
        return "NA" if math.isnan(value) else format(value, style)
    return shortened(value, 24)


def printed(columns: Mapping[str, Any]) -> dict[str, list[str]]:
    """The cells of a narrow table, without the columns that are blank."""
    cells = {
        key.removeprefix("NEG_LOG10_"): list(map(p_text if key == "NEG_LOG10_P" else _cell, values))
        for key, values in columns.items()
        # A locus's count of hits takes the room of its lead's count of samples.
        if key != "N" or "HITS" not in columns
    }
    return {key: texts for key, texts in cells.items() if any(texts) or not texts}

"""Tells a column of labels from a column of numbers with a few stray words."""

import re
from typing import Any

import numpy as np

from .sample import Sample

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N")
#: In any letter case. Among labels these mean something, such as no treatment or the minus strand.
MISSING_NUMBER = ("none", "missing", "na", "n.a.", "nan", "null", ".", "-", "--", "?", "\u2014")
#: A number in a format that is not read, such as 12%, <0.5 or 1,234.
FORMATTED_NUMBER = r"^[<>=≤≥~$€£(+\-\u2212]*\s?[.,]?\d[\d.,'\s]*[%$€£)\-]?$"
NO_NUMBER = sorted({text.lower() for text in (*MISSING, *MISSING_NUMBER)})
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def are_labels(numbers: tuple[Any, Any], formatted: tuple[Any, Any], words: tuple[Any, Any]) -> Any:
    """Each pair counts columns' cells and distinct values. `words` includes `formatted`."""
    cells, values = (n + 2 * d - w for n, d, w in zip(numbers, formatted, words, strict=True))
    return (cells < 0) & (values <= 0)


def check_text_columns(sample: Sample, advice: str) -> None:
    """Refuse a column of text that would hold numbers but for some cells, as read_csv gives it."""
    is_formatted = re.compile(FORMATTED_NUMBER).match
    for column, labels in sample.texts.items():
        texts = [str(label).strip() for label in labels]
        number = np.array([bool(PLAIN_NUMBER.fullmatch(text)) for text in texts])
        formatted = np.array([bool(is_formatted(text)) for text in texts]) & ~number
        if number.all() or not (number | formatted).any():
            continue
        word = np.array([text.lower() not in NO_NUMBER for text in texts]) & ~number
        rows = np.flatnonzero(~np.isnan(sample.values[:, column]))
        codes = sample.values[rows, column].astype(np.intp)
        if are_labels(*((kind[codes].sum(), kind.sum()) for kind in (number, formatted, word))):
            continue
        first = (word if word.any() else ~number)[codes].argmax()
        raise ValueError(
            f"{sample.name} has {texts[codes[first]][:60]!r} among numbers, at "
            f"{sample.cell(rows[first], column)}; correct it and convert the column to numbers, "
            f"or if it holds labels, {advice}"
        )

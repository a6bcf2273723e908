"""With features in rows, finds the columns that describe the features and are not samples."""

import re
from collections.abc import Sequence

import numpy as np

from .._files.tables import FileTable
from .console import listed, warn

ANNOTATION = re.compile(
    r"#?((gene|tx|transcript|exon|chr|chrom|eff|effective)[ _.]?)?(start|end|stop|length|width)"
    r"|#?(chr|chrom|chromosome|seqnames?|strand|pos|position|bp|tss|gc([ _.]?content)?)"
    r"|(entrez|ncbi)([ _.]?gene)?([ _.]?id)?|m/?z|rt|retention[ _.]?time",
    re.IGNORECASE,
)
#: How many times the typical sample's values. Depths of sequencing seldom differ so much.
OUTLYING_RATIO = 20


def check_samples(table: FileTable, samples: Sequence[int]) -> None:
    """One such column among the samples makes all features seem to depend on each other."""
    names = [table.names[k] for k in samples]
    if known := list(filter(ANNOTATION.fullmatch, names)):
        raise ValueError(
            f"{table.path} has columns that seem to describe the features: {listed(known, 10)}; "
            "name them after --exclude, or rename them if they are samples"
        )
    values = table.values[:, samples]
    np.abs(values, out=values)
    present = np.isfinite(values)
    sizes = values.sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
    if not sizes.any():
        return
    typical = np.quantile(sizes[sizes > 0], 0.5, method="lower")
    if far := [names[k] for k in np.flatnonzero(sizes > OUTLYING_RATIO * typical)]:
        warn(
            f"the values of {listed(far)} are over {OUTLYING_RATIO} times those of a typical "
            "sample; name any column that is not a sample after --exclude"
        )

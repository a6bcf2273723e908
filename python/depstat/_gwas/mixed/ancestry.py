"""The principal components that set populations apart.

A mixed model allows for them in a trait's mean. As covariates they also give each variant its own
variance, and let the trait's spread or risk differ between the populations.
"""

import numpy as np

from ..._features.linear import whitening
from ..._runtime.native import core
from ..._runtime.options import Doubles
from .kinship import Kinship

MOST, SEARCHED, STEPS = 10, 16, 4
#: Of the genotypes' variance. Weaker components change no variant's own by much.
LEAST_SHARE = 0.001
#: A component is estimated from the tested chromosome too, which adds about rest² / (λ n) to its r²
#: with a variant there. In a pedigree, that would take part of a true effect away.
MOST_LEAK = 5e-4


def _orthonormal(rows: Doubles) -> Doubles:
    gram = core.row_products(rows, rows)
    return core.row_sums(whitening(gram, gram.diagonal()), rows)


def principal_components(kinship: Kinship, rng: np.random.Generator) -> Doubles:
    """Those that stand out from the rest, and that all chromosomes share, by subspace iteration."""
    moved = kinship.design.cleared(rng.choice([-1.0, 1.0], (SEARCHED, kinship.size)))
    for _ in range(STEPS):
        moved = kinship.times(basis := _orthonormal(moved), 1, 0)
    values, vectors = core.eigensystem(core.row_products(basis, moved))
    rest, size = values[-1], kinship.size
    least = max(2 * rest, LEAST_SHARE * size, rest**2 / (MOST_LEAK * size))
    if not (count := np.count_nonzero(values[:MOST] > least)):
        return np.empty((0, kinship.size))
    components = core.row_sums(vectors[:count], moved)
    # One that leans on a chromosome, as on an inversion, would hide the effects there.
    fair = np.bincount(kinship.group) / len(kinship.group)
    shared = (kinship.shares(components) < 1.5 * fair + 0.02).all(axis=1)
    return np.asarray(components[shared] / values[:count][shared, None])

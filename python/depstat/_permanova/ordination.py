"""Principal coordinates, from a few products with the Gram matrix."""

import numpy as np

from .._features.linear import Groups
from .._runtime.options import Doubles
from .._runtime.threads import quiet_blas
from .gram import gram_of
from .layout import Layout
from .model import beyond
from .response import Response

SPARE_VECTORS, MOST_PASSES = 14, 30
#: The error left in an axis, beside the first eigenvalue.
TOLERANCE = 1e-6


@quiet_blas()
def principal_coordinates(response: Response, count: int) -> tuple[Doubles, Doubles]:
    """A column for each axis, and each one's share of the total sum of squares. Block Lanczos."""
    layout = Layout(Groups(response.n))
    gram, scale = gram_of(response.distances(), response.exponent, layout, response.threads)
    n = layout.n
    basis = np.full((n, 1), n**-0.5)
    total = -float(basis[:, 0] @ gram.times(basis)[:, 0])
    block = np.random.default_rng(0).normal(size=(n, count + SPARE_VECTORS))
    images = basis[:, :0]
    for _ in range(MOST_PASSES):
        block = beyond(basis, block / np.linalg.norm(block, axis=0).max())
        if not block.size:
            break
        basis, block = np.hstack([basis, block]), gram.times(block)
        images = np.hstack([images, block - block.mean(axis=0)])
        values, vectors = np.linalg.eigh(basis[:, 1:].T @ images)
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        axes = basis[:, 1:] @ vectors
        if np.linalg.norm(images @ vectors - axes * values) <= TOLERANCE * values[0]:
            break
    values = np.where(values > 1e-12 * values[0], values, 0)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(values))])
    coordinates = np.zeros((n, count))
    coordinates[layout.order, : len(values)] = axes * np.sqrt(values * scale)
    return coordinates, np.pad(values / total, (0, count - len(values)))

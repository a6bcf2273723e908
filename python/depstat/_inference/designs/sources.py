"""From a sample and its metric or kernel to what its features are made of."""

import numpy as np

from ..._features.linear import Groups
from ..._features.maps import Source, kernel_features
from ..._geometry.base import Geometry, as_labels
from ..._geometry.variables import KERNELS, PRECOMPUTED, Choice, Family, _block_function, bind
from ..._inputs.sample import Sample
from ..._runtime.native import core
from ..._runtime.options import Array
from .study import as_columns

#: Wider samples, and labels with more levels, get the features of their metric or kernel.
MOST_RANKED = 16
MOST_INDICATORS = 64


def sample_at(sample: Sample, choice: Choice, rows: Array) -> Sample:
    values = sample.values
    return sample.with_values(values[np.ix_(rows, rows)] if choice is PRECOMPUTED else values[rows])


def label_source(labels: Array) -> Source:
    """Indicators of the commonest values. Of two, one says it all."""
    groups = Groups(len(labels), labels[None])
    levels = np.argsort(-groups.sizes, kind="stable")[: 1 if len(groups) == 2 else MOST_INDICATORS]
    return Source((groups.codes == levels[:, None]).astype(np.float32), is_ranked=False)


def native_source(values: Array, geometry: core.Geometry, seed: int = 0) -> Source:
    def between(first: Array, second: Array) -> Array:
        return core.evaluate((values[np.append(first, second)], geometry), len(first), 1.0)

    return Source(kernel_features(between, np.arange(len(values)), seed), is_ranked=False)


def source_of(
    family: Family, choice: Choice, sample: Sample, threads: int, seed: int = 0
) -> Source:
    """Two variables need different seeds, or the same rows would be the landmarks of both."""
    if isinstance(choice, Geometry):
        if choice == family.for_labels and sample.width == 1:
            labels = as_labels(sample)[:, 0]
            if len(np.unique(labels)) <= MOST_INDICATORS:
                return label_source(labels)
        is_ordered = len(sample.orders) == sample.width
        is_usual = choice == family.for_numbers or (is_ordered and choice == family.default(sample))
        if is_usual and sample.takes_numbers and sample.width <= MOST_RANKED:
            return Source(as_columns(sample), is_ranked=True)
        return native_source(*bind(family, choice, sample, None, threads).native, seed)
    sign = -1.0 if family is KERNELS else 1.0
    if callable(choice):
        name = f"the {family.option} function for {sample.name}"
        block = _block_function(choice, sample.decoded(), name)
    else:
        assert choice is PRECOMPUTED
        core.check_symmetric(sample.values, sample.name, threads)

        def block(first: Array, second: Array) -> Array:
            return np.asarray(sample.values[np.ix_(first, second)])

    features = kernel_features(lambda i, j: sign * block(i, j), np.arange(len(sample)), seed)
    return Source(features, is_ranked=False)

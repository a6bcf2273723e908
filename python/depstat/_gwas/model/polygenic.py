"""Taking a mixed model's predictions from a trait's features."""

from dataclasses import replace

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Doubles
from ..samples.predictions import Predictions
from .design import Design, deviations, whitening_of
from .model import Model

#: A response has a usual size of 1. An outlier is no one's inheritance.
FARTHEST = 10


def variables(design: Design, model: Model) -> Doubles:
    """The features and then the response, as a mixed model sees them."""
    response = [] if model.response is None else [model.response.clip(-FARTHEST, FARTHEST)]
    return design.cleared(np.vstack([model.features, *response], dtype=np.float64))


def _shares(slopes: Doubles, rows: Doubles, terms: Doubles) -> Doubles:
    """Each term's part in each row's sum of squares."""
    squares = np.einsum("ij,ij->i", rows, rows).clip(1e-300)
    return np.asarray(slopes * core.row_products(rows, terms) / squares[:, None])


def less_predictions(design: Design, model: Model, known: Predictions, group: int) -> Model:
    """Each feature is a combination of the fitted functions and a rest, which stays as it is.

    It then gets its former variance back, so that the model's cells still describe it.
    """
    if not len(known.fitted):
        return model
    fitted, predicted = (
        design.cleared(rows.take(design.samples, axis=1).astype(np.float64))
        for rows in (known.fitted, known.predicted[group])
    )
    gram = core.row_products(fitted, fitted)
    whitening, rows = whitening_of(gram, gram.diagonal()), variables(design, model)
    slopes = core.row_products(rows, fitted) @ whitening.T @ whitening
    taken = core.row_sums(slopes, predicted)
    left = rows - taken
    scales = deviations(rows) / deviations(left).clip(1e-300)
    ratios = 1 + _shares(slopes, left, fitted - predicted) @ (known.ratios[group] - 1)
    gains = 1 + _shares(slopes, rows, fitted) @ (known.gains[group] - 1)
    count = len(model.features)
    # The last row gives BETA: the response, or else the cases' only feature.
    return replace(
        model,
        features=(model.features - taken[:count]) * scales[:count, None],
        response=None if model.response is None else (model.response - taken[-1]) * scales[-1],
        unit=model.unit * np.sqrt(ratios[-1, 0]) / (gains[-1] * scales[-1]),
        ratios=ratios,
        has_exact_dcor=False,
    )

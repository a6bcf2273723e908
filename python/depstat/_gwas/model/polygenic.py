"""Taking a mixed model's predictions from a trait's features."""

from dataclasses import dataclass, replace

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Doubles
from ..samples.predictions import Fits
from .cells import expected
from .design import Design, deviations, slopes_on
from .model import Model

#: A response has a usual size of 1. An outlier is no one's inheritance.
FARTHEST = 10


def responses(model: Model) -> Doubles:
    """A row or none, as a mixed model sees it."""
    if model.response is None:
        return np.empty((0, len(model.order)))
    return model.response.clip(-FARTHEST, FARTHEST)[None]


def _averaged(rows: Doubles, terms: Doubles, values: Doubles) -> Doubles:
    """The terms' values, weighted by their parts in each row's sum of squares. The rest has 1."""
    squares = np.einsum("ij,ij->i", rows, rows).clip(1e-300)
    shares = slopes_on(rows, terms) * core.row_products(rows, terms) / squares[:, None]
    return np.asarray(1 + shares @ (values - 1))


@dataclass(frozen=True)
class Inherited:
    """One group's `Fits`, for a design's samples.

    A row is a combination of the fitted functions and a rest, which is taken to be independent.
    """

    design: Design
    functions: Doubles
    predicted: Doubles
    ratios: Doubles
    gains: Doubles

    @classmethod
    def of(cls, design: Design, fits: Fits, group: int) -> "Inherited | None":
        if not fits.gains.size:
            return None
        functions, predicted = (
            design.cleared(rows[group % len(rows)].take(design.samples, axis=1).astype(np.float64))
            for rows in (fits.functions, fits.predicted)
        )
        return cls(design, functions, predicted, fits.ratios[group], fits.gains[group])

    def _predictions(self, rows: Doubles) -> Doubles:
        return core.row_sums(slopes_on(rows, self.functions), self.predicted)

    def residuals(self, rows: Doubles) -> tuple[Doubles, Doubles]:
        """With their former variances; and what a variant's effect on each is multiplied by."""
        seen = self.design.cleared(rows.clip(-FARTHEST, FARTHEST).astype(np.float64))
        taken = self._predictions(seen)
        scales = deviations(seen) / deviations(seen - taken).clip(1e-300)
        return (rows - taken) * scales[:, None], scales * _averaged(
            seen, self.functions, self.gains
        )

    def ratios_of(self, residuals: Doubles) -> Doubles:
        cleared = self.design.cleared(residuals.astype(np.float64))
        return _averaged(cleared, self.functions - self.predicted, self.ratios)

    def from_relatives(self, row: Doubles) -> Doubles:
        """Its predictions, less what each sample's own value adds to them."""
        rows = self.design.cleared(row[None].astype(np.float64))
        taken = self._predictions(rows)
        kept = _averaged(rows, self.functions, self.gains) / self.ratios_of(rows - taken)[0, 0]
        return np.asarray((rows - (rows - taken) / kept)[0])


def _among_relatives(design: Design, model: Model, excess: Doubles) -> Model:
    """Cases cluster in families, so a variance and a tail follow the risk that relatives add."""
    cases = 1.0 * (model.features[0] > 0)
    risks = cases - model.features[0]
    risks = (risks + excess).clip(risks / 2, (1 + risks) / 2)
    variances = risks * (1 - risks)
    cells = expected(design.strata, cases, risks)
    return replace(model, cells=cells, weights=variances / variances.mean())


def of_categories(model: Model, means: Inherited) -> Model:
    """The features keep their variances, so that the cells still describe them."""
    features, gains = means.residuals(model.features)
    if model.has_cases:
        model = _among_relatives(means.design, model, means.from_relatives(model.features[0]))
    return replace(model, features=features, unit=model.unit / gains[0])


def calibrated(
    design: Design, model: Model, means: Inherited | None, spreads: Inherited | None
) -> Model:
    """A model whose features are those of the means' residuals loses the spreads' predictions."""
    features, count = model.features, len(model.location)
    rows = np.vstack([features, responses(model)])
    ratios = np.ones((len(rows), 2))
    if means:
        ratios = means.ratios_of(rows)
        if count < len(features):
            ratios[count : len(features)] = _averaged(
                design.cleared(rows[count : len(features)]), rows[:count], ratios[:count]
            )
    if spreads and count < len(features):
        others = spreads.residuals(features[count:])[0]
        ratios[count : len(features)] += spreads.ratios_of(others) - 1
        features = np.vstack([features[:count], others])
    # The last row gives BETA: the response, or else the cases' only feature.
    unit = model.unit * np.sqrt(ratios[-1, 0])
    return replace(model, features=features, unit=unit, ratios=ratios, has_exact_dcor=False)

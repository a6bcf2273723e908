"""A whole scan of one trait, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._results.p_values import q_values
from .._results.ranked import NamedResult
from .._runtime.options import Array, Doubles
from .scanner import Rows
from .summary import Summary

#: The field behind each column of the output.
FIELDS = {
    "CHROM": "chromosome",
    "POS": "position",
    "ID": "names",
    "A1": "a1",
    "A2": "a2",
    "A1_FREQ": "a1_frequency",
    "N": "n",
    "DCOR": "statistic",
    "P": "pvalue",
    "NEG_LOG10_P": "neg_log10_pvalue",
    "P_METHOD": "method",
    "BETA": "beta",
    "SE": "standard_error",
    "P_ADD": "additive_pvalue",
    "REASON": "reason",
    "P_DOM": "dominance_pvalue",
    "P_SPREAD": "spread_pvalue",
    "P_DCOV": "dcov_pvalue",
    "EFFECT": "effect",
    "N_0": "n_0",
    "N_1": "n_1",
    "N_2": "n_2",
    "N_CASES": "n_cases",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GwasResult(NamedResult):
    """Arrays with an entry for each variant, in the order of the input.

    `statistic` is dCor, and `pvalue` its omnibus test. `beta`, `standard_error` and
    `additive_pvalue` are the linear regression on the count of `a1`. A variant that was not tested
    has NaN in these, and a `reason`. `summary` says what each step dropped.
    """

    chromosome: Array
    position: Array
    a1: Array
    a2: Array
    a1_frequency: Doubles
    beta: Doubles
    standard_error: Doubles
    additive_pvalue: Doubles
    dominance_pvalue: Doubles
    spread_pvalue: Doubles
    dcov_pvalue: Doubles
    effect: Array
    n_0: Array
    n_1: Array
    n_2: Array
    n_cases: Array | None = None
    trait: str
    inflation: float
    summary: str

    _noun = "variants"

    def to_dict(self) -> dict[str, Array]:
        """The columns that the command writes."""
        columns = {column: getattr(self, field) for column, field in FIELDS.items()}
        return {column: values for column, values in columns.items() if values is not None}

    def plot(self, kind: str = "both", *, ax: Any = None) -> Any:
        """Draw a "manhattan" plot, a "qq" plot or "both". Returns the first one's axes."""
        from .plots import Points, marks

        points = Points()
        points.add(marks(self.to_dict()))
        return points.plot(kind, ax)


def collect(batches: Sequence[Rows], summary: Summary) -> GwasResult:
    fields: dict[str, Any] = {
        field: np.concatenate(
            [
                np.asarray(rows[key][:], object if type(rows[key]) is list else None)
                for rows in batches
            ]
        )
        for key, field in FIELDS.items()
        if key in batches[0]
    }
    qvalue = fields["pvalue"].copy()
    tested = ~np.isnan(qvalue)
    qvalue[tested] = q_values(qvalue[tested], int(tested.sum()))
    return GwasResult(
        **fields,
        qvalue=qvalue,
        _sort_keys=np.column_stack([fields["neg_log10_pvalue"], fields["statistic"]]),
        is_upper_bound=np.zeros(len(qvalue), bool),
        measure="dcor",
        trait=summary.trait.name,
        inflation=summary.inflation,
        summary="\n".join(summary.lines()),
    )

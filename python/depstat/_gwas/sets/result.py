"""The tests of many sets against one trait."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._results.ranked import NamedResult
from ..._runtime.options import Array, Doubles
from ..display import printed

#: The field behind each column of the output.
FIELDS = {
    "SET": "names",
    "CHROM": "chromosome",
    "POS": "position",
    "N_VARIANTS": "n_variants",
    "MAC": "minor_allele_count",
    "N": "n",
    "P": "pvalue",
    "NEG_LOG10_P": "neg_log10_pvalue",
    "P_DCOV": "dcov_pvalue",
    "P_SKAT": "skat_pvalue",
    "P_BURDEN": "burden_pvalue",
    "BETA": "beta",
    "SE": "standard_error",
    "REASON": "reason",
}
_PRINTED = "SET", "CHROM", "POS", "N_VARIANTS", "MAC", "NEG_LOG10_P", "P_BURDEN", "BETA", "REASON"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetResult(NamedResult):
    """Arrays with an entry for each set, in the order in which they were given.

    Attributes
    ----------
    names, chromosome, position : ndarray
    n_variants, minor_allele_count, n : ndarray
        The variants used, the copies of their minor alleles, and the samples.
    pvalue, qvalue, neg_log10_pvalue : ndarray
        Of the three tests together. The q-values are Benjamini and Hochberg's.
    dcov_pvalue, skat_pvalue, burden_pvalue : ndarray
    beta, standard_error : ndarray
        Of the burden, per copy of a very rare allele; for a binary trait, a log odds ratio.
    statistic : ndarray
        The same as `neg_log10_pvalue`.
    reason : ndarray
        Why a set was not tested, and so has NaN for its statistics; or "".
    trait : str
    inflation : float
        The genomic inflation factor of `pvalue`.
    summary : str
        What each step dropped, the inflation, and the number of hits.
    """

    chromosome: Array
    position: Array
    n_variants: Array
    minor_allele_count: Doubles
    dcov_pvalue: Doubles
    skat_pvalue: Doubles
    burden_pvalue: Doubles
    beta: Doubles
    standard_error: Doubles
    trait: str
    inflation: float
    summary: str
    #: Bonferroni's, for 5%.
    _threshold: float

    _noun = "sets"

    def to_dict(self) -> dict[str, Array]:
        """The columns that the command writes."""
        return {column: getattr(self, field) for column, field in FIELDS.items()}

    def plot(self, kind: str = "both", *, ax: Any = None) -> Any:
        """Draw a "manhattan" plot, a "qq" plot or "both". Returns the first one's axes."""
        from ..plots import Points, marks

        # By place, since a list may be in the order of its names.
        codes = sorted(
            set(self.chromosome), key=lambda code: (not code[-1:].isdecimal(), len(code), code)
        )
        ranks = {code: k for k, code in enumerate(codes)}
        own = self._take(
            np.lexsort((self.position, np.array([ranks[code] for code in self.chromosome])))
        )
        rows = own.to_dict() | {"ID": own.names, "EFFECT": np.full(len(own), "")}
        points = Points(self._threshold)
        points.add(marks(rows, self._threshold))
        return points.plot(self.trait, self.inflation, kind, ax)

    def _cells(self) -> dict[str, list[str]]:
        columns = {key: getattr(self, FIELDS[key]) for key in _PRINTED}
        return printed(columns | {"MAC": [f"{count:.0f}" for count in self.minor_allele_count]})

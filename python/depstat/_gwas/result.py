"""A whole scan of one trait, in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._files.atomic import atomic_file
from .._files.output_formats import Coded
from .._results.p_values import q_values
from .._results.ranked import NamedResult
from .._runtime.options import Array, Data, Doubles, check_number
from .display import PRINTED, printed
from .formats import names_files
from .formats.source import Block
from .loci import Clumping, Hits
from .samples.traits import Trait
from .scanner import Rows
from .summary import GENOME_WIDE, Summary
from .variant import Origin, matches, only_match, plot_variant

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
    "INFO": "info",
    "HITS": "n_hits",
}
_VARIANTS = ("CHROM", "POS", "ID", "A1", "A2")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GwasResult(NamedResult):
    """Arrays with an entry for each variant, in the order of the input.

    Attributes
    ----------
    names, chromosome, position, a1, a2, a1_frequency : ndarray
    n, n_0, n_1, n_2 : ndarray
        The samples used, and those with 0, 1 and 2 copies of `a1`.
    n_cases : ndarray or None
        For a binary trait.
    info : ndarray or None
        The quality of imputation, if the genotypes have dosages.
    n_hits : ndarray or None
        In the result of `loci`, the hits in each.
    statistic : ndarray
        dCor.
    pvalue, qvalue, neg_log10_pvalue, method : ndarray
        Of the chosen `test`. The q-values are Benjamini and Hochberg's, over the tested variants.
    effect : ndarray
        The kind that fits best: "additive", "dominance", "spread" or "shape". It means little
        unless `pvalue` is small, and is "" under test="additive".
    additive_pvalue, dominance_pvalue, spread_pvalue, dcov_pvalue : ndarray
        The evidence of each kind. Dominance needs all three genotypes and spread a quantitative
        trait, and test="additive" gives only the first. The others are NaN.
    beta, standard_error : ndarray
        Per copy of `a1`; for a binary trait, a log odds ratio.
    reason : ndarray
        Why a variant was not tested, and so has NaN for its statistics; or "".
    trait : str
    inflation : float
        The genomic inflation factor of `pvalue`.
    summary : str
        What each step dropped, the inflation in detail, the hits by `effect`, and their loci.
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
    info: Doubles | None = None
    n_hits: Array | None = None
    trait: str
    inflation: float
    summary: str
    #: Each row's place among the variants of the source.
    _numbers: Array
    #: The fields of an Origin and of a Trait, so that a pickle names no private class.
    _origin: dict[str, Any]
    _samples: dict[str, Any]

    _noun = "variants"

    def __getstate__(self) -> dict[str, Any]:
        """Without a matrix of genotypes."""
        opener = self._origin["opener"]
        if not names_files(opener["genotypes"]):
            opener = opener | {"genotypes": None}
        return vars(self) | {"_origin": self._origin | {"opener": opener}}

    def to_dict(self) -> dict[str, Array]:
        """The columns that the command writes."""
        columns = {column: getattr(self, field) for column, field in FIELDS.items()}
        return {column: values for column, values in columns.items() if values is not None}

    def plot(self, kind: str = "both", *, ax: Any = None) -> Any:
        """Draw a "manhattan" plot, a "qq" plot or "both". Returns the first one's axes."""
        from .plots import Points, marks

        points = Points()
        points.add(marks(self.to_dict()))
        return points.plot(self.trait, self.inflation, kind, ax)

    def plot_variant(self, variant: str, *, genotypes: Data = None, ax: Any = None) -> Any:
        """Draw the trait by genotype for the variant with this ID or CHROM:POS. Returns the axes.

        Its calls are read again. `genotypes` gives them if their file has moved, or if they were
        a matrix and this result has been pickled.
        """
        columns, origin = self.to_dict(), Origin.restored(self._origin, genotypes)
        k = only_match(matches(columns, str(variant)), str(variant), "this result")
        row = {key: column[k] for key, column in columns.items()}
        return plot_variant(origin, int(self._numbers[k]), row, Trait(**self._samples), ax)

    def loci(
        self,
        p: float = GENOME_WIDE,
        *,
        r2: float = Clumping.r2,
        kb: float = Clumping.kb,
        genotypes: Data = None,
    ) -> "GwasResult":
        """The lead variants of the independent loci, the strongest first.

        Among the variants with `pvalue` <= `p`, the strongest that is in no locus leads a new one,
        and takes those within `kb` kilobases whose r² with it is at least `r2`. Their calls are
        read again, and `genotypes` is as in `plot_variant`.
        """
        if not 0 <= check_number("p", p) <= 1:
            raise ValueError(f"p must lie between 0 and 1, not {p}")
        rows = np.flatnonzero(np.asarray(self.pvalue) <= p)
        found = self._take(
            rows[np.argsort(-np.asarray(self.neg_log10_pvalue)[rows], kind="stable")]
        )
        hits = Hits(found.to_dict(), found._numbers, Clumping(r2, kb))
        origin = Origin.restored(self._origin, genotypes)
        names = dict(zip(found._numbers.tolist(), found.names, strict=True))

        def read(numbers: Array) -> Iterator[Block]:
            expected = map(names.get, numbers.tolist())
            for block in origin.open().at(numbers):
                if block.variants["ID"] != list(islice(expected, len(block))):
                    raise origin.changed()
                yield block
            if any(expected):
                raise origin.changed()

        loci = hits.clumped(read, ~np.isnan(self._samples["values"]), is_bounded=False)
        return replace(found._take(loci.leads), n_hits=loci.sizes)

    def to_ssf(self, path: str | Path, *, force: bool = False) -> None:
        """Write the additive test as GWAS-SSF, to a .tsv or .tsv.gz file and PATH-meta.yaml.

        Variants that were not tested are left out. `force` replaces files that exist.
        """
        from .ssf import Order, metadata_path, ssf_columns, ssf_format, write_metadata

        path, trait, order = Path(path), Trait(**self._samples), Order()
        kind, origin = ssf_format(path, trait), Origin.restored(self._origin, None)
        if len(self) and not any(self.a1):
            raise ValueError("GWAS-SSF needs positions and alleles, and a matrix has none")
        for target in (path, metadata_path(path)):
            if target.exists() and not force:
                raise FileExistsError(f"{target} exists; pass force=True to replace it")
        columns = ssf_columns(self.to_dict(), origin.chromosomes)
        order.add(Order.ends(columns))
        with atomic_file(path, force=force) as file:
            kind.write(columns, file)
        write_metadata(path, trait, order, force=force)

    def _cells(self) -> dict[str, list[str]]:
        columns = self.to_dict()
        return printed(
            {key: columns[key] for key in (*PRINTED, "HITS", "REASON") if key in columns}
        )


def _joined(parts: Sequence[Any]) -> Array:
    if isinstance(parts[0], list):
        return np.fromiter(chain.from_iterable(parts), object, sum(map(len, parts)))
    if isinstance(parts[0], Coded):
        return np.array(parts[0].names, object).take(np.concatenate([p.codes for p in parts]))
    return np.concatenate(parts)


def collect(
    batches: Sequence[Sequence[Rows]], summaries: Sequence[Summary], origin: Origin, start: int
) -> Iterator[GwasResult]:
    """The result for each trait. They share the columns that describe the variants."""
    shared = {FIELDS[key]: _joined([rows[key] for rows in batches[0]]) for key in _VARIANTS}
    count = len(shared["names"])
    shared |= {"_numbers": start + np.arange(count), "is_upper_bound": np.zeros(count, bool)}
    for own, summary in zip(batches, summaries, strict=True):
        fields: dict[str, Any] = shared | {
            FIELDS[key]: _joined([rows[key] for rows in own])
            for key in own[0]
            if key not in _VARIANTS
        }
        qvalue = fields["pvalue"].copy()
        tested = ~np.isnan(qvalue)
        qvalue[tested] = q_values(qvalue[tested], int(tested.sum()))
        yield GwasResult(
            **fields,
            qvalue=qvalue,
            _sort_keys=np.array([fields["neg_log10_pvalue"], fields["statistic"]]).T,
            measure="dcor",
            trait=summary.trait.name,
            inflation=summary.inflation,
            summary="\n".join(summary.lines()),
            _origin=origin.plain(),
            _samples=vars(summary.trait)
            | dict.fromkeys(("covariates", "heterozygotes"), np.empty(0)),
        )

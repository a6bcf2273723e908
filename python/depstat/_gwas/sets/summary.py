"""From the rows of a scan of sets to its results."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..._results.p_values import from_logs, q_values
from ..._runtime.native import core
from ..._runtime.options import option_name
from ..samples.traits import Trait
from ..summary import HIGH_INFLATION, counted
from .result import SetResult
from .scan import Scanned


def results_of(scanned: Scanned, traits: Sequence[Trait]) -> Iterator[SetResult]:
    """For each trait."""
    names, codes, positions, _, absent, _ = zip(*scanned.sets, strict=True)
    for trait, rows, left_out in zip(traits, scanned.rows, scanned.reasons, strict=True):
        variants, counts, samples, tests = zip(*rows, strict=True)
        *numbers, reasons = zip(*tests, strict=True)
        logs, burden, skat, dcov, beta, error = np.array(numbers)
        pvalue, strength = from_logs(logs)
        count = int(np.count_nonzero(tested := ~np.isnan(logs)))
        qvalue, threshold, inflation = pvalue.copy(), 0.05 / max(count, 1), np.nan
        qvalue[tested] = q_values(pvalue[tested], count)
        if count:
            inflation = (
                core.normal_deviate(np.median(logs[tested])) / core.normal_deviate(-np.log(2))
            ) ** 2
        lines = [
            *scanned.titles,
            counted(
                "Samples", "used", int(np.count_nonzero(~np.isnan(trait.values))), trait.dropped
            ),
            *(f"  {note}" for note in trait.notes),
            counted("Sets", "tested", count, Counter(reasons)),
            counted(
                "Variants", "used", left_out[""], {**left_out, "not in the genotypes": sum(absent)}
            ),
            f"Genomic inflation factor: {inflation:.3f}",
            f"Sets with P <= {threshold:.2g} (5% overall): {np.sum(pvalue <= threshold):,}",
        ]
        yield SetResult(
            names=np.array(names, object),
            chromosome=np.array(codes, object),
            position=np.array(positions, np.int64),
            n_variants=np.array(variants),
            minor_allele_count=np.array(counts, np.float64),
            n=np.array(samples),
            pvalue=pvalue,
            qvalue=qvalue,
            neg_log10_pvalue=strength,
            statistic=strength,
            measure="-log10 p",
            dcov_pvalue=from_logs(dcov)[0],
            skat_pvalue=from_logs(skat)[0],
            burden_pvalue=from_logs(burden)[0],
            beta=beta,
            standard_error=error,
            reason=np.array(reasons, object),
            trait=trait.name,
            inflation=inflation,
            summary="\n".join(lines),
            _threshold=threshold,
        )


def warning_of(result: SetResult, trait: Trait) -> str | None:
    if not (count := np.count_nonzero(result.reason == "")):
        return f"no set could be tested against {result.trait!r}"
    # What a mixed model leaves is the trait's own polygenic signal.
    if (
        trait.predictions
        or count < 100
        or result.inflation <= max(HIGH_INFLATION, 1 + 7 / count**0.5)
    ):
        return None
    return (
        f"the sets' inflation factor for {result.trait!r} is {result.inflation:.2f}, which is "
        "high. Relatives and ancestry make p-values too small. A mixed model of the whole genome "
        f"allows for them: give {option_name('model')} one from depstat fit"
    )

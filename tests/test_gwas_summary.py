"""What a genome scan says of itself: inflation, hits and its strongest variants."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from pytest import approx
from scipy.stats import chi2

import depstat as ds
from depstat._cli import main
from depstat._gwas.display import p_text
from depstat._gwas.inflation import FREQUENCIES, Inflation, binned
from depstat._gwas.scanner import COMPONENTS


def factor(pvalues):
    return np.nanmedian(chi2.isf(pvalues, 1)) / chi2.median(1)


def made_up_rows(rng, count, inflation):
    rows = {key: chi2.sf(inflation * rng.chisquare(1, count), 1) for key in ("P", *COMPONENTS)}
    rows = {key: np.maximum(pvalues, 1e-300) for key, pvalues in rows.items()}
    rows["P"][::9] = rows["P_DOM"][::2] = rows["P_SPREAD"][:] = np.nan
    rows["P"][1:3] = 1, 1e-300
    return rows | {"NEG_LOG10_P": -np.log10(rows["P"]), "A1_FREQ": rng.beta(0.3, 0.3, count)}


def gathered(rows, block):
    inflation = Inflation()
    for start in range(0, len(rows["P"]), block):
        inflation.add(binned({key: column[start : start + block] for key, column in rows.items()}))
    return inflation


@pytest.mark.parametrize("true", [0.5, 1, 67, 1000])
def test_inflation_overall_by_frequency_and_by_test(rng, true):
    rows = made_up_rows(rng, 10_000, true)
    inflation = gathered(rows, 10_000)
    assert inflation.overall() == approx(factor(rows["P"]), rel=1e-3)
    classes = np.digitize(np.minimum(rows["A1_FREQ"], 1 - rows["A1_FREQ"]), [0.01, 0.05])
    parts = {name: rows["P"][classes == k] for k, name in enumerate(FREQUENCIES)}
    parts |= {name: rows[name] for name in ("P_ADD", "P_DOM", "P_DCOV")}
    assert inflation.of_parts() == {
        name: (approx(factor(own), rel=0.01), np.sum(own == own)) for name, own in parts.items()
    }
    for block in (37, 256):
        cut = gathered(rows, block)
        assert (cut.overall(), cut.of_parts()) == (inflation.overall(), inflation.of_parts())


def test_equal_p_values_lose_no_digits_that_matter():
    p = np.full(300, chi2.sf(67 * chi2.median(1), 1))
    inflation = gathered(
        dict.fromkeys(["P", "A1_FREQ", *COMPONENTS], p) | {"NEG_LOG10_P": -np.log10(p)}, 256
    )
    assert inflation.overall() == approx(67, abs=0.05)
    assert {round(found) for found, _ in inflation.of_parts().values()} == {67}


def test_the_histograms_are_small(rng):
    block = binned(made_up_rows(rng, 1000, 1))
    tracemalloc.start()
    inflation = Inflation()
    for _ in range(100):
        inflation.add(block)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000


@pytest.fixture
def cohort(rng):
    G = rng.binomial(2, rng.uniform(0.1, 0.5, 200), (1000, 200))
    G[:, :3], G[:, 3] = rng.binomial(2, 0.5, (1000, 3)), 0
    G[:, 150] = G[:, 0]
    return G, G[:, 0] + 1.5 * (G[:, 1] == 1) + 1.8 ** G[:, 2] * rng.normal(size=1000) / 2


def test_the_summary_counts_hits_by_effect(cohort):
    result = ds.gwas(*cohort)
    *_, by_frequency, by_test, hits, loci = result.summary.splitlines()
    assert hits == "Variants with P <= 5e-08: 4; additive: 2; dominance: 1; spread: 1"
    assert loci == "Independent loci: 3, led by 1, 0, 2"
    assert re.fullmatch(r"  by MAF, 5% or more: \d\.\d\d \(of 199\)", by_frequency)
    shown = {key: float(value) for key, value in re.findall(r"(P_\w+): ([\d.]+)", by_test)}
    assert shown == approx({key: factor(result.to_dict()[key]) for key in COMPONENTS}, abs=0.02)


def test_the_additive_test_names_no_effect(cohort):
    result = ds.gwas(*cohort, test="additive")
    assert re.search(r"by test, P_ADD: [\d.]+\nVariants with P <= 5e-08: 2\n", result.summary)
    assert "EFFECT" not in repr(result)


@pytest.mark.parametrize("has_hits", [False, True])
@pytest.mark.parametrize("top", [1, 10, 300])
def test_the_command_prints_what_the_result_shows(
    cohort, top, has_hits, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    ids, names = [f"p{k}" for k in range(1000)], [f"rs{10**9 + k}" for k in range(200)]
    to_bed(
        "c.bed", cohort[0].astype(float), {"iid": ids, "sid": names, "bp_position": [10**8] * 200}
    )
    pd.DataFrame({"IID": ids, "y": cohort[1][:: 1 if has_hits else -1]}).to_csv(
        "y.csv", index=False
    )
    result = ds.gwas("c.bed", "y.csv")
    monkeypatch.setattr("depstat._gwas.formats.source.MAX_BLOCK_VARIANTS", 32)
    assert main(f"gwas c.bed --pheno y.csv --top {top}".split()) == 0
    out, err = capsys.readouterr()
    assert result.summary in err
    heading, *rows = (line.split() for line in out.splitlines()[1:])
    result = result.loci() if has_hits else result
    best = result.top(min(top, 199))
    for key in ("ID", "EFFECT"):
        assert [row[heading.index(key)] for row in rows] == best.to_dict()[key].tolist()
    assert [line.split() for line in repr(result).splitlines()[1 : top + 2]] == [
        heading,
        *rows[:10],
    ]
    assert max(map(len, (out + repr(result)).splitlines())) <= 100


def test_p_values_are_printed_below_the_least_double():
    logs = [0, 7.3, 400.301, 1000.0001, np.nan]
    assert list(map(p_text, logs)) == ["1", "5e-08", "5.0e-401", "1.0e-1000", "NA"]

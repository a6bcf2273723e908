"""Scans of related samples: the mixed model, the default's decision, and the model's file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import depstat as ds
import relatives
from depstat._cli import main
from depstat._cli.scan_outputs import ScanOutput
from depstat._gwas.formats import source
from depstat._runtime.native import core
from mixed_calibration import inflation, null_pvalues
from relatives import TRAITS, populations, sibships
from scan_levels import COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore:the genomic inflation")

N, M = 600, 2000
IDS = [f"s{k}" for k in range(N)]
COHORT = sibships(1, N, M, size=10)
TRAIT = relatives.polygenic(np.random.default_rng(0), COHORT) * 2
TRAIT += np.random.default_rng(1).normal(size=N)
FRAME = pd.DataFrame(COHORT.counts, IDS)
STORED = Path(__file__).parent / "models"


def scan(y=TRAIT, **options):
    return ds.gwas(COHORT.counts, y, chromosomes=COHORT.chromosomes, **options)


def write(name, columns=slice(None), rows=slice(None), chromosomes=COHORT.chromosomes):
    properties = {"iid": np.array(IDS)[rows], "chromosome": chromosomes[columns].astype(str)}
    properties |= {"sex": (1 + np.arange(N) % 2)[rows], "fid": properties["iid"]}
    to_bed(name, COHORT.counts[rows][:, columns].copy(), properties, num_threads=1)


def command(line, file="c.bed"):
    return main([*line.split(), file, "--pheno", "t.tsv", "--force", "--threads", "1"])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("c.bed")
    pd.DataFrame({"IID": IDS, "y": TRAIT}).to_csv("t.tsv", sep="\t", index=False)


@pytest.fixture(scope="module")
def model():
    return ds.fit_model(FRAME, pd.Series(TRAIT, IDS, name="y"), chromosomes=COHORT.chromosomes)


@pytest.fixture(scope="module")
def default():
    return scan()


def exact(cohort, y, heritability):
    """Slopes and χ² by generalised least squares, with each chromosome left out."""
    counts = cohort.counts - cohort.counts.mean(axis=0, dtype=np.float32)
    standard, y = counts / (counts.std(axis=0) + 1e-9), (y - y.mean()).astype(np.float32)
    whole, found = standard @ standard.T, np.empty((2, counts.shape[1]))
    for own in cohort.chromosomes == np.unique(cohort.chromosomes)[:, None]:
        kinship = (whole - standard[:, own] @ standard[:, own].T) / np.float32((~own).sum())
        covariance = heritability * kinship + (1 - heritability) * np.eye(len(y), dtype=np.float32)
        solved = np.linalg.solve(covariance, np.column_stack([y, counts[:, own]]))
        scores, sizes = y @ solved[:, 1:], np.sum(counts[:, own] * solved[:, 1:], axis=0) + 1e-9
        found[:, own] = scores / sizes, scores**2 / sizes / np.mean(y * solved[:, 0])
    return found


@pytest.mark.parametrize("shape", [(700, 37), (33, 300), (4200, 20)])
@pytest.mark.parametrize("share", [1, 0.7])
def test_panel_products(shape, share, rng):
    counts = rng.binomial(2, rng.uniform(0.2, 0.8, shape[1]), shape).astype(float)
    counts[rng.random(shape) < 0.03] = np.nan
    used = np.flatnonzero(rng.random(shape[0]) < share)
    panel = core.Panel(used.astype(np.uint32), shape[0])
    found = panel.add(core.pack_genotypes(counts, 1), 0, shape[0])
    own = counts[used]
    own = np.where(np.nanmean(own, axis=0) > 1, 2 - own, own)
    own = np.where(np.isnan(own), np.nanmean(own, axis=0) > 0.5, own)
    assert_array_equal(found, np.column_stack([(own == k).sum(axis=0) for k in range(3)]))
    x, b = rng.normal(size=(3, len(used))), rng.normal(size=(3, shape[1]))
    assert_allclose(panel.sum_over_samples(x, 2, 2), [x @ own, x @ (own == 1)], atol=0.02)
    assert_allclose(
        panel.sum_over_variants(b, 2, 2), [*b[:2] @ own.T, (own == 1) @ b[2]], atol=0.02
    )


def test_the_default_is_generalised_least_squares(default):
    assert "mixed model of" in default.summary
    heritability = float(default.summary.split("heritability ")[1][:4])
    assert heritability == pytest.approx(0.8, abs=0.12)
    (slopes, squares), rows = exact(COHORT, TRAIT, heritability), default.to_dict()
    for ours, theirs in ((rows["BETA"], slopes), (stats.chi2.isf(rows["P_ADD"], 1), squares)):
        assert np.corrcoef(ours, theirs)[0, 1] > 0.985
        assert ours @ theirs / (theirs @ theirs) == pytest.approx(1, abs=0.05)


# So few samples have too few cases at 3% for a median of one half.
@pytest.mark.parametrize("name", [name for name in TRAITS if name != "3% cases"])
def test_sibships_keep_the_level(name, rng):
    cohort, tested = sibships(1, 1200, 3000, size=8), sibships(2, 1200, 8000, size=8)
    tested = tested.where(tested.chromosomes % 2 == 0)
    p = np.hstack([null_pvalues(cohort, tested, TRAITS[name](rng, cohort)) for _ in range(2)])
    for own in (own[own == own] for own in p[:-1] if not np.isnan(own).all()):
        assert 0.8 < inflation(own) < 1.15
        assert np.mean(own <= 0.01) < 0.016


def test_a_skewed_trait_has_the_tests_of_its_normal_scores():
    plain, skewed = (scan(y, mixed=True).to_dict() for y in (TRAIT, np.exp(TRAIT / 2)))
    for name in ("P_DOM", "P_DCOV"):
        assert pd.Series(plain[name]).corr(pd.Series(skewed[name])) > 0.95


def test_ties_are_not_torn_apart_by_their_predictions(rng):
    tested = sibships(2, N, 6000, size=10)
    tested = tested.where(tested.chromosomes % 2 == 0)
    p = null_pvalues(COHORT, tested, rng.poisson(np.exp(TRAIT / 2) / 2))
    assert inflation(p[COLUMNS.index("P_DCOV")]) < 1.15


def test_few_cases_among_relatives_keep_their_tails(rng):
    cohort, tested = sibships(1, 1200, 3000, size=20), sibships(2, 1200, 20_000, 0.005, size=20)
    tested = tested.where(tested.chromosomes % 2 == 0)
    p = np.hstack([null_pvalues(cohort, tested, TRAITS["3% cases"](rng, cohort)) for _ in range(3)])
    assert np.mean(p[:-1] <= 1e-3, axis=1).max() < 2e-3


def test_populations_may_differ_in_spread_alone(rng):
    cohort = populations(1, 1500, 4000, count=2)
    y, null = relatives.unequal_spreads(rng, cohort), cohort.chromosomes % 2 == 0
    plain, mixed = (
        ds.gwas(cohort.counts, y, chromosomes=cohort.chromosomes, mixed=own)
        for own in (False, "auto")
    )
    assert inflation(plain.to_dict()["P_SPREAD"][null]) > 2
    assert "principal components: 1" in mixed.summary
    for name in ("P", "P_SPREAD"):
        assert inflation(mixed.to_dict()[name][null]) == pytest.approx(1, abs=0.15)


def test_the_log_odds_ratio_keeps_its_scale(rng):
    cohort = sibships(1, 4000, 1200, least=0.3)
    liability = 1.5 * relatives.polygenic(rng, cohort) + rng.logistic(size=4000)
    causal = np.flatnonzero(cohort.chromosomes % 2 == 0)[::30]
    cases = liability + 0.3 * (cohort.counts[:, causal] - 0.8).sum(axis=1) > 1
    plain, mixed = (
        ds.gwas(cohort.counts, cases, chromosomes=cohort.chromosomes, mixed=own).to_dict()["BETA"]
        for own in (False, True)
    )
    assert mixed[causal].mean() == pytest.approx(plain[causal].mean(), rel=0.15)


def test_unrelated_samples_and_true_effects_need_no_model(rng):
    cohort = sibships(1, 1000, 3000, size=1)
    y = cohort.counts[:, ::500].sum(axis=1) + rng.normal(size=1000)
    auto, plain = (
        ds.gwas(cohort.counts, y, chromosomes=cohort.chromosomes, mixed=own)
        for own in ("auto", False)
    )
    assert auto.summary == plain.summary
    assert_array_equal(auto.pvalue, plain.pvalue)


def test_chunks_regions_threads_and_other_traits_change_no_row(default, rng):
    assert_array_equal(scan(chunk=(2, 4), n_threads=1).pvalue, default.pvalue[500:1000])
    assert_array_equal(scan(region="3").pvalue, default.pvalue[COHORT.chromosomes == 3])
    others = {"noise": rng.normal(size=N), "some": np.where(np.arange(N) < 50, np.nan, TRAIT)}
    several = scan(pd.DataFrame(others | {"y": TRAIT, "label": pd.qcut(TRAIT, 3, list("abc"))}))
    assert_array_equal(several["y"].pvalue, default.pvalue)
    fitted = {name for name, own in several.items() if "mixed model of" in own.summary}
    assert fitted >= {"some", "y", "label"}


def test_covariates_strata_and_an_outlier(rng):
    age, site = rng.normal(size=N), np.arange(N) % 2
    y = TRAIT + 3 * age + 5 * site
    y[7] = 1e9
    result = scan(y, covariates=age, strata=site, mixed=True)
    assert inflation(result.pvalue[COHORT.chromosomes % 2 == 0]) < 1.3


def test_one_chromosome_cannot_have_a_model():
    with pytest.warns(UserWarning, match="inflation factor.*give model"):
        ds.gwas(COHORT.counts, TRAIT, chromosomes=np.ones(M, int))
    with pytest.raises(ValueError, match="two autosomes or more"):
        ds.gwas(COHORT.counts, TRAIT, mixed=True)


def test_a_model_serves_other_files(files, capsys):
    assert command("gwas -o default.tsv") == command("fit -o y.model") == 0
    assert "heritability" in capsys.readouterr().err
    expected = pd.read_csv("default.tsv", sep="\t")
    write("two.bed", COHORT.chromosomes == 2, np.arange(N)[::-1])
    assert command("gwas --model y.model -o two.tsv", "two.bed") == 0
    found = pd.read_csv("two.tsv", sep="\t")
    assert_allclose(found.P, expected.P[expected.CHROM == 2], rtol=0.02)
    # No group left X out, and the model has none of its variants.
    write("x.bed", COHORT.chromosomes == 2, slice(20, None), np.full(M, "X"))
    assert np.isfinite(ds.gwas("x.bed", "t.tsv", model="y.model", test="additive").pvalue).all()


def test_a_fit_uses_only_the_chosen_variants(files):
    assert "of 1,500 variants" in repr(ds.fit_model("c.bed", "t.tsv", region="1-15"))


def test_a_cluster_uses_the_model(files, model, default):
    with LocalCluster(1, processes=False, dashboard_address=None) as own, Client(own) as client:
        assert_array_equal(
            ds.gwas("c.bed", "t.tsv", model=model, client=client).pvalue, default.pvalue
        )


def test_the_journal_holds_the_decision(files, monkeypatch, capsys):
    assert command("gwas -o whole.tsv") == 0
    monkeypatch.setattr(source, "MAX_BLOCK_VARIANTS", 512)
    add, seen = ScanOutput.add, []

    def interrupted(self, block):
        if len(seen) == 2:
            raise KeyboardInterrupt
        seen.append(add(self, block))

    with monkeypatch.context() as patch:
        patch.setattr(ScanOutput, "add", interrupted)
        assert command("gwas -o parts.tsv") == 130
    assert main(["gwas", "c.bed", "--pheno", "t.tsv", "-o", "parts.tsv", "--mixed", "no"]) == 1
    assert "the mixed model" in capsys.readouterr().err
    assert main(["gwas", "c.bed", "--pheno", "t.tsv", "-o", "parts.tsv"]) == 0
    assert "Resuming after 1,024" in capsys.readouterr().err
    assert Path("parts.tsv").read_bytes() == Path("whole.tsv").read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda y: y[::-1].set_axis(IDS), "other values"),
        (lambda y: y[:400], "fitted to 600 samples"),
        (lambda y: pd.DataFrame({"y": y, "z": y}), "no trait 'z'"),
    ],
)
def test_a_model_of_something_else_is_refused(model, change, cause):
    with pytest.raises(ValueError, match=cause):
        ds.gwas(FRAME, change(pd.Series(TRAIT, IDS)), chromosomes=COHORT.chromosomes, model=model)


def test_a_model_needs_the_scans_covariates(rng):
    age, options = rng.normal(size=N), {"chromosomes": COHORT.chromosomes, "test": "additive"}
    y = TRAIT + 2 * age + 3 * COHORT.counts[:, large := COHORT.counts.var(axis=0).argmax()]
    model = ds.fit_model(COHORT.counts, y, chromosomes=COHORT.chromosomes, covariates=age)
    with pytest.raises(ValueError, match="covariates or strata that this scan lacks"):
        ds.gwas(COHORT.counts, y, model=model, **options)
    options["covariates"] = (10 * age).round(2)
    with pytest.raises(ValueError, match="too few covariates"):
        ds.gwas(COHORT.counts, y, model=model, condition=str(large), **options)
    assert "mixed model" in ds.gwas(COHORT.counts, y, model=model, condition="7", **options).summary


def test_a_joint_model_needs_the_same_traits(model, rng):
    traits = pd.DataFrame({"y": TRAIT, "z": rng.normal(size=N)}, IDS)
    options = {"chromosomes": COHORT.chromosomes, "joint": True}
    both = ds.fit_model(FRAME, traits, **options)
    assert "mixed model" in ds.gwas(FRAME, traits, model=both, **options).summary
    with pytest.raises(ValueError, match="another number of joint traits"):
        ds.gwas(FRAME, traits, model=model, **options)
    with pytest.raises(ValueError, match="other values"):
        ds.gwas(FRAME, traits.assign(z=rng.normal(size=N)), model=both, **options)


def test_twins_may_have_the_very_same_values(rng):
    cohort = sibships(1, 200, 2000, size=1)
    counts, y = cohort.counts.repeat(2, axis=0), rng.normal(size=200).repeat(2) > 0.5
    result = ds.gwas(counts, y, chromosomes=cohort.chromosomes)
    assert inflation(result.to_dict()["P_ADD"]) == pytest.approx(1, abs=0.2)


def test_refusals(model):
    names = ["stranger", *IDS[1:]]
    with pytest.raises(ValueError, match=r"lacks 1 of the samples.*stranger"):
        ds.gwas(FRAME.set_axis(names), TRAIT, chromosomes=COHORT.chromosomes, model=model)
    with pytest.raises(ValueError, match="needs the chromosomes"):
        ds.gwas(FRAME, TRAIT, model=model)
    with pytest.raises(ValueError, match="does not go with"):
        scan(model=model, mixed=False)
    with pytest.raises(ValueError, match="mixed must be"):
        scan(mixed="yes")


def test_a_damaged_or_later_file_is_refused(files, model, rng):
    model.save("y.model")
    with pytest.raises(FileExistsError):
        model.save("y.model")
    whole = Path("y.model").read_bytes()
    for content in (b"", b"text", whole[:-50], whole[:9000] + b"12345678" + whole[9008:]):
        Path("bad.model").write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.model is no model"):
            ds.gwas("c.bed", "t.tsv", model="bad.model")
    header = json.dumps({"format": "depstat mixed model", "version": 2}).encode()
    np.savez("later.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match="needs a later depstat"):
        ds.gwas("c.bed", "t.tsv", model="later.npz")


def test_a_file_of_version_1_gives_its_rows():
    stored = np.load(STORED / "1.rows.npz")
    options = {"chromosomes": stored["chromosomes"], "model": STORED / "1.model"}
    found = ds.gwas(stored["counts"], stored["trait"], **options).to_dict()
    assert_allclose(found["BETA"], stored["BETA"], rtol=1e-3)
    for name in ("P_ADD", "P_SPREAD"):
        assert_allclose(found[name], stored[name], rtol=1e-2)


def write_loco(predictions, ids=IDS):
    lines = [" ".join(["FID_IID", *(f"{name}_{name}" for name in ids)])]
    lines += [" ".join(map(str, [k, *row])) + " " for k, row in enumerate(predictions, 1)]
    Path("fit_1.loco").write_text("\n".join(lines))
    Path("fit_pred.list").write_text("y /moved/fit_1.loco\n")


@pytest.mark.parametrize("is_binary", [False, True])
def test_regenies_predictions_are_each_chromosomes_covariate(files, is_binary, rng):
    predictions = (TRAIT + 2 * rng.normal(size=(23, N))).astype(np.float32)
    write_loco(predictions[:, ::-1], IDS[::-1])
    y = pd.Series(TRAIT > 0 if is_binary else TRAIT, IDS, name="y")
    found = ds.gwas("c.bed", y, loco="fit_pred.list")
    expected = ds.gwas("c.bed", y, covariates=predictions[4], region="5", mixed=False)
    assert_allclose(found.pvalue[COHORT.chromosomes == 5], expected.pvalue, rtol=1e-6)


def test_faults_in_regenies_files(files, capsys):
    write_loco(np.ones((23, N - 1)), IDS[1:])
    for option, cause in (("fit_pred.list", "such as 's0'"), ("fit_1.loco", "_pred.list")):
        assert command(f"gwas --loco {option}") == 1
        assert cause in capsys.readouterr().err
    write_loco(np.ones((23, N - 1)))
    assert command("gwas --loco fit_pred.list") == 1
    assert "chromosome 1: it has 600 fields" in capsys.readouterr().err
    write_loco(np.ones((5, N)))
    for option, cause in (("", "no row for chromosome 6"), ("--out fit_1.loco", "also an input")):
        assert command(f"gwas --loco fit_pred.list {option}") == 1
        assert cause in capsys.readouterr().err


def test_samples_may_be_named_fid_iid(files, rng):
    write_loco(rng.normal(size=(23, N)))
    assert command("fit --out c.model") == 0
    names = [f"{name}_{name}" for name in IDS]
    pasted, y = FRAME.set_axis(names), pd.Series(TRAIT, names, name="y")
    for given in ({"model": "c.model"}, {"loco": "fit_pred.list"}):
        found = ds.gwas(pasted, y, chromosomes=COHORT.chromosomes, **given)
        assert_allclose(found.pvalue, ds.gwas("c.bed", y.set_axis(IDS), **given).pvalue, rtol=1e-5)


def test_a_model_may_be_conditioned_on_a_strong_variant():
    y = TRAIT + 2 * COHORT.counts[:, 100]
    given = {"chromosomes": COHORT.chromosomes, "condition": "100"}
    found = ds.gwas(COHORT.counts, y, model=ds.fit_model(COHORT.counts, y, **given), **given)
    assert_allclose(found.pvalue, scan(y, condition="100", mixed=True).pvalue, rtol=1e-3)


def test_calls_of_one_sibling_in_each_family_keep_the_level(model):
    is_even = COHORT.chromosomes % 2 == 0
    counts = np.where((np.arange(N) % 10 == 0)[:, None], COHORT.counts, -1)
    found = ds.gwas(
        pd.DataFrame(counts, IDS),
        pd.Series(TRAIT, IDS, name="y"),
        chromosomes=COHORT.chromosomes,
        model=model,
    )
    assert inflation(found.to_dict()["P_ADD"][is_even]) == pytest.approx(1, abs=0.2)


def test_the_mice(data_folder):
    cohort = relatives.mice()
    cd8 = np.genfromtxt(relatives.mouse_file("pheno.txt").splitlines())[:, 0]
    result = ds.gwas(cohort.counts, cd8, chromosomes=cohort.chromosomes)
    names = [line.split()[1] for line in relatives.mouse_file("bim").decode().splitlines()]
    p = result.to_dict()["P_ADD"]
    # As from GEMMA 0.98.5, with each chromosome left out.
    assert names[np.nanargmin(p)] == "rs6249614"
    assert set(cohort.chromosomes[p <= 5e-8]) == {1, 2, 3, 17}
    assert "principal components: 0" in result.summary
    assert inflation(p[cohort.chromosomes != 17]) == pytest.approx(1.73, abs=0.15)

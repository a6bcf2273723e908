"""What all sources share: selection, thinning and several files. And dosages in text and memory."""

import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from pysam import bcftools

import depstat as ds
from depstat._gwas.formats import bgen, fields, matrix, open_genotypes, vcf, vcf_index, vcf_lines
from depstat._gwas.formats import source as genotypes
from depstat._gwas.formats.source import Selection
from fuzzing import cases, pick
from test_genotype_formats import dosages, folder, read, varied_calls  # noqa: F401
from test_gwas_files import plink2
from test_gwas_scale import client  # noqa: F401

N, M = 41, 270
CHROMOSOMES = np.repeat(["1", "2", "X"], 90)
NAMES = np.array([f"v{k}" for k in range(M)])
FILES = ["c.bed", "c.pgen", "z.pgen", "c.bgen", "c.vcf", "c.vcf.gz", "c.bcf"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The same calls in each format. A variant's position is its number."""
    path, rng = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    calls = np.vstack([varied_calls(rng, N) for _ in range(3)])
    calls = np.where(calls == 3, np.nan, calls)
    variants = {"chromosome": CHROMOSOMES, "bp_position": np.arange(M), "sid": NAMES}
    alleles = {"allele_1": ["C"] * M, "allele_2": ["A"] * M, "sex": [2] * N}
    to_bed(path / "c.bed", calls.T.copy(), variants | alleles)
    for options in ["--export vcf", "--export vcf bgz", "--export bcf"]:
        plink2(f"--bfile {path}/c {options} id-paste=iid --out {path}/c")
    plink2(f"--bfile {path}/c --make-pgen --export bgen-1.2 ref-first --out {path}/c")
    plink2(f"--bfile {path}/c --make-pgen vzs --out {path}/z")
    return path, calls


@pytest.fixture
def calls(exported, monkeypatch, tmp_path):
    """With many pages and blocks."""
    for file in exported[0].iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.setattr(genotypes, "MAX_BLOCK_VARIANTS", 16)
    monkeypatch.setattr(fields, "PAGE", 500)
    monkeypatch.setattr(bgen, "PAGE_VARIANTS", 25)
    monkeypatch.setattr(matrix, "PAGE_VARIANTS", 25)
    return exported[1]


def selected(data, selection, **options):
    source = open_genotypes(data, False, **options)
    if selection:
        source.select(selection)
    return source


def assert_holds(blocks, calls, numbers):
    blocks = list(blocks)
    found = [position for block in blocks for position in block.variants["POS"].tolist()]
    assert found == list(numbers)
    if found:
        assert_array_equal(np.vstack([block.copies(N) for block in blocks]), calls[found])


def assert_serves(source, calls, numbers):
    assert source.count() == len(numbers)
    for start, stop in (0, None), (3, 4), (0, 100), (5, 200), (90, 180), (95, None), (7, 7):
        assert_holds(source.blocks(start, stop), calls, numbers[start:stop])
    for some in np.arange(1, len(numbers), 7), np.arange(0):
        assert_holds(source.at(some), calls, numbers[some])
    assert source.total == M
    for count in 0, 11, 1000:
        spread = np.arange(min(count, M)) * M // max(min(count, M), 1)
        assert_holds(source.thinned(count), calls, spread)


SELECTIONS = [
    (None, np.arange(M)),
    (Selection(frozenset(NAMES[::6])), np.arange(0, M, 6)),
    (Selection(exclude=frozenset(NAMES[10:])), np.arange(10)),
    (Selection(regions=(("CHR23", 0, 10**30), ("chr1", 5, 9), ("01", 8, 11))), np.r_[5:12, 180:M]),
    (Selection(frozenset(NAMES[::2]), frozenset(["v92"]), (("2", 0, 96),)), np.r_[90, 94, 96]),
    (Selection(regions=(("23", 0, M),), autosomes=29), np.arange(0)),
]


@pytest.mark.parametrize("name", [*FILES, "matrix"])
def test_a_selection_is_a_source(calls, name):
    frame = pd.DataFrame(calls.T, columns=NAMES)
    data, labels = (frame, CHROMOSOMES) if name == "matrix" else (name, None)
    for selection, numbers in SELECTIONS:
        source = selected(data, selection, chromosomes=labels)
        assert_serves(source, calls, numbers)
        assert set(map(len, list(source.blocks(0, None))[:-1])) <= {16}
        assert source.has_dosages == (name == "c.bgen")


@pytest.mark.parametrize("name", FILES)
def test_all_formats_name_the_same_variants(calls, name):
    source = open_genotypes(name, True)
    pieces = pickle.loads(pickle.dumps(list(source.pieces(0, None))))
    for piece, theirs in zip(pieces, open_genotypes("c.bed", True).blocks(0, None), strict=True):
        np.testing.assert_equal(piece.read().variants, theirs.variants)
        assert_array_equal(piece.read().calls, theirs.calls)


@pytest.mark.parametrize(
    ("name", "mode", "kind"), [("i.vcf.gz", "wz", "tbi"), ("i.bcf", "wb", "csi")]
)
def test_a_region_through_an_index(calls, name, mode, kind):
    bcftools.view("c.vcf", "-i", "POS>0", "-O", mode[1], "-o", name, catch_stdout=False)
    bcftools.index(f"--{kind}", name)
    selection, numbers = SELECTIONS[3]
    assert_holds(selected(name, selection).blocks(0, None), calls, numbers)
    assert not selected(name, Selection(regions=(("2", 500, 600),))).count()
    Path(f"{name}.{kind}").write_bytes(b"")
    os.utime(f"{name}.{kind}", (0, 0))
    assert_holds(selected(name, selection).blocks(0, None), calls, numbers)


@pytest.mark.parametrize(
    ("name", "kind"), [("i.vcf.gz", "tbi"), ("i.vcf.gz", "csi"), ("i.bcf", "csi")]
)
def test_the_index_of_other_contents_loses_no_row(calls, name, kind):
    def write(condition):
        form = "b" if name == "i.bcf" else "z"
        bcftools.view("c.vcf", "-i", condition, "-O", form, "-o", name, catch_stdout=False)

    def assert_whole():
        os.utime(index)
        assert_holds(selected(name, selection).blocks(0, None), calls, numbers)

    (selection, numbers), index = SELECTIONS[3], Path(f"{name}.{kind}")
    write("POS>0 && POS<200")
    bcftools.index(f"--{kind}", name)
    assert vcf_index.indexed_starts(Path(name)) is not None
    write("POS>0")
    assert_whole()
    whole = np.frombuffer(gzip.decompress(index.read_bytes()), np.uint8)
    for rng in cases(name + kind, 20):
        content = whole.copy()
        content[rng.integers(len(whole))] = rng.integers(256)
        index.write_bytes(gzip.compress(content[: pick(rng, [None, rng.integers(len(whole))])]))
        assert vcf_index.indexed_starts(Path(name)) is None
    index.unlink()
    bcftools.index(f"--{kind}", name)
    # As after gunzip and gzip.
    Path(name).write_bytes(gzip.compress(gzip.decompress(Path(name).read_bytes())))
    assert_whole()


def test_an_indexed_bcf_is_thinned_without_the_rest(monkeypatch):
    plink2("--dummy 2000 3000 --seed 1 --make-pgen --out t")
    rows = "".join(f"1 {1 + 100 * k} v{k} A C\n" for k in range(3000))
    Path("t.pvar").write_text(f"#CHROM POS ID REF ALT\n{rows}")
    plink2("--pfile t --make-bed --export bcf --out t")
    bcftools.index("t.bcf")
    source = open_genotypes("t.bcf", False)
    monkeypatch.delattr(vcf.Vcf, "_rows")
    [block] = source.thinned(8)
    numbers = block.variants["POS"] // 100
    assert len(numbers) == 8
    assert np.diff([0, *numbers, 3000]).max() < 750
    assert_array_equal(block.calls, read("t.bed")[numbers])


@pytest.mark.parametrize("name", ["t.vcf.gz", "t.bcf"])
def test_an_index_passes_over_damage_only_outside_the_region(name):
    plink2("--dummy 500 1000 --seed 1 --make-pgen --out t")
    Path("t.pvar").write_text(
        "#CHROM POS ID REF ALT\n" + "".join(f"{1 + k // 500} {k + 1} . A C\n" for k in range(1000))
    )
    plink2(f"--pfile t --export {'bcf' if name == 't.bcf' else 'vcf bgz'} --out t")
    bcftools.index(name)
    with Path(name).open("r+b") as file:
        file.seek(Path(name).stat().st_size // 3)
        file.write(bytes(50))
    os.utime(f"{name}.csi")
    assert selected(name, Selection(regions=(("2", 0, 900),))).count() == 400
    with pytest.raises(ValueError, match="cannot read the variant after 1:"):
        selected(name, Selection(regions=(("1", 0, 900),)))


@pytest.mark.parametrize("name", ["t.vcf", "t.vcf.gz", "gzip.vcf.gz", "t.bcf"])
def test_a_large_vcf_is_thinned_from_an_estimate(monkeypatch, name):
    plink2("--dummy 1000 2000 --seed 1 --make-bed --export vcf --out t")
    plink2("--vcf t.vcf --export vcf bgz --out t")
    plink2("--vcf t.vcf --export bcf --out t")
    Path("gzip.vcf.gz").write_bytes(gzip.compress(Path("t.vcf").read_bytes(), 1))
    monkeypatch.setattr(vcf_lines, "ESTIMATE_BYTES", 250_000)
    monkeypatch.setattr(vcf, "PICKED_BYTES", 50_000)
    source, whole = open_genotypes(name, False), read("t.bed")
    assert source.total == pytest.approx(2000, rel=0.2)
    for count in 20, 100, 400:
        blocks = list(source.thinned(count))
        numbers = [int(name[3:]) for block in blocks for name in block.variants["ID"]]
        assert 0.8 * count <= len(set(numbers)) == len(numbers) <= count
        assert np.diff([0, *numbers, 2000]).max() < 400
        assert_array_equal(np.vstack([block.calls for block in blocks]), whole[numbers])


@pytest.mark.parametrize("forms", [("bed", "bgen", "pgen"), ("vcf", "pgen", "vcf")])
def test_a_genome_in_several_files(calls, forms):
    """X has fewer samples, in another order."""
    Path("some").write_text("".join(f"0 iid{k}\n" for k in range(N, 4, -1)))
    names = [f"{code}.{form}" for code, form in zip("12X", forms, strict=True)]
    made = {"bed": "--make-bed", "pgen": "--make-pgen", "bgen": "--export bgen-1.2 ref-first"}
    plink2("--bfile c --keep some --indiv-sort f some --make-bed --out fewer")
    for code, form in zip("12X", forms, strict=True):
        options = made.get(form, "--export vcf id-paste=iid")
        plink2(f"--bfile {'fewer' if code == 'X' else 'c'} --chr {code} {options} --out {code}")
    calls = calls.copy()
    calls[180:, :4] = np.nan
    for selection, numbers in SELECTIONS:
        source = selected(names, selection)
        assert_serves(source, calls, numbers)
        assert source.has_dosages == ("bgen" in forms)
    with pytest.raises(ValueError, match=r"has the sample 'iid1', which X\.\w+ lacks"):
        open_genotypes(names[::-1], False)
    with pytest.raises(ValueError, match="is named twice"):
        open_genotypes([*names, Path(names[0]).absolute()], False)


def test_a_sample_that_a_file_lacks_is_left_out_of_its_dosages(rng):
    plink2("--dummy 200 20 dosage-freq=1 --seed 1 --export bgen-1.2 ref-first --out all")
    plink2("--dummy 150 20 dosage-freq=1 --seed 2 --export bgen-1.2 ref-first --out fewer")
    y = rng.normal(size=200)
    joined = ds.gwas(["all.bgen", "fewer.bgen"], y).to_frame()[20:]
    alone = ds.gwas("fewer.bgen", y[:150]).to_frame()
    columns = ["N", "A1_FREQ", "BETA", "SE", "N_0", "N_1", "N_2"]
    assert_allclose(joined[columns], alone[columns], rtol=1e-5)


def test_options_for_other_sources_are_refused(calls):
    for data, options, message in [
        ("c.bed", {"sample": "c.sample"}, "only to BGEN"),
        ("c.bed", {"chromosomes": CHROMOSOMES}, "only to a matrix"),
        (calls.T, {"chromosomes": CHROMOSOMES[1:]}, "each of the 270 columns"),
        (calls.T, {"chromosomes": [None] * M}, "missing labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            open_genotypes(data, False, **options)


def write_records(*records, declared=("DS", "GP")):
    """Each has CHROM, ALT, FORMAT and three samples."""
    lines = ["##fileformat=VCFv4.3"]
    lines += [f'##FORMAT=<ID={name},Number=.,Type=Float,Description="">' for name in declared]
    lines.append("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c")
    for record in records:
        chromosome, alt, rest = record.split(maxsplit=2)
        lines.append(f"{chromosome} 7 . A {alt} . . . {rest}")
    Path("c.vcf").write_text("\n".join([*lines, ""]).replace(" ", "\t"))


def test_dosages_in_a_vcf():
    no = np.nan
    records = {
        "1 C GT:DS 0/1:0.9 1/1 ./.:.": [([0.9, 2, no], None)],
        "1 C DS 0.2 . 1.5": [([0.2, no, 1.5], None)],
        "1 C GT:DS .:0.4 .:1.4 .": [([0.4, 1.4, no], None)],
        "X C GT:DS 1:0.9 .:0.4 0/1:0.9": [([1.8, 0.8, 0.9], None)],
        "1 C GP .1,.2,.7 0,0,0 .": [([1.6, no, no], [0.2, 0, 0])],
        "1 C GT:GP 0/0:.33,.33,.33 0/1:. 1/1": [([1, 1, 2], [1 / 3, 1, 0])],
        "X C GT:GP 1:.1,.9 0/1:.1,.8,.1 0:1,0": [([1.8, 1, 0], [0, 0.8, 0])],
        "1 C DS:GP .104:.9,.1,0 .096:.9,.1,0 1:.": [([0.104, 0.096, 1], [0.1, 0.096, 1])],
        "1 C DS:GP .1:.9,.1,0 .5:. 1:.": [([0.1, 0.5, 1], None)],
        "1 C GT:GP 0/0:0,30,60 0/1:20,0,40 ./.": [([0, 1, no], None)],
        "1 C,G DS .1,.5 1,1 .": [([0.1, 1, no], None), ([0.5, 1, no], None)],
        "1 C,G GP 0,.1,.2,.3,.4,0 0,.25,.75 .": [
            ([0.9, 0.5, no], [0.5, 0, 0]),
            ([0.7, 1.5, no], [0.7, 0, 0]),
        ],
        "X C,G GT 2 1/2 ./1": [([0, 1, no], None), ([2, 1, no], None)],
    }
    write_records(*records)
    expected = [row for rows in records.values() for row in rows]
    assert_allclose(dosages("c.vcf"), [copies for copies, _ in expected], atol=2**-15)
    seconds = [np.array(single or [65_535 / 2**14] * 3) for _, single in expected]
    assert_allclose(read("c.vcf")[:, 1] / 2**14, seconds, atol=2**-15)
    assert read("c.vcf", 0, 4).shape == (4, 1, 3)
    assert read("c.vcf", len(expected) - 2).ndim == read("c.vcf", hard_calls=True).ndim == 2


@pytest.mark.parametrize(
    ("record", "declared", "message"),
    [
        ("1 C DS 0 2.5 1", ["DS"], "2.5 is no allele count or dosage"),
        ("1 C,G DS 0 2 1", ["DS"], "a value for each alternative allele"),
        ("1 C GP 1,0,0,0 . .", ["GP"], "GP holds no probabilities"),
        ("1 C DS 0 .5 1", [], "does not declare DS as a Float"),
    ],
)
def test_wrong_dosages_in_a_vcf_are_named(record, declared, message):
    write_records(record, declared=declared)
    with pytest.raises(ValueError, match=rf"c\.vcf, at 1:7: .*{message}"):
        read("c.vcf")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dosages_in_a_matrix(monkeypatch, dtype):
    monkeypatch.setattr(genotypes, "MAX_BLOCK_VARIANTS", 1)
    values = np.array([[0, 1, 2, -9, 1, 0], [0.1, 1.1001, 1.9, -1, np.nan, 2]], dtype).T
    source = open_genotypes(values, False)
    whole, imputed = source.blocks(0, None)
    assert source.has_dosages
    assert whole.calls.ndim == 2
    assert imputed.calls.tolist() == [[[1638, 18_024, 31_130, 65_535, 65_535, 32_768]]]
    _, called = open_genotypes(values, True).blocks(0, None)
    assert_array_equal(called.copies(6), [[0, np.nan, 2, np.nan, np.nan, 2]])
    for wrong in -0.5, 2.1, np.inf:
        with pytest.raises(ValueError, match=f"{wrong} is no allele count or dosage|infinit"):
            read(np.array([[0.5], [wrong]], dtype))


@pytest.mark.parametrize("name", ["c.vcf", "c.vcf.gz", "c.bcf"])
def test_thinning_a_damaged_vcf_gives_calls_or_an_error(calls, name):
    whole, outcomes = np.fromfile(name, np.uint8), set()
    for rng in cases(name, 40):
        content = whole.copy()
        place = rng.integers(len(whole))
        content[place] = pick(rng, [9, 10, 44, rng.integers(256)])
        content[: pick(rng, [None, None, place])].tofile(name)
        try:
            outcomes.add(sum(map(len, open_genotypes(name, False).thinned(100))) <= 100)
        except ValueError as error:
            outcomes.add("named" if name in str(error) else str(error))
    assert {"named"} <= outcomes <= {True, "named"}


@pytest.mark.parametrize("name", ["t.vcf.gz", "t.bcf"])
def test_a_fault_that_the_scan_has_not_reached_is_named_by_variant(monkeypatch, name):
    plink2(f"--dummy 1000 1000 --seed 1 --export {'bcf' if name == 't.bcf' else 'vcf bgz'} --out t")
    monkeypatch.setattr(vcf_lines, "FAULT_BYTES", 50_000)
    whole = Path(name).read_bytes()
    half = len(whole) // 2
    for content in whole[:half], whole[:half] + bytes(50) + whole[half + 50 :]:
        Path(name).write_bytes(content)
        with pytest.raises(ValueError, match=r"after the variant at (1:|position )[45]\d\d$"):
            list(open_genotypes(name, False).thinned(100))


def test_a_line_of_a_vcf_that_broke_in_two_is_named():
    write_records("1 C GT 0/1 0/1 0/1\n0/0 0/0 0/0 0/0 0/0 0/0 0/0 0/0 0/0 0/0")
    with pytest.raises(ValueError, match="cannot read the variant after 1:7"):
        read("c.vcf")


@pytest.mark.parametrize("form", ["bgen", "pgen"])
def test_chunks_and_a_cluster_give_the_rows_of_one_scan(calls, rng, client, form):  # noqa: F811
    plink2(f"--dummy {N} 200 dosage-freq=0.5 --seed 1 --make-pgen --out d")
    plink2("--pfile d --export bgen-1.2 ref-first --out d")
    plink2(f"--dummy {N - 3} 70 --seed 2 --make-bed --export vcf id-paste=iid --out e")
    files, y = [f"d.{form}", "e.bed", "e.vcf"], rng.normal(size=N)
    whole = ds.gwas(files, y).pvalue
    assert np.isfinite(whole).sum() > 300
    assert_array_equal(whole[:200], ds.gwas(files[0], y).pvalue)
    assert_array_equal(ds.gwas(files, y, client=client).pvalue, whole)
    chunks = [ds.gwas(files, y, chunk=(k, 3), client=client).pvalue for k in (1, 2, 3)]
    assert_array_equal(np.concatenate(chunks), whole)

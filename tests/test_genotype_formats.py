"""From files and matrices to packed calls, against plink2, pgenlib and bed-reader."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pgenlib
import pytest
from bed_reader import to_bed
from numpy.testing import assert_array_equal

from depstat._gwas.formats import open_genotypes
from depstat._gwas.formats import source as genotypes
from fuzzing import cases, pick
from test_gwas_files import plink2

#: Of no, one and two copies, and of a missing call.
CODES = np.array([3, 2, 0, 1], np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packed(calls):
    """`calls` has a row for each variant, in which 3 is missing."""
    codes = np.pad(CODES[calls], ((0, 0), (0, -calls.shape[1] % 4)))
    return sum(codes[:, k::4] << 2 * k for k in range(4))


def read(name, start=0, stop=None, hard_calls=False):
    blocks = open_genotypes(name, hard_calls).blocks(start, stop)
    return np.concatenate([block.calls for block in blocks])


def read_by_pgenlib(name):
    with pgenlib.PgenReader(name.encode()) as reader:
        calls = np.empty((reader.get_variant_ct(), reader.get_raw_sample_ct()), np.int8)
        reader.read_range(0, len(calls), calls)
    return packed(np.where(calls < 0, 3, calls))


def types(name):
    return open_genotypes(name, True)._group(0).types


def varied_calls(rng, samples):
    """Variants for each way to compress, each followed by two that are in LD with it."""
    rows = []
    for common in [0], [2], [3], [0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3], [0, 1, 2, 3]:
        for share in 0, 0.002, 0.03:
            row = rng.choice(common, samples)
            for _ in range(2):
                row = np.where(rng.random(samples) < share, rng.integers(4, size=samples), row)
                rows.append(row)
            rows.append(np.array([2, 1, 0, 3])[row])
    return np.array(rows)


def write_pgen(calls, options=""):
    to_bed("c.bed", np.where(calls == 3, -127, calls).astype(np.int8).T)
    plink2(f"--bfile c --make-pgen {options} --out c")


def write_vcf(rows, alts, fields="GT"):
    samples = [f"s{k}" for k in range(len(rows[0]))]
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=HDS,Number=2,Type=Float,Description="">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    for k, (row, alt) in enumerate(zip(rows, alts, strict=True)):
        lines.append("\t".join([f"1\t{k + 1}\tv{k}\tA\t{alt}\t.\t.\t.\t{fields}", *row]))
    Path("c.vcf").write_text("\n".join([*lines, ""]))


# A sample's number takes another byte from 256 samples on, and from 65,536.
@pytest.mark.parametrize("samples", [1, 6, 255, 256, 257, 1003, 65_535, 65_536])
def test_every_kind_of_record(rng, samples):
    calls = varied_calls(rng, samples)
    write_pgen(calls)
    if samples > 200:
        assert set(types("c.pgen")) == {0, 1, 2, 3, 4, 6, 7}
    for found in read("c.pgen"), read("c.bed"), read_by_pgenlib("c.pgen"):
        assert_array_equal(found, packed(calls))


def test_a_chunk_may_start_at_any_record(rng):
    calls = varied_calls(rng, 301)
    write_pgen(calls)
    source = open_genotypes("c.pgen", False)
    for start in range(len(calls)):
        [block] = source.blocks(start, start + 4)
        assert_array_equal(block.calls, packed(calls[start : start + 4]))


@pytest.mark.parametrize("options", ["", "format=2"])
def test_more_variants_than_one_group_of_the_header(rng, options):
    calls = np.tile(varied_calls(rng, 41), (730, 1))
    write_pgen(calls)
    # With some references provisional, the header has a flag for each variant.
    Path("known").write_text("sid1 A2\n")
    plink2(f"--bfile c --ref-allele known 2 1 --make-pgen {options} --out c")
    assert Path("c.pgen").read_bytes()[11] >> 6 == 3
    for start in 0, 2**16 - 1, 2**16, 2**16 + 1:
        assert_array_equal(read("c.pgen", start), packed(calls[start:]))


def dosages(name, start=0, stop=None):
    source = open_genotypes(name, False)
    return np.vstack([block.copies(source.samples.count) for block in source.blocks(start, stop)])


@pytest.mark.parametrize("alts", [2, 3, 4, 5, 6, 17, 18])
def test_each_alternative_allele_has_a_row(rng, alts):
    """Rare and common further alleles are stored in different ways, and some sites have none."""
    counts = np.tile([alts, 1, alts], 30)
    calls = varied_calls(rng, 300)
    pairs = np.array([[0, 0], [0, 1], [1, 1], [-1, -1]])[calls]
    for site, count in zip(pairs, counts, strict=True):
        is_further = (site > 0) & (rng.random(site.shape) < pick(rng, [0, 0.01, 0.5]))
        site[is_further] = rng.integers(1, count + 1, is_further.sum())
    names = [["C" * k for k in range(1, count + 1)] for count in counts]
    rows = [[f"{a}{'|/'[a < 0]}{b}".replace("-1", ".") for a, b in site] for site in pairs.tolist()]
    write_vcf(rows, list(map(",".join, names)))
    plink2("--vcf c.vcf --make-pgen --out c")
    assert set(types("c.pgen") & 0x18) >= {0, 0x10, 0x18}
    expected = [
        np.where(site[:, 0] < 0, 3, (site == allele).sum(axis=1))
        for site, count in zip(pairs, counts, strict=True)
        for allele in range(1, count + 1)
    ]
    for name in "c.pgen", "c.vcf":
        [block] = open_genotypes(name, False).blocks(0, None)
        assert_array_equal(block.calls, packed(np.array(expected)))
        assert block.variants["A1"] == [allele for own in names for allele in own]
        assert block.variants["POS"].tolist() == np.arange(1, 91).repeat(counts).tolist()
        assert_array_equal(read(name, 1, 2 * alts), block.calls[1 : 2 * alts])
    whole = np.fromfile("c.pgen", np.uint8)
    assert_damage_gives_calls_or_an_error(whole, (len(expected) - 2, 300), 20)


def write_dosages(rng, samples, field):
    """With each kind of track, and with all, some or none of the heterozygotes phased."""
    rows = []
    for row in varied_calls(rng, samples)[:60]:
        sides = np.array([[0, 0], [0, 1], [1, 1], [np.nan, np.nan]])[row]
        is_imputed = rng.random((samples, 1)) < pick(rng, [0, 0.02, 0.5, 1])
        sides = abs(sides - is_imputed * rng.uniform(0.001, pick(rng, [0.04, 0.4]), sides.shape))
        calls = np.array(["0/0", "0/1", "1/1", "./."])[row]
        calls[(row == 1) & (rng.random(samples) < pick(rng, [0, 0.5, 1]))] = "0|1"
        values = [
            f"{a + b:.4f}" if field == "DS" else f"{a:.4f},{b:.4f}" for a, b in sides.tolist()
        ]
        rows.append([f"{c}:{'.' if 'nan' in v else v}" for c, v in zip(calls, values, strict=True)])
    write_vcf(rows, ["C"] * len(rows), f"GT:{field}")
    plink2(f"--vcf c.vcf dosage={field} --make-pgen --out c")


@pytest.mark.parametrize(("samples", "field"), [(301, "DS"), (320, "HDS"), (7, "DS")])
def test_every_kind_of_dosage_track(rng, samples, field):
    write_dosages(rng, samples, field)
    if samples > 300:
        assert set(types("c.pgen") & 0x60) == {0, 0x20, 0x40, 0x60}
        assert (types("c.pgen") & 0x80).any()
    expected = np.empty((60, samples), np.float32)
    with pgenlib.PgenReader(b"c.pgen") as reader:
        reader.read_dosages_range(0, 60, expected)
    expected[expected < 0] = np.nan
    assert_array_equal(dosages("c.pgen"), expected)
    for variant, kind in enumerate(types("c.pgen")):
        [block] = open_genotypes("c.pgen", False).blocks(variant, variant + 1)
        assert block.calls.ndim == (3 if kind & 0x60 else 2)
        assert_array_equal(block.copies(samples)[0], expected[variant])
    if field == "DS":
        assert_array_equal(dosages("c.vcf"), expected)
    assert [open_genotypes("c.pgen", hard).has_dosages for hard in (False, True)] == [True, False]
    assert_array_equal(read("c.pgen", hard_calls=True), read_by_pgenlib("c.pgen"))
    assert_damage_gives_calls_or_an_error(np.fromfile("c.pgen", np.uint8), (58, samples), 60)


@pytest.mark.parametrize(("mode", "tracks"), [(3, 1), (4, 2)])
def test_the_fixed_modes_with_dosages(rng, mode, tracks):
    calls = rng.integers(3, size=(5, 21))
    write_pgen(calls, "format=2")
    whole = np.fromfile("c.pgen", np.uint8)
    whole[2] = mode
    stored = [(part << 14).astype("<u2").view(np.uint8) for part in (calls, 0 * calls)]
    records = np.hstack([whole[12:].reshape(5, -1), *stored[:tracks]])
    np.append(whole[:12], records).tofile("c.pgen")
    assert_array_equal(read_by_pgenlib("c.pgen"), packed(calls))
    assert_array_equal(read("c.pgen", hard_calls=True), packed(calls))
    assert_array_equal(dosages("c.pgen"), calls)


def test_a_header_in_a_pgi_file_and_a_bed_named_pgen(rng):
    calls = varied_calls(rng, 100)
    write_pgen(calls)
    whole = Path("c.pgen").read_bytes()
    start = int.from_bytes(whole[12:20], "little")
    Path("c.pgen").write_bytes(whole[:2] + b"\x20" + whole[start:])
    header = whole[:2] + b"\x30" + whole[3:12] + (3).to_bytes(8, "little") + whole[20:start]
    Path("c.pgen.pgi").write_bytes(header)
    assert_array_equal(read("c.pgen"), packed(calls))
    shutil.copy("c.bed", "c.pgen")
    assert_array_equal(read("c.pgen"), packed(calls))


@pytest.mark.parametrize("name", ["c.bed", "c.pgen"])
def test_threads_read_at_once(rng, monkeypatch, name):
    monkeypatch.setattr(genotypes, "MAX_BLOCK_VARIANTS", 5)
    calls = np.tile(varied_calls(rng, 5000), (4, 1))
    write_pgen(calls)
    source = open_genotypes(name, False)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda span: span.read().calls.copy(), source.pieces(0, None)))
    assert_array_equal(np.concatenate(rows), packed(calls))


def test_damage_is_named(rng):
    write_pgen(varied_calls(rng, 300))
    whole = Path("c.pgen").read_bytes()
    kinds, _, starts = open_genotypes("c.pgen", False)._group(0)
    variant = kinds.tolist().index(1)
    at = starts[variant]
    for content, message in [
        (whole[: at + 1], f"is truncated or damaged at variant {variant + 1}$"),
        (whole[:at] + b"\x0f" + whole[at + 1 :], f"is damaged at variant {variant + 1}$"),
        (whole[:20] + b"\x22" + whole[21:], "is damaged at variant 1$"),
        (whole[:30], "is truncated"),
        (whole[:19] + b"\x7f" + whole[20:], "has a damaged header"),
        (whole[:2] + b"\x05" + whole[3:], "unknown mode"),
        (whole[:3] + b"\x01" + whole[4:], "do not belong together"),
        (b"", "is no pgen file"),
    ]:
        Path("c.pgen").write_bytes(content)
        with pytest.raises(ValueError, match=rf"c\.pgen .*{message}"):
            read("c.pgen")


def assert_damage_gives_calls_or_an_error(whole, shape, count):
    outcomes = set()
    for rng in cases("pgen", count):
        content = whole.copy()
        places = rng.integers(pick(rng, [200, len(whole), len(whole)]), size=pick(rng, [1, 1, 9]))
        content[places] = pick(rng, [0, 255, rng.integers(256, size=len(places))])
        content[: pick(rng, [None] * 9 + [places[0]])].tofile("c.pgen")
        try:
            outcomes.add(dosages("c.pgen", 2).shape)
        except ValueError as error:
            outcomes.add(re.search(r"c\.pgen|$", str(error))[0])
    assert outcomes == {shape, "c.pgen"}


def test_any_damage_gives_calls_or_an_error(rng):
    write_pgen(calls := varied_calls(rng, 301))
    whole = np.fromfile("c.pgen", np.uint8)
    assert_damage_gives_calls_or_an_error(whole, (len(calls) - 2, 301), 300)


def test_a_line_is_split_only_at_blanks():
    to_bed("c.bed", np.zeros((2, 2), np.int8))
    Path("c.bim").write_text("1 é\xa0a 0 +5 A C\n1\tb  0\t-2 A CT\n", encoding="utf-8")
    [block] = open_genotypes("c.bed", False).blocks(0, None)
    columns = [list(column) for column in block.variants.values()]
    assert columns == [["1", "1"], [5, -2], ["é\xa0a", "b"], ["A", "A"], ["C", "CT"]]
    for line, cause in [
        ("1 b 0 2.5 A C", "no whole number"),
        ("1 b 0 +-2 A C", "no whole number"),
        (f"1 b 0 {10**19} A C", "no whole number"),
        ("1 b 0 2 A C D", "7 fields, not 6"),
    ]:
        Path("c.bim").write_text(f"1 a 0 1 A C\n\n{line}")
        with pytest.raises(ValueError, match=f"c.bim, line 3: .*{cause}"):
            read("c.bed")


@pytest.mark.parametrize("dtype", ["i1", "i8", "f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_a_matrix_in_any_order(rng, dtype, order):
    calls = rng.integers(4, size=(131, 261))
    missing = rng.choice([-1, -9, np.nan if "f" in dtype else -1], calls.shape)
    counts = np.array(np.where(calls == 3, missing, calls).T, dtype, order=order)
    assert_array_equal(read(counts), packed(calls))
    assert_array_equal(read(counts[::-2, ::3]), packed(calls[::3, ::-2]))
    counts[260, 130] = 3
    with pytest.raises(ValueError, match=r"3\S* is no allele count"):
        read(counts)
    with pytest.raises(ValueError, match="255 is no allele count"):
        read(np.full((3, 2), 255, np.uint8))

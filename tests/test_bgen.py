"""BGEN files, against their definition, the bgen package and plink2."""

import struct
import tracemalloc
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest
from bgen import BgenReader
from numpy.testing import assert_allclose, assert_array_equal

from bgen_files import compressed, probabilities, write_bgen, write_bgi
from depstat._gwas.formats import bgen, open_genotypes
from depstat._gwas.formats.source import Selection
from fuzzing import cases, pick
from test_genotype_formats import dosages, folder, read  # noqa: F401
from test_gwas_files import plink2

N = 71
IDS = [f"s{k}" for k in range(N)]


def variant(rng, alleles=2, bits=8, is_phased=False, ploidies=(2,)):
    """Its data, and the two sides of each alternative allele."""
    one, ploidy, is_missing = 2**bits - 1, rng.choice(ploidies, N), rng.random(N) < 0.1
    pairs = sorted(combinations_with_replacement(range(alleles), 2), key=lambda pair: pair[::-1])
    numbers, sides = [], np.zeros((alleles, 2, N))

    def draw(count):
        drawn = rng.multinomial(one, rng.dirichlet([0.3] * count))
        numbers.extend(drawn[:-1] * (not is_missing[sample]))
        return drawn / one

    for sample in range(N):
        if ploidy[sample] == 1:
            chances = {(a, a): p for a, p in enumerate(draw(alleles))}
        elif is_phased:
            chances = dict(np.ndenumerate(np.outer(draw(alleles), draw(alleles))))
        else:
            chances = dict(zip(pairs, draw(len(pairs)), strict=True))
        for pair, chance in chances.items():
            for allele in set(pair):
                sides[allele, :, sample] += (
                    chance * pair.count(allele),
                    chance * (pair[0] != pair[1]),
                )
    sides = np.rint(sides[1:] * 2**14)
    sides[..., is_missing] = [[65_535], [0]]
    return probabilities(numbers, ploidy, alleles, bits, is_phased, is_missing), sides


def write(variants, compression=1, **options):
    """Returns the expected rows, and those of an index."""
    sites = [("01", k + 1, f"v{k}", "ACGTN"[: len(own) + 1]) for k, (_, own) in enumerate(variants)]
    stored = [compressed(data, compression) for data, _ in variants]
    index = write_bgen("c.bgen", sites, stored, IDS, compression, **options)
    return np.concatenate([sides for _, sides in variants]), index


def varied(rng):
    kinds = [(k, bits) for k in (2, 3, 5) for bits in (8, 11, 16)]
    return [
        variant(rng, *kind, is_phased, ploidies)
        for kind in kinds
        for is_phased, ploidies in [(False, [2]), (True, [1, 2]), (False, [1, 2])]
    ]


@pytest.mark.parametrize("is_phased", [False, True])
def test_every_depth(rng, is_phased):
    expected, _ = write([variant(rng, 2, bits, is_phased) for bits in range(1, 33)])
    assert_array_equal(read("c.bgen"), expected)
    with BgenReader("c.bgen") as theirs:
        assert_allclose(dosages("c.bgen"), [own.alt_dosage for own in theirs], atol=2**-15 + 1e-6)
    # plink2 reads up to 28 bits. Just past a half, it rounds down.
    write([variant(rng, 2, bits, is_phased) for bits in range(1, 29)])
    plink2("--bgen c.bgen ref-first --make-pgen --out c")
    assert_allclose(dosages("c.bgen"), dosages("c.pgen"), rtol=0, atol=2**-14)
    assert_array_equal(read("c.bgen", hard_calls=True), read("c.pgen", hard_calls=True))


@pytest.mark.parametrize("compression", [0, 1, 2])
def test_alleles_ploidies_and_an_index(rng, monkeypatch, compression):
    monkeypatch.setattr(bgen, "PAGE_VARIANTS", 4)
    expected, index = write(varied(rng), compression)
    for rows in None, index, index[:-1]:
        if rows:
            write_bgi("c.bgen.bgi", rows)
        assert_array_equal(read("c.bgen"), expected)
        [block] = open_genotypes("c.bgen", False).blocks(28, 33)
        assert_array_equal(block.calls, expected[28:33])
        assert (block.variants["A1"], block.variants["A2"]) == (list("GTNCG"), ["A"] * 5)


def test_polyploids_are_skipped_and_a_lone_allele_has_a_row():
    data = [probabilities(np.zeros((N, 3)), np.full(N, 3)), probabilities([], np.full(N, 2), 1)]
    write_bgen("c.bgen", [("1", 1, "", "AC"), ("1", 2, "b", "A")], data, IDS, 0)
    [block] = open_genotypes("c.bgen", False).blocks(0, None)
    assert block.skipped["polyploid"].tolist() == [True, False]
    assert (block.variants["ID"], block.variants["A1"]) == ([".", "b"], ["C", "."])
    assert not block.calls[1].any()


def test_an_index_spares_the_rest_of_the_file(rng):
    expected, index = write([variant(rng) for _ in range(9)])
    write_bgi("c.bgen.bgi", index)
    whole = bytearray(Path("c.bgen").read_bytes())
    whole[index[0][4] : index[6][4]] = b"\xff" * (index[6][4] - index[0][4])
    Path("c.bgen").write_bytes(whole)
    source = open_genotypes("c.bgen", False)
    source.select(Selection(regions=(("1", 7, 8),)))
    [block] = source.blocks(0, None)
    assert_array_equal(block.calls, expected[6:8])
    with pytest.raises(ValueError, match="damaged at the variant v0 at 01:1"):
        read("c.bgen")


def test_a_wrong_index_is_named(rng):
    _, index = write([variant(rng) for _ in range(3)])
    write_bgi("c.bgen.bgi", [("01", 9, "other", *index[0][3:]), *index[1:]])
    with pytest.raises(ValueError, match=r"c\.bgen\.bgi is the index of another file"):
        read("c.bgen")
    Path("c.bgen.bgi").write_text("no database" * 99)
    with pytest.raises(ValueError, match=r"c\.bgen\.bgi is damaged"):
        read("c.bgen")


def test_the_samples(rng):
    def listing(ids, name="c.sample", head="ID_1 ID_2 missing sex\r\n0 0 0 D\r\n"):
        Path(name).write_text(head + "".join(f"f {name}\t0 2\r\n" for name in ids) + "\r\n")
        return Path(name)

    write([variant(rng)], has_ids=False)
    with pytest.raises(ValueError, match=r"holds no sample IDs, and c\.sample does not exist"):
        read("c.bgen")
    write([variant(rng)])
    assert open_genotypes("c", False).samples.ids == IDS
    listing(others := [f"-{k}" for k in range(N)])
    samples = open_genotypes("c.bgen", False).samples
    assert (samples.ids, samples.families, samples.sexes) == (others, ["f"] * N, ["2"] * N)
    assert open_genotypes("c.bgen", False, sample=listing(IDS, "other")).samples.ids == IDS
    for ids, options, message in [
        (IDS[1:], {}, "do not belong together"),
        (IDS[::-1], {}, "in another order"),
        (IDS, {"head": "ID_1 ID_2 missing sex\n"}, "is no Oxford sample file"),
    ]:
        listing(ids, **options)
        with pytest.raises(ValueError, match=message):
            read("c.bgen")


@pytest.mark.parametrize("compression", [0, 1, 2])
def test_damage_is_named_and_allocates_little(rng, compression):
    _, index = write([variant(rng) for _ in range(3)], compression)
    write_bgi("c.bgen.bgi", index)
    whole, start = Path("c.bgen").read_bytes(), index[1][4]

    def changed(place, value):
        return whole[:place] + struct.pack("<I", value) + whole[place + 4 :]

    tracemalloc.start()
    for content, message in [
        (whole[:-1], "truncated or damaged at variant 3, which follows v1 at 01:2"),
        (whole[:start], "truncated or damaged at variant 2, which follows v0 at 01:1"),
        (whole + b"\0", "goes on after variant 3"),
        (changed(start + 16, 2**32 - 1), "damaged at the variant v1 at 01:2"),
        (changed(start + 26, 2**28 - 1), "damaged at the variant v1 at 01:2"),
        (changed(start + 30, 2**28 - 1), "damaged at the variant v1 at 01:2"),
        (changed(start + 30, 2**32 - 1), "damaged at the variant v1 at 01:2"),
        (changed(8, 2**32 - 1), "truncated or damaged at variant 4"),
        (changed(12, 2**32 - 1), "has a damaged header"),
        (changed(20, 5), "has the layout of BGEN 1.1"),
        (b"", "is no BGEN file"),
    ]:
        Path("c.bgen").write_bytes(content)
        with pytest.raises(ValueError, match=rf"c\.bgen .*{message}"):
            read("c.bgen")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**25


@pytest.mark.parametrize("bits", [8, 9, 16])
def test_probabilities_above_one_are_damage(bits):
    data = probabilities(np.full((N, 2), 2 ** (bits - 1)), np.full(N, 2), bits=bits)
    write_bgen("c.bgen", [("1", 1, "a", "AC")], [data], IDS, 0)
    with pytest.raises(ValueError, match="damaged at the variant a at 1:1"):
        read("c.bgen")


@pytest.mark.parametrize(
    ("compression", "name"), [(0, "c.bgen"), (1, "c.bgen"), (2, "c.bgen"), (0, "c.bgen.bgi")]
)
def test_any_damage_gives_dosages_or_an_error(rng, compression, name):
    _, index = write(varied(rng)[:12], compression)
    if name.endswith("bgi"):
        write_bgi(name, index)
    whole, outcomes = np.fromfile(name, np.uint8), set()
    for rng in cases("bgen", 150):
        content = whole.copy()
        head = len(whole) - 400 if name.endswith("bgi") else pick(rng, [0, *(r[4] for r in index)])
        places = pick(rng, [head + rng.integers(130, size=1), rng.integers(len(whole), size=3)])
        content[places] = pick(rng, [0, 255, rng.integers(256)])
        content[: pick(rng, [None] * 9 + [places[0]])].tofile(name)
        try:
            outcomes.add(bool(np.nanmax(dosages("c.bgen")) <= 2))
        except ValueError as error:
            outcomes.add("named" if "c.bgen" in str(error) else str(error))
    assert outcomes == {True, "named"}


def test_the_examples_of_regenie(data_folder):
    """Their first allele is the bim's A1, so the two alleles change places."""
    files = data_folder / "regenie_example"
    for name, bed in [
        ("example",) * 2,
        ("example_3chr",) * 2,
        ("example_3chr_zstd", "example_3chr"),
    ]:
        sample = files / "example_3chr.sample"
        [ours] = open_genotypes(files / f"{name}.bgen", False, sample=sample).blocks(0, None)
        [theirs] = open_genotypes(files / f"{bed}.bed", False).blocks(0, None)
        assert_array_equal(ours.copies(500), 2 - theirs.copies(500))
        for key, other in {"CHROM": "CHROM", "POS": "POS", "ID": "ID", "A1": "A2"}.items():
            assert_array_equal(ours.variants[key], theirs.variants[other])

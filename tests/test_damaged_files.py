"""Files with random bytes changed give a result or a one-line error."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from depstat._cli import main
from depstat._cli.scan_outputs import ScanOutput
from depstat._gwas.formats import source as genotypes
from fuzzing import cases, pick

SCAN = "gwas c.bed --pheno t.tsv --pheno-name y --covar-name age"
SCREEN = "screen t.csv -y y --groups sets.gmt"
PIECES = [b"", b"\n", b"\r", b"\t", b",", b" ", b'"', b"#", b"-", b".", b"0", b"9", b"\0", b"\xff"]
PIECES += [b"NA", b"inf", b"e999", b"9" * 30, b"\xef\xbb\xbf", "é".encode()]


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [f"s{k}" for k in range(13)]
    table = pd.DataFrame({"IID": ids, "y": rng.normal(size=13), "age": rng.normal(size=13)})
    table.round(2).to_csv("t.tsv", sep="\t", index=False)
    table.assign(dose=range(13)).round(2).to_csv("t.csv", index=False)
    to_bed("c.bed", rng.binomial(2, 0.4, (13, 6)).astype(np.int8), {"iid": ids})
    Path("sets.gmt").write_text("one\tabout\tage\tdose\ntwo\t\tdose\n")


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(pick(rng, [1, 1, 2, 5])):
        at = rng.integers(len(content) + 1)
        if rng.random() < 0.4 and at < len(content):
            content[at] ^= 1 << rng.integers(8)
        else:
            content[at : at + pick(rng, [0, 1, 1, 1, 4, 30, len(content)])] = pick(rng, PIECES)
    return bytes(content)


def run(line):
    return main([*line.split(), "--threads", "1", "-o", "o.tsv"])


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("name", ["c.bed", "c.bim", "c.fam", "t.tsv", "t.csv", "sets.gmt"])
def test_inputs(name, capsys):
    whole, output = Path(name).read_bytes(), Path("o.tsv")
    line = SCREEN if name in SCREEN else SCAN
    assert run(line) == 0
    for rng in cases(name, 15):
        output.unlink(missing_ok=True)
        Path(name).write_bytes(content := damaged(rng, whole))
        capsys.readouterr()
        status = run(line)
        assert output.exists() == (status == 0), content
        if status:
            last = capsys.readouterr().err.splitlines()[-1]
            # The command shows the class of an exception that it does not expect.
            assert re.match(r"depstat: error: (?!\w*(Error|Exception)\b)", last), (last, content)
        assert not list(Path().glob(".*"))


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("kind", ["journal", "partial"])
def test_what_a_stopped_scan_left(kind, capsys, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(genotypes.Genotypes, "block_size", lambda *_: 2)
    assert run(SCAN) == 0
    expected = Path("o.tsv").read_bytes(), capsys.readouterr().out
    Path("o.tsv").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(ScanOutput, "save", interrupt)
        assert run(SCAN) == 130
    left = {path: path.read_bytes() for path in Path().glob(".*")}
    for rng in cases(kind, 15):
        for path, content in left.items():
            path.write_bytes(damaged(rng, content) if path.suffix == f".{kind}" else content)
        capsys.readouterr()
        status = run(SCAN)
        said = capsys.readouterr()
        assert status == 0, said.err
        assert (Path("o.tsv").read_bytes(), said.out) == expected
        Path("o.tsv").unlink()

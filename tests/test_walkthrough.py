"""The manual's study runs as it is written, and every format gives the same rows."""

import gzip
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import depstat as ds
from depstat._cli import main
from test_gwas_files import plink2, read
from test_gwas_study import linked

PAGE = (Path(__file__).parent.parent / "docs/walkthrough.md").read_text("utf-8")
N, M = 2000, 400

# Twenty blocks are too few to measure it.
pytestmark = pytest.mark.filterwarnings("ignore:the genomic inflation")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """LD comes in blocks of 20. Every seventh variant is poorly imputed."""
    rng, ids = np.random.default_rng(0), [f"s{k}" for k in range(N)]
    G = np.hstack([linked(rng, N, 20, 0.04) for _ in range(M // 20)])
    age, pc = rng.normal(50, 9, N), rng.normal(size=N)
    height = 0.6 * G[:, 120] + 0.3 * G[:, 128] + 0.5 * (G[:, 330] == 1) + pc + rng.normal(size=N)
    doubt = np.where(np.arange(M) % 7 == 0, 0.4, 0.02)[:, None, None]
    chances = (1 - doubt) * np.eye(3)[G.T.astype(int)] + doubt * [0.36, 0.48, 0.16]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("study"))
        traits = pd.DataFrame({"IID": ids, "height": height, "age": age, "PC1": pc})
        traits.to_csv("traits.tsv", sep="\t", index=False)
        Path("withdrawn.txt").write_text("\n".join(ids[:20]))
        rows = [f"{name} {name} 0" for name in ids]
        Path("cohort.sample").write_text("\n".join(["ID_1 ID_2 missing", "0 0 0", *rows, ""]))
        with Path("c.gen").open("w") as file:
            for k, own in enumerate(chances.reshape(M, -1).tolist()):
                cells = " %.3f" * len(own) % tuple(own)
                file.write(f"{1 + k // 200} rs{k} {1000 * k + 1} A C{cells}\n")
        plink2("--gen c.gen ref-first --sample cohort.sample --make-pgen --out c")
        for k in (1, 2):
            plink2(f"--pfile c --chr {k} --export bgen-1.2 bits=8 id-paste=iid --out chr{k}")
        yield Path.cwd()


def test_the_walkthrough(folder, capsys):
    for block in re.findall(r"```sh\ndepstat (.*?)```", PAGE, re.S):
        words = shlex.split(block.replace("\\\n", ""))
        words = [str(own) for word in words for own in sorted(Path().glob(word)) or [word]]
        assert main(words) == 0
    assert "Independent loci: 2, led by rs120, rs330" in capsys.readouterr().err
    rows, given = read("height.tsv").set_index("ID"), read("given.tsv").set_index("ID")
    assert rows["REASON"].notna().tolist() == [k % 7 == 0 for k in range(M)]
    assert (rows.loc["rs330", "EFFECT"], rows.loc["rs330", "P_ADD"] > 1e-4) == ("dominance", True)
    assert (len(given), given["P"].idxmin()) == (40, "rs128")
    assert_allclose(read("height.ssf.tsv.gz")["info"], rows["INFO"][rows["P"].notna()])
    assert all(Path(name).stat().st_size for name in ("height.png", "rs330.png"))

    plt.switch_backend("agg")
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], made := {})
    plt.close("all")
    assert made["leads"].names.tolist() == ["rs120", "rs330"]
    assert_allclose(made["given"].beta, given["BETA"], rtol=1e-5)
    tables = (Path(f"{name}.ssf.tsv.gz").read_bytes() for name in ("height", "python"))
    assert len(set(map(gzip.decompress, tables))) == 1


def test_every_format_of_the_same_calls_gives_the_same_rows(folder):
    plink2("--pfile c --to-bp 60000 --chr 1 --hard-call-threshold 0.2 --make-bed --out calls")
    plink2("--bfile calls --make-pgen --export vcf id-paste=iid --out calls")
    plink2("--bfile calls --export bgen-1.2 ref-first id-paste=iid --out calls")
    bed, *others = (
        ds.gwas(f"calls.{form}", "traits.tsv", covar_name="age,PC1", condition="rs1").to_frame()
        for form in ("bed", "pgen", "vcf", "bgen")
    )
    for other in others:
        pd.testing.assert_frame_equal(other[list(bed)], bed, rtol=1e-6)

"""Under limits, closed pipes and upgrades, the command's output is whole or it says why not."""

import os
import re
import resource
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from depstat._cli import main
from depstat._files.resumable import VERSIONS, ResumableTable
from test_process import run_script

SCAN = "gwas c.bed --pheno t.tsv --pheno-name y0"
SCREEN = "screen t.tsv -y y0"
JOURNALS = Path(__file__).parent / "journals"
linux = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [f"s{k}" for k in range(40)]
    alleles = {"allele_1": ["-"] * 20, "bp_position": 10**8 + np.arange(20)}
    to_bed("c.bed", rng.integers(3, size=(40, 20), dtype=np.int8), {"iid": ids} | alleles)
    traits = pd.DataFrame(rng.normal(size=(40, 70)), pd.Index(ids, name="IID")).add_prefix("y")
    traits.to_csv("t.tsv", sep="\t")


def run(line, limit=None, most=0, **options):
    return subprocess.run(
        [sys.executable, "-B", "-m", "depstat", *line.split()],
        preexec_fn=lambda: limit and resource.setrlimit(getattr(resource, limit), (most, most)),
        timeout=60,
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def hidden():
    return list(Path().glob(".*"))


def test_a_scan_has_six_digits_and_its_own_alleles():
    assert main(f"{SCAN} -o o.tsv".split()) == main(f"{SCAN} -o o.parquet".split()) == 0
    text, exact = pd.read_csv("o.tsv", sep="\t", dtype=str), pd.read_parquet("o.parquet")
    assert set(text.A1) == {"-"}
    assert text.POS.tolist() == [str(10**8 + k) for k in range(20)]
    assert text.BETA.tolist() == [f"{beta:.6g}" for beta in exact.BETA]


@pytest.mark.parametrize(
    ("line", "unbuffered"),
    [(f"{SCAN} -o - --quiet", "1"), (f"{SCREEN} -o - --quiet", "1"), (SCREEN, "1"), (SCREEN, "")],
)
def test_standard_output_that_is_cut_short(line, unbuffered):
    with open("out", "w") as out:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = run(line, "RLIMIT_FSIZE", 200, stdout=out, env=environment)
    assert done.returncode == 1
    assert done.stderr.endswith("depstat: error: standard output: File too large\n")


@pytest.mark.parametrize("name", ["o.tsv", "o.parquet"])
def test_a_file_that_is_cut_short(name):
    done = run(f"{SCREEN} --quiet -o {name}", "RLIMIT_FSIZE", 200)
    assert done.returncode == 1
    assert re.fullmatch(r"depstat: error: .*File too large.*\n", done.stderr)
    assert not Path(name).exists()
    assert not hidden()


@pytest.mark.parametrize(
    ("line", "names"), [(f"{SCAN} y1", ["o.y0.tsv", "o.y1.tsv"]), (SCREEN, ["o.tsv"])]
)
def test_a_closed_pipe_for_messages_loses_no_file(line, names):
    reader, writer = os.pipe()
    os.close(reader)
    assert run(f"{line} -o o.tsv", stderr=writer).returncode == 0
    os.close(writer)
    assert sorted(map(str, Path().glob("o.*"))) == names


def test_closed_streams():
    command = f"{sys.executable} -m depstat {SCREEN}"
    assert subprocess.run(f"{command} -o o.tsv 2>&-", shell=True).returncode == 0
    assert len(pd.read_csv("o.tsv", sep="\t")) == 69
    assert subprocess.run(f"{command} -o - >&-", shell=True).returncode == 1


def test_more_traits_than_open_files():
    names = " ".join(f"y{k}" for k in range(1, 70))
    done = run(f"{SCAN} {names} -o o.tsv --quiet", "RLIMIT_NOFILE", 48)
    assert done.returncode == 0, done.stderr
    assert [len(path.read_text().splitlines()) for path in Path().glob("o.*")] == [21] * 70
    assert not hidden()


def test_a_table_without_a_lock_notices_another_run(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1, 1))
    first, second = (ResumableTable(Path("o.tsv"), False, ()) for _ in range(2))
    with first.opened({}, print):
        first.append(b"a\n", None)
        with second.opened({}, print):
            second.append(b"b\n", None)
            with pytest.raises(OSError, match="another program has changed"):
                first.append(b"b\n", None)
            second.save()
    assert Path("o.tsv").read_text() == "a\nb\n"


@linux
@pytest.mark.parametrize("megabytes", [300, 450, 800])
def test_little_address_space_gives_the_file_or_one_line(megabytes):
    # NumPy starts its own threads before any of depstat runs.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    line = f"{SCAN} -o o.parquet --quiet --threads 16"
    done = run(line, "RLIMIT_AS", megabytes * 10**6, env=environment)
    if done.returncode or megabytes == 300:
        assert (done.returncode, megabytes < 800) == (1, True)
        assert re.fullmatch(r"depstat: error: .*(memory|ulimit).*\n", done.stderr)
    else:
        assert len(pd.read_parquet("o.parquet")) == 20


@linux
def test_scipy_is_not_loaded_where_it_would_hang():
    script = """
        import resource
        from depstat._runtime.extras import require
        mapped = int(open("/proc/self/status").read().split("VmSize:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 60 * 2**20,) * 2)
        require("scipy.special", "plot")
    """
    with pytest.raises(AssertionError, match=r"MemoryError: .* that scipy needs"):
        run_script(script)


@linux
def test_an_abort_under_a_limit_is_an_error():
    script = """
        import os, resource
        from depstat._cli import main, screen
        resource.setrlimit(resource.RLIMIT_AS, (2**40,) * 2)
        screen.run = lambda _: os.abort()
        main("screen t.tsv -y y0".split())
    """
    with pytest.raises(AssertionError, match="depstat: error: out of memory"):
        run_script(script)


@linux
@pytest.mark.parametrize("megabytes", [4, 40])
def test_threads_that_cannot_start_are_done_without(megabytes):
    script = f"""
        import resource
        x = rng.normal(size=(1500, 2))
        alone = ds.dcor(x, x**2, n_threads=1)
        mapped = int(open("/proc/self/status").read().split("VmSize:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_AS, (mapped + {megabytes} * 2**20,) * 2)
        print(*(ds.dcor(x, x**2, n_threads=k) == alone for k in (16, 2, 16)))
    """
    assert run_script(script).split() == ["True"] * 3


@pytest.mark.filterwarnings("always:another version")
@pytest.mark.parametrize(
    ("version", "rows"), [("0.2.0", "rows"), ("0.4.0", "rows"), ("0.5.0", "0.5.0")]
)
def test_the_same_command_finishes_what_a_release_left(version, rows, capsys):
    """Those releases wrote these files, and were killed after a block."""
    shutil.copy(JOURNALS / f"{version}.journal", ".o.tsv.7321f13c.journal")
    shutil.copy(JOURNALS / f"{rows}.partial", ".o.tsv.7321f13c.partial")
    assert main(f"{SCAN} -o o.tsv".split()) == main(f"{SCAN} -o whole.tsv".split()) == 0
    assert "another version of depstat began o.tsv" in capsys.readouterr().err
    assert Path("o.tsv").read_bytes() == Path("whole.tsv").read_bytes()
    assert not hidden()


def write(made_from, batch, *, saves, stops):
    table, replayed = ResumableTable(Path("o.tsv"), False, ()), []
    with suppress(KeyboardInterrupt), table.opened(made_from, replayed.append):
        table.append(batch, {batch.decode(): 1})
        if saves:
            table.save()
        if stops:
            raise KeyboardInterrupt
    return replayed


@pytest.mark.parametrize("saves", [False, True])
@pytest.mark.parametrize(
    ("version", "made_from"), [("9", {"a": 1}), (None, {"a": 1, "b": 1}), (None, {})]
)
def test_an_upgraded_run_may_stop_too(version, made_from, saves, monkeypatch):
    write({"a": 1}, b"old", saves=saves, stops=True)
    if version:
        monkeypatch.setitem(VERSIONS, "depstat's version", version)
    with pytest.warns(UserWarning, match="another version"):
        assert write(made_from, b"new", saves=False, stops=True) == []
    assert write(made_from, b"er", saves=True, stops=False) == [{"new": 1}]
    assert Path("o.tsv").read_text() == "newer"
    assert not hidden()

"""A scan gives the same bytes in one process, in chunks, resumed, and on a Dask cluster."""

import gzip
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pgenlib
import pytest
from bed_reader import to_bed
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import depstat as ds
from depstat._cli import main
from depstat._cli.scan_outputs import ScanOutput
from depstat._files.resumable import VERSIONS
from depstat._gwas.formats import source as genotypes
from depstat._gwas.scanner import Scanner

N, VARIANTS, BLOCK = 61, 630, 32
IDS = [f"s{k}" for k in range(N)]
FILES = ["c.bed", "c.pgen", "c.vcf"]


@pytest.fixture(autouse=True)
def cohort(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(genotypes, "MAX_BLOCK_VARIANTS", BLOCK)
    G = rng.binomial(2, 0.3, (N, VARIANTS)).astype(np.int8)
    G[:, 40] = 0
    G[:3, ::50] = -127
    y = rng.normal(size=N) + 3 * G[:, 101]
    chromosomes = ["1"] * 300 + ["2"] * 300 + ["X"] * 30
    sites = list(enumerate(chromosomes, 1))
    properties = {"iid": IDS, "sex": 1 + np.arange(N) % 2, "chromosome": chromosomes}
    to_bed("c.bed", G.copy(), properties | {"bp_position": range(1, VARIANTS + 1)})
    with pgenlib.PgenWriter(b"c.pgen", N, VARIANTS, False) as writer:
        writer.append_biallelic_batch(np.maximum(G.T, -9).copy())
    Path("c.psam").write_text("\n".join(["#IID", *IDS]))
    lines = [f"{chromosome}\t{k}\tv{k}\tA\tC" for k, chromosome in sites]
    Path("c.pvar").write_text("\n".join(["#CHROM\tPOS\tID\tREF\tALT", *lines]))
    head = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in "12X")]
    head.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="">')
    head.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *IDS]))
    calls = np.array(["0/0", "0/1", "1/1", "./."])[np.maximum(G.T, -1)]
    rows = ["\t".join([line, ".\t.\t.\tGT", *c]) for line, c in zip(lines, calls, strict=True)]
    Path("c.vcf").write_text("\n".join([*head, *rows, ""]))
    table = pd.DataFrame({"IID": IDS, "y": y, "z": y > 2, "age": rng.normal(size=N)})
    table.to_csv("t.tsv", sep="\t", index=False)
    return np.where(G < 0, np.nan, G), y


def command(options, file="c.bed"):
    traits = "" if "--pheno-name" in options else "--pheno-name y"
    return f"gwas {file} --pheno t.tsv --threads 1 {traits} {options}".split()


def scan(options, file="c.bed"):
    return main(command(options, file))


def content(name):
    return Path(name).read_bytes()


def hidden(kind=""):
    return sorted(Path().glob(f".*{kind}"))


def interrupt():
    raise KeyboardInterrupt


def scan_with(action, calls, options, file="c.bed", owner=ScanOutput, method="add"):
    """Runs `action` once a method has been called so often."""
    original, made = getattr(owner, method), []

    def counted(*arguments):
        made.append(None)
        if len(made) == calls + 1:
            action()
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, counted)
        return scan(options, file), len(made)


def blocks_scanned(options, file="c.bed"):
    status, calls = scan_with(None, -1, options, file, Scanner, "rows")
    assert status == 0
    return calls


def assert_same_rows(a, b):
    for key, column in a.items():
        assert_array_equal(column, b[key], key)


@pytest.mark.parametrize("file", FILES)
def test_chunks_make_the_same_file(file, capsys):
    assert scan("-o whole.tsv", file) == 0
    assert "Chunk" not in capsys.readouterr().err
    for i in range(1, 5):
        assert scan(f"-o {i}.tsv --chunk {i}/4", file) == 0
    assert "Chunk 2 of 4: only the variants 158 to 315 of 630" in capsys.readouterr().err
    rest = [content(f"{i}.tsv").partition(b"\n")[2] for i in range(2, 5)]
    assert b"".join([content("1.tsv"), *rest]) == content("whole.tsv")


def test_chunks_of_a_matrix(cohort):
    whole, last = ds.gwas(*cohort), ds.gwas(*cohort, chunk=(3, 3))
    assert_same_rows({key: x[420:] for key, x in whole.to_dict().items()}, last.to_dict())
    assert last.summary.startswith("Chunk 3 of 3")
    for chunk, cause in [((0, 3), "count from 1"), ((4, 3), "no chunk 4"), ((1, 631), "cannot")]:
        with pytest.raises(ValueError, match=cause):
            ds.gwas(*cohort, chunk=chunk)


@pytest.mark.parametrize(
    ("file", "ending"), [("c.bed", "parquet"), ("c.pgen", "tsv.gz"), ("c.vcf", "csv")]
)
def test_a_run_resumes(file, ending, capsys):
    options = "--pheno-name y z --chunk 2/2 -o {}." + ending
    assert blocks_scanned(options.format("whole"), file) == 10
    expected = capsys.readouterr()
    # One trait is a block ahead of the other.
    assert scan_with(interrupt, 7, options.format("o"), file)[0] == 130
    assert not list(Path().glob("o.*"))
    capsys.readouterr()
    assert blocks_scanned(options.format("o"), file) == 7
    said = capsys.readouterr()
    assert said.out == expected.out
    assert said.err == "Resuming after 96 finished variants\n" + expected.err.replace("whole", "o")
    for trait in "yz":
        assert content(f"o.{trait}.{ending}") == content(f"whole.{trait}.{ending}")
    assert not hidden()


def test_every_format_holds_the_same_rows():
    for ending in ("tsv", "tsv.gz", "parquet"):
        assert scan(f"-o o.{ending}") == 0
    assert gzip.decompress(content("o.tsv.gz")) == content("o.tsv")
    text = pd.read_csv("o.tsv", sep="\t", float_precision="round_trip")
    rounded = pd.read_parquet("o.parquet")[["POS", "P", "BETA"]].apply(
        lambda own: own.map("{:.6g}".format).astype(float)
    )
    assert_same_rows(rounded, text)


def test_a_killed_run_resumes_with_the_same_plot():
    script = f"""if True:
        import os, sys
        from depstat._cli import main, scan_outputs
        from depstat._gwas.formats import source as genotypes
        genotypes.MAX_BLOCK_VARIANTS = {BLOCK}
        add = scan_outputs.ScanOutput.add
        scan_outputs.ScanOutput.add = lambda self, block: (
            add(self, block) if self.stop < 320 else os.kill(os.getpid(), 9)
        )
        main(sys.argv[1:])"""
    run = subprocess.run([sys.executable, "-c", script, *command("-o o.tsv --plot")])
    assert run.returncode == -signal.SIGKILL
    # Again, between saving the table and drawing.
    assert scan_with(interrupt, 0, "-o o.tsv --plot", method="draw")[0] == 130
    assert blocks_scanned("-o o.tsv --plot") == 0
    assert scan("-o whole.tsv --plot") == 0
    assert (content("o.tsv"), content("o.png")) == (content("whole.tsv"), content("whole.png"))
    assert not hidden()


@pytest.mark.parametrize("kind", ["journal", "partial"])
@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-1], lambda x: x[:20], lambda x: x[:-99] + bytes(99), lambda x: b""],
    ids=["last byte", "nearly all", "zeros", "all"],
)
def test_blocks_that_are_not_whole_are_scanned_again(kind, damage):
    assert scan("-o whole.tsv --chunk 1/4") == 0
    assert scan_with(interrupt, 3, "-o o.tsv --chunk 1/4")[0] == 130
    [path] = hidden(kind)
    path.write_bytes(damage(path.read_bytes()))
    assert blocks_scanned("-o o.tsv --chunk 1/4") in (3, 5)
    assert content("o.tsv") == content("whole.tsv")


def test_a_run_resumes_after_a_full_disk(capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        status = scan("-o o.tsv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, capsys.readouterr().err) == (1, "depstat: error: o.tsv: File too large\n")
    assert not Path("o.tsv").exists()
    assert 0 < blocks_scanned("-o o.tsv") < blocks_scanned("-o whole.tsv")
    assert content("o.tsv") == content("whole.tsv")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--test dcov", "test"),
        ("--min-maf 0.1", "min_maf"),
        ("--rank-normal", "the trait's values"),
        ("--test mean", "test"),
        ("--chunk 1/2", "chunk"),
        ("", "the genotype files"),
    ],
)
def test_blocks_of_another_run_are_refused(option, cause, capsys):
    assert scan_with(interrupt, 3, "-o o.tsv")[0] == 130
    left = list(map(content, hidden()))
    if not option:
        Path("c.bed").write_bytes(content("c.bed")[:-16] + bytes(16))
    assert scan(f"-o o.tsv {option}") == 1
    assert f"differs from this one in {cause};" in capsys.readouterr().err
    assert list(map(content, hidden())) == left
    assert blocks_scanned(f"-o o.tsv --force {option}") == blocks_scanned(f"-o whole.tsv {option}")
    assert content("o.tsv") == content("whole.tsv")


@pytest.mark.filterwarnings("always:another version")
@pytest.mark.parametrize(("blocks", "method"), [(3, "add"), (0, "draw")])
def test_the_same_command_finishes_the_scan_of_another_version(blocks, method, monkeypatch, capsys):
    with monkeypatch.context() as earlier:
        earlier.setitem(VERSIONS, "depstat's version", "0.2.0")
        assert scan_with(interrupt, blocks, "-o o.tsv --plot", method=method)[0] == 130
    assert blocks_scanned("-o o.tsv --plot") == blocks_scanned("-o whole.tsv")
    assert "another version of depstat began o.tsv" in capsys.readouterr().err
    assert content("o.tsv") == content("whole.tsv")
    assert not hidden()


def test_threads_and_force_do_not_prevent_resuming():
    assert scan_with(interrupt, 3, "-o o.tsv")[0] == 130
    assert blocks_scanned("-o o.tsv --force --threads 2") == 17


def test_two_runs_cannot_write_at_once():
    others = []

    def start_another():
        line = [sys.executable, "-m", "depstat", *command("-o o.tsv --force")]
        others.append(subprocess.run(line, capture_output=True, text=True))

    assert scan_with(start_another, 3, "-o o.tsv")[0] == scan("-o whole.tsv") == 0
    assert others[0].stderr == "depstat: error: another run is writing o.tsv\n"
    assert content("o.tsv") == content("whole.tsv")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("file", FILES)
def test_a_cluster_writes_the_same_files(client, file, capsys):
    options = "--pheno-name y z -o o.tsv.gz --force"
    assert scan(options, file) == 0
    expected = content("o.y.tsv.gz"), content("o.z.tsv.gz"), capsys.readouterr()
    assert blocks_scanned(f"{options} --scheduler {client.scheduler.address}", file) == 0
    assert (content("o.y.tsv.gz"), content("o.z.tsv.gz"), capsys.readouterr()) == expected


@pytest.mark.parametrize("test", ["omnibus", "mean"])
def test_covariates_give_the_same_rows_by_every_route(client, test):
    options = f"--covar-name age --test {test}"
    assert scan(f"{options} -o whole.tsv") == 0
    options += " -o o.tsv --chunk 2/4"
    assert scan_with(interrupt, 2, options)[0] == 130
    assert scan(f"{options} --scheduler {client.scheduler.address}") == 0
    assert content("o.tsv").splitlines()[1:] == content("whole.tsv").splitlines()[158:316]


def test_a_cluster_scans_a_matrix_and_keeps_nothing(client, cohort):
    here, there = ds.gwas(*cohort), ds.gwas(*cohort, client=client)
    assert_same_rows(here.to_dict(), there.to_dict())
    assert here.summary == there.summary
    assert "depstat" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))
    with pytest.raises(TypeError, match="client must be"):
        ds.gwas(*cohort, client="workers")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: os.rename("c.bed", "gone.bed"), "every worker needs the file"),
        (lambda: os.utime("c.bed", (0, 0)), "sees another"),
    ],
)
def test_workers_must_see_the_file(client, change, cause, capsys):
    assert scan_with(change, 0, f"-o o.tsv --scheduler {client.scheduler.address}")[0] == 1
    assert cause in capsys.readouterr().err
    assert not Path("o.tsv").exists()


def test_a_worker_may_die(client, monkeypatch):
    # Or the scheduler would try for half a minute to fetch results from the dead.
    monkeypatch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", "2s")
    victim = min(client.run(os.getpid).values())
    options = f"-o o.tsv --scheduler {client.scheduler.address}"
    assert scan_with(lambda: os.kill(victim, signal.SIGKILL), 2, options) == (0, 20)
    assert scan("-o whole.tsv") == 0
    assert content("o.tsv") == content("whole.tsv")
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()

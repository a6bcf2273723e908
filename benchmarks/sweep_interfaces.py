"""The rows of the sweep that go through the command, and through the C++ headers alone."""

import ctypes
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.stats

import numpy_peers as plain
from sweep_rows import LONG, SHORT, SORTED_DCOR, SQUARE, Row, Work, normal, triangles, two

HERE = Path(__file__).parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


def run(*command: object) -> None:
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        list(map(str, command)),
        check=True,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PATH": path},
    )


def command_rows() -> Iterator[Row]:
    """Whole processes. The peer is a script that reads the file with polars."""

    def prepare(folder: str, width: int, command: str, options: str, n: int) -> list[Work]:
        table = pl.DataFrame(normal(n, width).round(5)).with_columns(group=np.arange(n) % 10)
        table.write_csv(file := Path(folder, f"{command}{n}.csv"))
        ours = partial(
            run, sys.executable, "-m", "depstat", command, file, "--quiet", *options.split()
        )
        # Whole matrices for each column would take minutes on long columns.
        peer = "screen by dcor" if command == "screen" and n > 300 else command
        return [ours, partial(run, sys.executable, HERE / "script_peers.py", peer, file)]

    with tempfile.TemporaryDirectory() as folder:
        for command, width, sizes, options in [
            ("test", 2, (30, 300, 3000), "-x column_0 -y column_1"),
            ("screen", 2000, (30, 300, 3000), "-y column_0"),
            ("network", 2000, (20, 100, 300), "--top-k 5"),
            ("compare", 50, (1000, 10_000, 50_000), "--labels group --reference 0"),
        ]:
            name = f"`depstat {command}`, CSV of {width:,} columns"
            yield name, sizes, partial(prepare, folder, width, command, options)


@cache
def _library() -> ctypes.CDLL:
    build = HERE.parent / "build/benchmarks"
    found = f"-DCMAKE_PREFIX_PATH={sysconfig.get_path('purelib')}"
    run("cmake", "-S", HERE / "cpp", "-B", build, "-G", "Ninja", found)
    run("cmake", "--build", build)
    return ctypes.CDLL(str(build / "libcalls.so"))


def from_cpp(name: str) -> Callable[[Any, Any], Work]:
    """Binds two arrays to a function of cpp/calls.cpp. Its time includes the call by ctypes."""

    def bind(x: Any, y: Any) -> Work:
        function = getattr(_library(), name)
        function.restype = ctypes.c_double
        both = np.concatenate([x, y])
        sizes = ctypes.c_long(len(x)), ctypes.c_long(x[0].size)
        return partial(function, both.ctypes.data_as(ctypes.c_void_p), *sizes)

    return bind


def cpp_rows() -> Iterator[Row]:
    """No C++ library has these statistics, so the peers are those of the Python rows."""

    def row(name: str, shape: tuple[int, ...], *peers: Any) -> Callable[[int], list[Work]]:
        def prepare(n: int) -> list[Work]:
            given = two("heavy tails", *shape)(n)
            return [from_cpp(name)(*given), *(partial(peer, *given) for peer in peers)]

        return prepare

    yield "C++: dcor, 1-D", LONG, row("dcor2", (), *SORTED_DCOR)
    yield "C++: dcor, d = 10", SQUARE, row("dcor2", (10,), plain.dependence)
    yield (
        "C++: dcor, d = 1,000",
        SQUARE,
        row("dcor2", (1000,), plain.dependence),
        triangles(2, 1000),
    )
    yield "C++: energy, 1-D", LONG, row("energy", (), scipy.stats.energy_distance)
    yield (
        "C++: mmd2, d = 10",
        SQUARE,
        row("mmd2", (10,), partial(plain.two_sample, pair=plain.gaussian)),
    )
    yield "C++: mutual information, d = 2", SQUARE, row("information", (2,), plain.information)
    yield (
        "C++: dcov_test, d = 3",
        SHORT,
        row(
            "dcov_test",
            (3,),
            lambda x, y: plain.permutation_test(plain.euclidean(x, x), plain.euclidean(y, y), 199),
        ),
    )


INTERFACES = command_rows, cpp_rows

"""Install the wheel, the sdist and a git URL of the last commit outside the checkout, and use them.

    python tools/check_release.py OLDEST_PYTHON NEWEST_PYTHON

Three builds cover both compilers, OpenMP on and off, and each instruction set. The wheel gets the
oldest version of everything that pyproject.toml allows. The script needs Python 3.11 or later.
"""

import argparse
import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import tomllib

ROOT = Path(__file__).resolve().parent.parent
SDIST_FOLDERS = ("cmake/", "cpp/bindings/", "cpp/include/", "extern/", "python/")
SDIST_FILES = {"CHANGELOG.md", "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"}
TESTS_OF_EXTRAS = "bgen cli gwas_files gwas_scale permanova plots sklearn table_files"
TESTS_OF_ENGINES = "engines wide_rows accuracy gwas_covariates gwas_dosages"
# Newer ones warn about the oldest matplotlib and scikit-learn, or need a newer NumPy.
TEST_TOOLS = ("bed-reader", "bgen", "pgenlib", "pyarrow<18", "pyparsing<3.3", "pytest<9")
JOBS = """
import sys, numpy as np, depstat as ds
config = ds.show_config("dicts")
print("Python", sys.version.split()[0], "NumPy", np.__version__, config)
assert [config["instruction_set"], str(config["openmp"])] == sys.argv[1:]
X = np.random.default_rng(0).normal(size=(300, 100))
result = ds.screen(X, X[:, 7] ** 2, pvalues=True, rng=0)
assert list(result.top(1).names) == [7] and result.pvalue[7] < 1e-6
assert np.allclose(result.statistic, [ds.reference.dcor(x, X[:, 7] ** 2) for x in X.T], 1e-9, 0)
G = np.digitize(X, [-0.5, 0.5])
scan = ds.gwas(G, (G[:, 7] == 1) + X[:, 8] / 2)
assert set(scan.top(2).names) == {"7", "8"} and scan.pvalue[7] < 5e-8
"""


def run(*command: str | Path, cwd: Path = ROOT, **environment: str) -> str:
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}failed: {' '.join(map(str, command))}")
    return done.stdout


class Installation:
    """A fresh environment, and the one build of the core that goes into it."""

    def __init__(self, folder: Path, python: str, compiler: str, isa: str, openmp: bool) -> None:
        self.folder, self.compiler, self.isa, self.openmp = folder, compiler, isa, openmp
        run(python, "-m", "venv", "--clear", folder)
        self.pip("install", "pip>=25.3")

    def python(self, *arguments: str | Path) -> str:
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        return run("python", *arguments, cwd=self.folder, PATH=path, CXX=self.compiler)

    def pip(self, *arguments: str | Path) -> None:
        self.python("-m", "pip", "-q", *arguments)

    def build(self, *arguments: str | Path) -> None:
        options = {
            "DEPSTAT_INSTRUCTION_SETS": self.isa,
            "DEPSTAT_OPENMP": self.openmp,
            "DEPSTAT_WERROR": True,
            "CMAKE_CXX_FLAGS_RELEASE": "-O1",
        }
        self.pip(*arguments, *(f"-Ccmake.define.{key}={value}" for key, value in options.items()))

    def run_jobs(self) -> None:
        print(self.folder.name, self.python("-c", JOBS, self.isa, str(self.openmp)), flush=True)

    def run_tests(self, source: Path, names: str) -> None:
        tests = [source / f"tests/test_{name}.py" for name in names.split()]
        print(self.python("-m", "pytest", "-q", "--tb=short", *tests), flush=True)


def floors(requirements: list[str]) -> list[str]:
    return [each.split(",")[0].replace(">=", "==") for each in requirements]


def check_sdist(sdist: Path, tracked: list[str]) -> None:
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO"}
    needed = SDIST_FILES | {name for name in tracked if name.startswith(SDIST_FOLDERS)}
    assert held == needed, f"the sdist lacks {needed - held}, and needs none of {held - needed}"


def check_wheel(wheel: Path, tracked: list[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    held = {n for n in names if ".dist-info/" not in n and not n.endswith((".so", "/"))}
    needed = {name.removeprefix("python/") for name in tracked if name.startswith("python/")}
    assert held == needed, f"the wheel lacks {needed - held}, and needs none of {held - needed}"
    assert {"depstat/py.typed", "depstat/_core.pyi", "depstat/_cpu.pyi"} <= held


def check_extras(installation: Installation, source: Path, project: dict[str, Any]) -> None:
    extras = project["optional-dependencies"]
    optional = [each for name in extras.keys() - {"all"} for each in extras[name]]
    installation.pip("install", *floors(project["dependencies"] + optional), *TEST_TOOLS)
    installation.run_tests(source, f"{TESTS_OF_EXTRAS} {TESTS_OF_ENGINES}")


def check(work: Path, oldest: str, newest: str, gcc: str, clang: str) -> None:
    source = work / "source"
    run("git", "clone", "-q", ROOT, source)
    tracked = run("git", "ls-files", cwd=source).splitlines()
    settings = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))

    from_sdist = Installation(work / "sdist", newest, clang, "avx2", openmp=True)
    from_sdist.pip("install", "build")
    from_sdist.python("-m", "build", "--sdist", "--outdir", work, source)
    (sdist,) = work.glob("*.tar.gz")
    check_sdist(sdist, tracked)

    from_wheel = Installation(work / "wheel", oldest, gcc, "baseline", openmp=True)
    constraints = work / "build-floors.txt"
    constraints.write_text("\n".join(floors(settings["build-system"]["requires"])))
    from_wheel.build("wheel", "--no-deps", "--build-constraint", constraints, "-w", work, sdist)
    (wheel,) = work.glob("*.whl")
    check_wheel(wheel, tracked)
    from_wheel.pip("install", wheel, *floors(settings["project"]["dependencies"]))
    from_wheel.run_jobs()

    from_sdist.build("install", sdist)
    from_sdist.run_jobs()
    from_sdist.pip("install", "bed-reader", "pandas", "polars", "pytest", "scipy")
    from_sdist.run_tests(source, TESTS_OF_ENGINES)

    from_git = Installation(work / "git", newest, clang, "avx512", openmp=False)
    from_git.build("install", f"git+{source.as_uri()}")
    from_git.run_jobs()

    check_extras(from_wheel, source, settings["project"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("oldest", help="the oldest Python that depstat supports")
    parser.add_argument("newest", help="the newest")
    parser.add_argument("--gcc", default="g++")
    parser.add_argument("--clang", default="clang++")
    parser.add_argument("--keep", action="store_true", help="leave the environments behind")
    args = parser.parse_args()
    work = Path(tempfile.mkdtemp(prefix="depstat-release-"))
    try:
        check(work, args.oldest, args.newest, args.gcc, args.clang)
    finally:
        if args.keep:
            print("kept", work)
        else:
            shutil.rmtree(work)

"""Imports and includes run one way, and public names do not show the layout."""

import ast
import inspect
import pickle
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import depstat as ds
import depstat.sklearn

ROOT = Path(__file__).resolve().parent.parent
PACKAGE, HEADERS = ROOT / "python/depstat", ROOT / "cpp/include/depstat"

# A file may use its own layer and those before it. A layer is a file or a folder at any depth, and
# a file belongs to the deepest one that holds it.
PYTHON_LAYERS = [
    "_core.pyi",
    "_cpu.pyi",
    "_runtime",
    "_features",
    "_inputs",
    "_geometry",
    "_plots",
    "_results",
    "_statistics",
    "_inference/designs",
    "_inference",
    "_screening",
    "_files",
    "_permanova",
    "_gwas/formats",
    "_gwas/samples",
    "_gwas/chromosomes.py",
    "_gwas/model",
    "_gwas",
    "reference.py",
    "_deferred.py",
    "__init__.py",
    "sklearn.py",
    "causal.py",
    "_cli",
    "__main__.py",
]
CPP_LAYERS = [
    "support",
    "geometry",
    "engines",
    "engines/pairs",
    "engines/summaries",
    "engines/neighbours",
    "engines/features",
    "statistics",
    "inference/designs",
    "inference",
    "inference/spectral",
    "inference/margins",
    "inference/permutation",
    "inference/tests",
    "strata",
    "screening",
    "genetics",
    "depstat.hpp",
]


def module_file(name):
    path = PACKAGE.parent.joinpath(*name.split("."))
    files = path / "__init__.py", path.with_suffix(".py"), path.with_suffix(".pyi")
    return next(filter(Path.exists, files), None)


def imports(file):
    """Those inside functions and under TYPE_CHECKING too."""
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from filter(None, (module_file(alias.name) for alias in node.names))
        elif isinstance(node, ast.ImportFrom):
            name = resolve_name("." * node.level + (node.module or ""), package)
            files = (module_file(f"{name}.{a.name}") or module_file(name) for a in node.names)
            yield from filter(None, files)


def includes(file):
    names = re.findall(r'^\s*#\s*include\s*(?:"|<(?=depstat/))(.+?)[">]', file.read_text(), re.M)
    for name in names:
        yield ((HEADERS.parent if name.startswith("depstat/") else file.parent) / name).resolve()


def rank(file, top, layers):
    path = file.relative_to(top)
    holders = [p.as_posix() for p in (path, *path.parents) if p.as_posix() in layers]
    assert holders, f"{path} is in no layer"
    return layers.index(holders[0])


@pytest.mark.parametrize(
    ("top", "suffixes", "uses", "layers"),
    [
        (PACKAGE, (".py", ".pyi"), imports, PYTHON_LAYERS),
        (HEADERS, (".hpp",), includes, CPP_LAYERS),
    ],
    ids=["python", "cpp"],
)
def test_dependencies_run_one_way(top, suffixes, uses, layers):
    assert [layer for layer in layers if not (top / layer).exists()] == []
    graph = {file: set(uses(file)) for file in top.rglob("*") if file.suffix in suffixes}
    assert sum(map(len, graph.values())) > len(graph)
    ranks = {file: rank(file, top, layers) for file in graph}
    upward = [f"{a} uses {b}" for a in graph for b in graph[a] if ranks[b] > ranks[a]]
    assert upward == []
    TopologicalSorter(graph).prepare()  # It raises on a cycle.


@pytest.mark.parametrize("module", [ds, depstat.sklearn], ids=lambda module: module.__name__)
def test_public_names_report_their_public_module(module):
    for name in module.__all__:
        if not inspect.ismodule(member := getattr(module, name)):
            assert member.__module__ == module.__name__
            assert pickle.loads(data := pickle.dumps(member)) is member
            assert b"depstat._" not in data

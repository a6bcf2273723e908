"""Builds the site from the README, the changelog and these pages, as they read in a checkout."""

import doctest
import re
from itertools import count
from pathlib import Path

import matplotlib.pyplot as plt
from sphinx.application import Sphinx

import depstat

project, release = "depstat", depstat.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "extern/README.md"]
root_doc = "README"
myst_heading_anchors = 4

autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_use_ivar = True
default_role = "literal"

html_theme, html_title = "furo", f"depstat {release}"
html_copy_source = False


def _with_pictures(page: str, root: Path) -> str:
    """Runs each example, and puts the figures that it opens below it."""
    names: dict[str, object] = {}
    paths = (f"build/gallery/{number}.png" for number in count())
    (root / "build/gallery").mkdir(parents=True, exist_ok=True)
    plt.switch_backend("agg")

    def drawn(example: re.Match[str]) -> str:
        exec(doctest.script_from_examples(example[1]), names)
        text = example[0]
        for number, path in zip(plt.get_fignums(), paths, strict=False):
            plt.figure(number).savefig(root / path, dpi=90)
            text += f"\n\n![The plot of this example](/{path})"
        plt.close("all")
        return text

    return re.sub(r"```python\n(.*?)```", drawn, page, flags=re.S)


def _prepare(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        # The README's table of pages is the site's menu.
        table = source[0].split("## Documentation")[1]
        pages = dict.fromkeys(re.findall(r"\]\(([^)#]+)\.md\)", table))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])
    elif name == "docs/gallery":
        source[0] = _with_pictures(source[0], Path(app.srcdir))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _prepare)

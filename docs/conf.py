"""Builds the site from the README, the changelog and these pages, as they read in a checkout."""

import re
import textwrap

from sphinx.application import Sphinx

import depstat

project, release = "depstat", depstat.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "extern/README.md"]
root_doc = "README"
myst_heading_anchors = 4

autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_use_ivar = True
default_role = "literal"

plot_formats = [("png", 90)]
plot_include_source = True
plot_html_show_source_link = plot_html_show_formats = False

html_theme, html_title = "furo", f"depstat {release}"
html_copy_source = False


def _as_plot(example: re.Match[str]) -> str:
    code = textwrap.indent(example[1], "   ")
    return f"```{{eval-rst}}\n.. plot::\n   :context: close-figs\n\n{code}```"


def _prepare(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        # The README's table of pages is the site's menu.
        table = source[0].split("## Documentation")[1]
        pages = dict.fromkeys(re.findall(r"\]\(([^)#]+)\.md\)", table))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])
    elif name == "docs/gallery":
        source[0] = re.sub(r"```python\n(.*?)```", _as_plot, source[0], flags=re.S)


def setup(app: Sphinx) -> None:
    app.connect("source-read", _prepare)

"""The manual's examples run, and it names the whole API."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import depstat as ds

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


@pytest.mark.parametrize(
    "page", [p for p, text in PAGES.items() if ">>>" in text], ids=lambda p: p.name
)
def test_examples(page, request, monkeypatch):
    if "read_csv(" in PAGES[page]:
        monkeypatch.chdir(request.getfixturevalue("data_folder"))
    plt.switch_backend("agg")
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    plt.close("all")
    assert (result.attempted > 0, result.failed) == (True, 0)


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, f"{page.name} links to {name}#{anchor}"


def test_every_public_name_is_listed():
    assert [n for n in ds.__all__ if f"`{n}`" not in PAGES[ROOT / "docs/choosing.md"]] == []

"""The manual's examples run as doctests. These check the rest of it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastbp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("package", [fastbp, fastbp.codes, fastbp.factors])
def test_every_public_name_is_in_the_manual(package):
    words = {word for page in PAGES for word in re.findall(r"\w+", page.read_text("utf-8"))}
    assert set(package.__all__) - words == set()


def test_each_benchmark_has_its_table_on_the_page():
    pytest.importorskip("skimage")
    pytest.importorskip("sinter")
    command = [sys.executable, "-c", "import run; print(*run.all_tables())"]
    declared = subprocess.check_output(command, cwd=ROOT / "benchmarks", text=True).split()
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    assert sorted(re.findall(r"^<!-- (\S+) -->\n\|", page, re.MULTILINE)) == sorted(declared)

"""Every example in the manual runs, and every link in it leads somewhere."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import undergraph as ug
from undergraph.cli import run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_A_SHELL = re.compile(r"[|<>&;$*]")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text(encoding="utf-8")


def run_command(line):
    if NEEDS_A_SHELL.search(line):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(["bash", "-o", "pipefail", "-c", line], env=os.environ | {"PATH": path}).returncode
    try:
        return run(shlex.split(line, comments=True)[1:])
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^```(python|sh)", read(page), re.MULTILINE)],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    """Blocks run in order in one empty folder. Of a shell block, the lines that call undergraph are run."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    text, namespace = read(page), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        language, code = block.groups()
        if language == "python":
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec"), namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("undergraph"):
                    assert not run_command(line), line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub("`[^`\n]*`", "", FENCE.sub("", read(page)))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@each_page
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@each_page
def test_no_block_escapes_the_tests_by_its_label(page):
    assert {language for language, _ in FENCE.findall(read(page))} <= {"python", "sh", "text", "json", "csv"}


def test_the_readme_lists_every_page():
    assert set((ROOT / "docs").glob("*.md")) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_reference_lists_every_public_name():
    reference = read(ROOT / "docs" / "api.md")
    assert [name for name in ug.__all__ if not re.search(rf"\bug\.{name}\b", reference)] == []


def test_docstring_examples_hold():
    runner = doctest.DocTestRunner()
    for name in ug.__all__:
        for example in doctest.DocTestFinder().find(getattr(ug, name), name):
            runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0

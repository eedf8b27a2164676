import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_page_cites_exists():
    sections = (TESTS.parent / "docs" / "papers.md").read_text(encoding="utf-8").split("\n## ")[1:]
    for section, folder in zip(sections, ["commutator", "queries"], strict=True):
        cited = re.findall(r"`(test_\w+\.py)::(\w+)`", section)
        assert len(cited) > 10
        for file, name in cited:
            assert f"def {name}(" in (TESTS / folder / file).read_text(encoding="utf-8"), name

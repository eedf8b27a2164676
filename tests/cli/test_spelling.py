import ast
import re
from pathlib import Path

import pytest

import undergraph
from undergraph.cli.options import FIT_OPTIONS
from undergraph.cli.spelling import as_arguments
from undergraph.errors import spell, spelling


@pytest.mark.parametrize(
    ("name", "options", "python", "shell"),
    [
        ("", {"drop": "flow 7"}, "drop='flow 7'", "--drop 'flow 7'"),
        ("", {"drop": "-x", "keep": ["a", "b"]}, "drop='-x', keep=['a', 'b']", "--drop=-x --keep a,b"),
        ("", {"transform": False, "time": True}, "transform=False, time=True", "--no-transform --time"),
        ("", {"kinds": {"size": ["S", "M"]}}, "kinds={'size': ['S', 'M']}", "--kinds size=S,M"),
        ("", {"edge_correlations": (0.3, 0.9)}, "edge_correlations=(0.3, 0.9)", "--edge-correlations 0.3 0.9"),
        ("", {"segments": ...}, "segments=", "--segments"),
        ("size", {}, "size", "--window"),
        ("fit_covariance", {}, "ug.fit_covariance", "--as covariance --n-samples N"),
        ("fit", {"method": "tree"}, "ug.fit(..., method='tree')", "--as samples --method tree"),
        ("fit_series", {"process": "ou"}, "ug.fit_series(..., process='ou')", "--as ou"),
    ],
)
def test_each_front_end_spells_an_option(name, options, python, shell):
    with spelling(as_arguments):
        assert spell(name, **options) == shell
    assert spell(name, **options) == python


def test_no_message_spells_an_option_by_itself():
    names = "|".join({"process", *(option.name for option in FIT_OPTIONS)})
    typed = re.compile(rf"(?<![\w-])({names})=(?![\"{{])|\bfit_[a-z]+\b|\bug\.fit\b")
    found = []
    for path in Path(undergraph.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8")))) if path.parent.name != "cli" else []
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        found += [f"{path.name}: {text}" for text in texts if " " in text and typed.search(text)]
    assert not found

"""Names and pairs of names, as they are typed, become the nodes or columns that they mean."""

import csv
import os
from collections.abc import Hashable, Sequence
from typing import Any

from undergraph.errors import InputError
from undergraph.tables.columns import find_name
from undergraph.tables.lists import read_edges
from undergraph.tables.text import Reading

PAIR_OPTIONS = ("forbidden", "required")


def split_names(texts: Sequence[str], known: Sequence[Hashable] = ()) -> list[str]:
    """Commas separate names, unless the whole text is one."""
    parts = ([text] if text in known else next(csv.reader([text.replace("\n", " ")]), []) for text in texts)
    return [name.strip() for part in parts for name in part]


def pair_files(options: dict[str, Any]) -> list[str]:
    return [text for option in PAIR_OPTIONS for text in options.get(option, ()) if os.path.exists(text)]


def resolve_nodes(options: dict[str, Any], nodes: Sequence[Hashable]) -> None:
    """Replace the text of each option that names nodes by the nodes themselves."""
    if not options.keys() & {*PAIR_OPTIONS, "self_loops"}:
        return
    by_text = {str(node): node for node in nodes}

    def node(option: str, name: Hashable) -> Hashable:
        return by_text[str(name)] if str(name) in by_text else nodes[find_name(nodes, option, name, "node")]

    if "self_loops" in options:
        options["self_loops"] = [node("self_loops", name) for name in split_names(options["self_loops"], nodes)]
    for option in PAIR_OPTIONS:
        if option in options:
            pairs = [pair for text in options[option] for pair in _pairs(option, text, by_text)]
            options[option] = [(node(option, first), node(option, second)) for first, second in pairs]


def _pairs(option: str, text: str, nodes: dict[str, Hashable]) -> list[Any]:
    if os.path.exists(text):
        return read_edges(text, Reading(), labels="exact", nodes=nodes).pairs
    if len(pair := split_names([text])) != 2:
        raise InputError(f"--{option} takes two names with a comma between, or a file of pairs; {text!r} is neither.")
    return [pair]

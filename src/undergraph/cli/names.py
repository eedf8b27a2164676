"""Names and pairs of names, as they are typed, become the nodes or columns that they mean."""

import csv
import os
from collections.abc import Container, Hashable, Sequence
from typing import Any

from undergraph.errors import InputError
from undergraph.tables.cells import fold
from undergraph.tables.lists import read_edges
from undergraph.tables.text import Reading

PAIR_OPTIONS = ("forbidden", "required", "evidence")
_COLUMN_OPTIONS = ("keep", "drop", "segments", "covariates", "by")


def split_names(texts: Sequence[str], known: Container[Hashable] = ()) -> list[str]:
    """Commas separate names, unless the whole text is one."""
    parts = ([text] if text in known else next(csv.reader([text.replace("\n", " ")]), []) for text in texts)
    return [name.strip() for part in parts for name in part]


def pair_files(options: dict[str, Any]) -> list[str]:
    return [text for option in PAIR_OPTIONS for text in options.get(option, ()) if os.path.exists(text)]


class _Names:
    """Finds a name by its text, in any letter case, and less the apostrophe that guards it in our own CSV.

    One that is not found is left to the library: it may name a level of the index, or a node of a long table.
    """

    def __init__(self, known: Sequence[Hashable]) -> None:
        self.by_text = {str(name): name for name in known}
        self._folded = {fold(text): name for text, name in reversed(self.by_text.items())}

    def one(self, name: Hashable) -> Hashable:
        text = str(name)
        return self.by_text.get(text, self._folded.get(fold(text), self.by_text.get(text.removeprefix("'"), name)))

    def all(self, texts: Sequence[str]) -> list[Hashable]:
        return [self.one(name) for name in split_names(texts, self.by_text)]

    def assigned(self, texts: Sequence[str]) -> tuple[list[str], dict[Hashable, list[str]]]:
        """The values that are given alone, and those given to each name as NAMES=VALUES."""
        alone: list[str] = []
        named: dict[Hashable, list[str]] = {}
        for text in texts:
            cuts = [at for at, character in enumerate(text) if character == "="]
            cut = next((at for at in cuts if text[:at] in self.by_text), cuts[0] if cuts else -1)
            for values in [named.setdefault(name, []) for name in self.all([text[:cut]])] if cut > 0 else [alone]:
                values += split_names([text[cut + 1 :]])
        return alone, named


def resolve_columns(options: dict[str, Any], columns: Sequence[Hashable]) -> None:
    """Replace the text of each option that names columns by what the library takes."""
    if not options.keys() & {*_COLUMN_OPTIONS, "time", "missing", "kinds"}:
        return
    names = _Names(columns)
    options |= {option: names.all(options[option]) for option in _COLUMN_OPTIONS if option in options}
    for option in ("time", "missing"):
        if len(given := options.get(option, ())) > 1 and any(isinstance(value, bool) for value in given):
            raise InputError(f"--{option} was given in two ways that exclude each other. Keep one.")
    if "time" in options:
        said = {str(text).lower() for text in options["time"] if text not in names.by_text} & {"true", "false"}
        options["time"] = said == {"true"} if said else names.all(options["time"])
    if options.get("missing") == [False]:
        options["missing"] = False
    elif "missing" in options:
        alone, named = names.assigned(options["missing"])
        options["missing"] = {name: alone + named.get(name, []) for name in (*columns, *named)} if named else alone
    if "kinds" in options:
        alone, named = names.assigned(options["kinds"])
        if alone and named:
            raise InputError("Give --kinds once for all columns, or as NAMES=KIND for some, but not both.")
        kinds = {name: kind[0] if len(kind) == 1 else kind for name, kind in (named or {None: alone}).items()}
        options["kinds"] = kinds if named else kinds[None]


def resolve_nodes(options: dict[str, Any], nodes: Sequence[Hashable]) -> None:
    """Replace the text of each option that names nodes by the nodes themselves."""
    if not options.keys() & {*PAIR_OPTIONS, "self_loops", "around"}:
        return
    names = _Names(nodes)
    options |= {option: names.all(options[option]) for option in ("self_loops", "around") if option in options}
    for option in PAIR_OPTIONS:
        if option in options:
            pairs = [pair for text in options[option] for pair in _pairs(option, text, names.by_text)]
            options[option] = [(names.one(first), names.one(second)) for first, second in pairs]


def _pairs(option: str, text: str, nodes: dict[str, Hashable]) -> list[Any]:
    if os.path.exists(text):
        return read_edges(text, Reading(), labels="exact", nodes=nodes).pairs
    if len(pair := split_names([text])) != 2:
        raise InputError(f"--{option} takes two names with a comma between, or a file of pairs; {text!r} is neither.")
    return [pair]

"""The options of `undergraph fit`. Each is named as the library's keyword that it sets."""

from collections.abc import Iterable
from typing import Any, NamedTuple

KINDS = ("samples", "covariance", "matrix", "oracle", "series", "var", "ou", "seasonal-var", "chain")
FILE = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}
"""Tells shtab that an argument is a path."""


class Option(NamedTuple):
    name: str
    flag: str
    settings: dict[str, Any]

    @property
    def is_switch(self) -> bool:
        return "metavar" not in self.settings


def _value(name: str, metavar: str | tuple[str, ...], help: str, type: Any = str, **settings: Any) -> Option:
    flag = settings.pop("flag", "--" + name.replace("_", "-"))
    return Option(name, flag, {"metavar": metavar, "help": help, "type": type, **settings})


def _list(name: str, metavar: str, help: str) -> Option:
    return _value(name, metavar, help, action="append")


def _choice(name: str, choices: tuple[str, ...], help: str) -> Option:
    return _value(name, "|".join(choices), help, choices=choices)


def _switch(name: str, help: str, value: bool = True, action: str = "store_const") -> Option:
    flag = ("--" if value else "--no-") + name.replace("_", "-")
    return Option(name, flag, {"action": action, "const": value, "help": help})


def take(given: dict[str, Any], options: Iterable[Option]) -> dict[str, Any]:
    """Move these options' values out of those that were given."""
    return {option.name: given.pop(option.name) for option in options if option.name in given}


def _character(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)


_TIME: dict[str, Any] = {"action": "append", "nargs": "?", "const": True}
SEED = _value("rng", "N", "seed of the random numbers; runs repeat exactly without one", int, flag="--seed")
FORBIDDEN = _list("forbidden", "A,B|FILE", "a pair that cannot be an edge, or a file of pairs; may be repeated")
SELF_LOOPS = _list("self_loops", "NAMES", "nodes that may have a loop")
LABELS = _choice("labels", ("exact", "merge"), "what to do with labels that differ only in case or a final point")
READING = (
    _value("header_row", "N", "the row that holds the names, from 1; 0 if there is none", int),
    _value("delimiter", "CHAR", "between cells, such as ';', tab or space", _character),
    _value("decimal", "CHAR", "the decimal mark, '.' or ','"),
    _value("encoding", "NAME", "of text that is not UTF-8, UTF-16 or Windows-1252, such as cp1251"),
    _value("sheet", "NAME", "of a workbook"),
)
PAPER_SETTINGS = (
    _choice("normalisation", ("aligned", "sum"), "the constraint that keeps W from being zero"),
    _choice("moments", ("gaussian", "empirical"), "the source of the fourth moments"),
    _choice("stop", ("significance", "commutator"), "backward: the stopping rule"),
    _value("level", "P", "backward: the level of the significance rule", float),
    _value("threshold", "X", "backward: the threshold of the commutator rule", float),
    _value("n_paths", "N", "bagging: the number of backward paths", int),
    _value("subsample", "SHARE", "bagging: the share of rows on each path", float),
    _value("discard", "SHARE", "bagging: the share of paths to discard", float),
    _value("slack", "X", "bagging: the slack of the stopping rule", float),
    _value("penalty", "X", "l0: the penalty for each edge", float),
)
GROUPS: dict[str, tuple[Option, ...]] = {
    "the graph": (
        _value("method", "NAME", "auto (the default), markov, tree, backward, bagging or l0; see below for oracles"),
        _value("fdr", "SHARE", "limit the expected share of false edges, such as 0.05", float),
        FORBIDDEN,
        _list("required", "A,B|FILE", "a pair that must be an edge, or a file of pairs; may be repeated"),
        _switch("nonnegative", "allow positive weights only"),
        _value("like", "FILE", "reuse the preparation and the model of a result that was saved as JSON"),
        _value("stability", "N", "refit on N subsamples, and give each edge's frequency", int),
    ),
    "the columns (NAMES is a name, or several with commas between)": (
        _switch("transpose", "the file has a row for each variable"),
        _list("drop", "NAMES", "leave these columns out"),
        _list("keep", "NAMES", "use these, although they look like an index"),
        _list("segments", "NAMES", "columns that tell separate recordings or sequences apart"),
        _value("time", "NAMES", "the columns that order the rows; alone, they are in order", **_TIME),
        _switch("time", "the rows are independent", False, "append_const"),
        _list("missing", "[NAMES=]VALUES", "values that stand for an empty cell, such as 98,99 or age=-1"),
        _switch("missing", "take no number, such as 999, for an empty cell", False, "append_const"),
        _list("kinds", "[NAMES=]KIND", "continuous, count, ordinal, nominal, or levels in order: size=S,M,L"),
        _list("covariates", "NAMES", "remove the effect of these columns first"),
        _value("factors", "N", "the number of hidden common factors; by default they are detected", int),
        _switch("transform", "take the rows as independent and Gaussian, and correct nothing", False),
        _switch("counts", "counts of events: drop all-zero rows, take logarithms, remove the trend"),
    ),
    "groups and windows (the differences are printed in place of the edges)": (
        _list("by", "NAMES", "fit each group of rows that these columns label, and compare the groups"),
        _value("size", "ROWS", "fit windows of this many rows, and find the changes", int, flag="--window"),
        _value("step", "ROWS", "from one window to the next; by default, half a window", int),
    ),
    "matrices (--as covariance, matrix)": (
        _value("n_samples", "N", "the number of rows behind a covariance", int),
        _value("std_error", "X|FILE", "the noise in a matrix's entries; without it they are exact"),
    ),
    "processes (--as series, var, ou, seasonal-var, chain)": (
        _value("lags", "N", "series: how many rows back a link may reach; by default the data decide", int),
        _value("state", "NAME", "the column of states"),
        LABELS,
        _switch("directed", "give a directed graph; by default a test decides"),
        _switch("directed", "give an undirected graph", False),
    ),
    "oracles (--as oracle; --method auto, tree, centroid, blocks or separators)": (
        _value("n_nodes", "N", "the matrix's size, when FILE is a function: code.py:name", int),
        _switch("logarithmic", "the function answers in logarithms"),
        _value("relative_error", "X", "how far an entry may be off, as a share of itself", float),
        _value("absolute_error", "X", "the same, in the entries' units", float),
        _value("edge_correlations", ("LOW", "HIGH"), "centroid: bounds on an edge's correlation", float, nargs=2),
        _value("width", "N", "separators: a bound on the treewidth", int),
        _value("block_size", "N", "blocks: the largest piece to invert", int),
        _value("max_queries", "N", "stop after reading this many entries", int),
        _value("cache", "FILE", "keep the answers here, for later runs"),
        _switch("certify", "skip the final check of the answer", False),
    ),
    "commutator methods (--method backward, bagging, l0)": (SELF_LOOPS, *PAPER_SETTINGS),
    "reading the file (each is found from the file unless given)": READING,
    "running": (
        _value("n_jobs", "N", "threads; by default, all cores", int),
        _value("client", "ADDRESS", "run the heavy passes on this Dask scheduler", flag="--scheduler"),
        SEED,
    ),
}
NODE_TABLES = (
    _value("positions", "FILE", "a table of nodes with lat and lon, or x and y, for pictures and exports"),
    _value("groups", "FILE", "a table of nodes with a label to colour them by"),
)
SHOWING = (
    _list("around", "NAMES", "keep only the part of the graph near these nodes"),
    _value("steps", "N", "how many edges from them that part reaches; by default 1", int),
    _switch("node_table", "print each node's degree, strength, predictability and community"),
    _list("evidence", "A,B|FILE", "print the weight, error and probability of this pair, edge or not"),
)
FIT_OPTIONS = (*(option for group in GROUPS.values() for option in group), *NODE_TABLES, *SHOWING)

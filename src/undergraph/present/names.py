"""Nodes' names as text."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.record import Record

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_ON_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def _escape(match: re.Match[str]) -> str:
    return ascii(match.group())[1:-1]


def one_line(name: object, limit: int | None = None) -> str:
    """Text for a terminal or a label: control characters are spelt out, and a long text loses its middle."""
    text = _NOT_ON_ONE_LINE.sub(_escape, str(name))
    if limit is None or len(text) <= limit:
        return text
    tail = (limit - 3) // 3
    return text[: limit - 3 - tail] + "..." + text[-tail:]


def storable(name: object) -> str:
    """The name as it is, but for characters that XML or UTF-8 cannot hold, which are spelt out."""
    return _NOT_IN_XML.sub(_escape, str(name))


def distinct_texts(names: Sequence[Hashable]) -> list[str]:
    """A different text for each name, although 1 and "1" print alike."""
    texts = [storable(name) for name in names]
    taken = set(texts)
    if len(taken) < len(texts):
        seen = set()
        for index, text in enumerate(texts):
            if text in seen:
                copy = 2
                while f"{text} ({copy})" in taken:
                    copy += 1
                texts[index] = f"{text} ({copy})"
                taken.add(texts[index])
            seen.add(text)
    return texts


def edge_ends(result: Record, limit: int | None = None) -> Ints:
    """The positions in `nodes` of each edge's source and target, shape (edges, 2), for the first `limit`."""
    position = {name: index for index, name in enumerate(result.nodes)}
    ends = [[position[name] for name in result.edges[column].iloc[:limit].tolist()] for column in ("source", "target")]
    return np.array(ends, np.int64).T


def edge_figures(result: Record) -> list[str]:
    """The numeric columns of `edges`."""
    return [column for column in result.edges.columns if column not in ("source", "target")]


def has_parallel_edges(result: Record) -> bool:
    """Whether one source drives one target at several lags."""
    return "lag" in result.edges and bool(pd.DataFrame(edge_ends(result)).duplicated().any())

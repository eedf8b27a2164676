"""Nodes' names as text."""

import datetime
import re
from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np
import pandas as pd

from undergraph.arrays import Pairs
from undergraph.record import Record

_WORD = re.compile("[^ _]+[ _]*|[ _]+")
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


def short_labels(names: Sequence[str], limit: int) -> list[str]:
    """Labels that tell the names apart. A long name keeps its rarest words, or all of them if those would not do."""
    words = [_WORD.findall(name) for name in names]
    uses = Counter(word.rstrip(" _") for own in words for word in {*own})

    def shortened(own: list[str]) -> str:
        rarest = sorted(range(len(own)), key=lambda at: uses[own[at].rstrip(" _")])
        kept = rarest[: max(1, bisect(list(accumulate(len(own[at]) for at in rarest)), limit - 4))]
        text = "".join(word if at in kept else "…" for at, word in enumerate(own))
        return one_line(re.sub("[ _]*…+", "…", text), limit)

    labels = [name if len(name) <= limit else shortened(own) for name, own in zip(names, words, strict=True)]
    counts = Counter(labels)
    return [label if counts[label] == 1 else name for name, label in zip(names, labels, strict=True)]


def label_text(label: Hashable) -> str:
    """A group's or a window's label on one line. A time at midnight is a date."""
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    if isinstance(label, pd.Timestamp) and label.time() == datetime.time():
        return str(label.date())
    return one_line(label)


def ends_of(nodes: Sequence[Hashable], edges: pd.DataFrame) -> Pairs:
    """The positions in `nodes` of each row's source and target."""
    index = pd.Index(nodes, tupleize_cols=False)
    return np.column_stack([index.get_indexer(edges[end]) for end in ("source", "target")])


def edge_ends(result: Record) -> Pairs:
    return ends_of(result.nodes, result.edges)

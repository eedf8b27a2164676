"""The edge table as CSV that a spreadsheet can open safely."""

import re

import numpy as np

from undergraph.present.names import distinct_texts, edge_ends, edge_figures
from undergraph.record import Record

_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^\s|\s$|^$')


def csv_cell(text: str) -> str:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def edges_csv(result: Record) -> str:
    """A header and one line for each edge, with numbers that read back exactly."""
    cells = np.array([csv_cell(text) for text in distinct_texts(result.nodes)], object)
    figures = edge_figures(result)
    numbers = (map(repr, result.edges[column].tolist()) for column in figures)
    rows = zip(*cells[edge_ends(result).T], *numbers, strict=True)
    return "\n".join(map(",".join, [("source", "target", *figures), *rows])) + "\n"

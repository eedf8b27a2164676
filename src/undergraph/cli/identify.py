"""`undergraph identify`."""

from typing import Any

import numpy as np

import undergraph as ug
from undergraph.cli.console import Console
from undergraph.cli.names import resolve_nodes
from undergraph.cli.options import READING, take
from undergraph.commutator.rank import check_rank_size
from undergraph.tables.columns import Columns
from undergraph.tables.lists import read_edges
from undergraph.tables.text import Reading


def run(options: dict[str, Any], console: Console) -> None:
    reading = Reading(**take(options, READING))
    edges = read_edges(options.pop("file"), reading, labels=options.pop("labels", None))
    nodes = edges.nodes
    check_rank_size(len(nodes))
    position = {node: index for index, node in enumerate(nodes)}
    joined = np.zeros((len(nodes), len(nodes)))
    for first, second in edges.pairs:
        joined[position[first], position[second]] = joined[position[second], position[first]] = 1
    resolve_nodes(options, nodes)
    for notice in edges.notices:
        console.say(notice)
    console.say(f"Read {np.count_nonzero(np.triu(joined)):,} edges among {len(nodes):,} nodes.")
    with console.noting_compilation():
        answer = ug.identifiable(Columns(joined, nodes), **options)
    console.write(answer.summary() + "\n")

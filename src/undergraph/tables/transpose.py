"""Turn a table that has a row for each variable into one that has a column for each."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from undergraph.tables.bookkeeping import find_bookkeeping, is_whole
from undergraph.tables.cells import label_text, parse_column, tidy
from undergraph.tables.columns import Columns, as_columns, dense, named, without
from undergraph.tables.conversion import with_numbers
from undergraph.tables.lazy import transposed
from undergraph.wording import list_names

_FEWEST_NUMBERED = 50
"""With fewer variables, a sample's counts could all differ by chance."""


def transposed_columns(columns: Columns) -> Columns:
    """The first column of labels names the variables. Further ones describe them, and are left out."""
    described = [at for at, cells in columns.others.items() if _holds_labels(cells, columns.decimal or ".")]
    if 0 in columns.others and 0 not in described:  # A note below the table made text of its numbers.
        columns = with_numbers(columns, kept={0}, skipped=columns.others.keys() - {0})[0]
    if 0 not in columns.others and (0 in find_bookkeeping(columns) or _numbers_variables(columns)):
        described.insert(0, 0)
    names: list[Hashable] = columns.index_labels or list(range(columns.n_rows))
    notices = columns.notices
    if described:
        names = [tidy(label_text(label)) for label in columns.column(described[0])]
    if described[1:]:
        notices += (f"Columns of text were left out: {list_names([columns.names[at] for at in described[1:]])}.",)

    samples = np.delete(np.arange(len(columns.names)), described)
    sample_names = pd.Index([columns.names[at] for at in samples], tupleize_cols=False)
    if columns.others.keys() <= set(described):
        block = transposed(without(columns, described)[0])
        return named(block, names, row_labels=sample_names, notices=notices)
    cells = np.empty((len(columns.names), columns.n_rows), object)
    cells[columns.numeric] = dense(columns.block).T
    for position, column in columns.others.items():
        cells[position] = column.to_numpy(object)
    turned = as_columns(pd.DataFrame(cells[samples], sample_names, names).infer_objects())
    return replace(turned, decimal=columns.decimal, notices=notices + turned.notices)


def _numbers_variables(columns: Columns) -> bool:
    """Whether a named first column has distinct whole numbers, such as those of genes, and the next has not."""
    if not isinstance(columns.names[0], str) or columns.n_rows < _FEWEST_NUMBERED or len(columns.numeric) < 2:
        return False
    first, second = (is_whole(cells) and len(set(cells)) == len(cells) for cells in map(columns.numbers, (0, 1)))
    return first and not second


def _holds_labels(cells: pd.Series, decimal: str) -> bool:
    parsed = parse_column(cells.iloc[:200], decimal)
    return bool(parsed.words.sum() > np.isfinite(parsed.numbers).sum())

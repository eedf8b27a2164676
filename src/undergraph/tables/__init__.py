"""A file, frame or array becomes a named numeric table."""

from undergraph.tables.files import read_table
from undergraph.tables.matrix import as_matrix
from undergraph.tables.table import Table, as_table

__all__ = ["Table", "as_matrix", "as_table", "read_table"]

"""Tell a table's header and rows from the titles, units and notes around them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import accumulate
from statistics import median

import numpy as np

from undergraph.errors import InputError, spell
from undergraph.tables.cells import MISSING, fold, is_date, is_number, key, tidy

EXAMINED_COLUMNS = 60
EMPTY, GAP, NUMBER, DATE, WORD = " -ndw"
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 12, 300, 100_000
_REMARK = re.compile(r"#(?!\S+[!?]$)|!|```|sep=|//|%%|.*:$")
_WHOLE = re.compile(r"[-+]?\d{1,30}")
_UNIT = re.compile(r".*[/%°²³µ].*|[kcmn]?[gmlsvaw]|k?pa|k?hz|h|min|k|pp[mb]|mol|eur|usd|kwh|years|days|units?|-")


@lru_cache(maxsize=4096)
def kind(cell: str) -> str:
    folded = fold(cell)
    if folded in MISSING:
        return GAP if folded else EMPTY
    return NUMBER if is_number(folded) else DATE if is_date(folded) else WORD


class Row:
    def __init__(self, cells: list[str]) -> None:
        self.cells = cells
        self.kinds = "".join(map(kind, cells[:EXAMINED_COLUMNS])).ljust(EXAMINED_COLUMNS)
        self.fill = EXAMINED_COLUMNS - self.kinds.count(EMPTY)
        self.extent = next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell.strip()), 0)
        self.labels = {fold(cell) for cell, held in zip(cells, self.kinds, strict=False) if held == WORD}
        self.label = next((fold(cell) for cell in cells if cell.strip()), "")
        self.is_remark = self.label not in MISSING and _REMARK.match(self.label) is not None

    def has_number(self) -> bool:
        return NUMBER in map(kind, self.cells)


class Head:
    """A file's first rows, and what its table's rows look like. Rows are counted from 0."""

    def __init__(self, rows: Iterable[list[str]], skipped: int) -> None:
        self.rows: list[Row] = []
        plain = 0
        for row in map(Row, rows):
            self.rows.append(row)
            plain += len(self.rows) > skipped and row.extent > 0 and not row.is_remark
            if plain >= _FEWEST_ROWS and (plain > _MOST_ROWS or plain * row.extent > _MOST_CELLS):
                break
        filled = [row for row in self.rows[skipped:] if row.extent]
        filled = [row for row in filled if not row.is_remark] or filled
        if not filled:
            raise InputError("The file has no rows of data.")
        last = filled[-40:]  # A preamble can be longer than the table, but a footer is short.
        self.width = max(Counter(row.extent for row in last).items(), key=lambda item: item[::-1])[0]
        self._usual_fill = median(row.fill for row in last)
        self.full = [index for index, row in enumerate(self.rows) if self.is_full(row)]
        columns = map(Counter, zip(*(row.kinds for row in filled if self.is_full(row)), strict=True))
        self.numeric = [at for at, seen in enumerate(columns) if seen[NUMBER] >= max(1, seen[WORD] + seen[DATE])]
        self.labels = Counter(label for row in filled for label in row.labels)
        """The number of rows that hold each word."""

    def is_full(self, row: Row) -> bool:
        return row.fill >= max(min(2, self._usual_fill), 0.6 * self._usual_fill)

    def numbers(self, row: Row) -> int:
        return sum(row.kinds[at] == NUMBER for at in self.numeric)

    def words(self, row: Row) -> int:
        """Words and dates where the table has numbers."""
        return sum(row.kinds[at] in (WORD, DATE) for at in self.numeric)

    def is_data(self, row: Row) -> bool:
        return self.numbers(row) > 0 and not self.words(row) and not row.is_remark

    def is_familiar(self, row: Row) -> bool:
        """Whether a row has a label that other rows use, and only stray words among its numbers."""
        strays = self.words(row) <= max(1, self.numbers(row))
        return strays and not row.is_remark and any(self.labels[label] > 1 for label in row.labels)

    def is_filler(self, row: Row) -> bool:
        """Whether a row at the top of the table is a blank, units, or more of the header."""
        if self.numbers(row):
            return row.is_remark and not self.is_full(row)
        in_brackets = all(cell.strip()[:1] in "([-" for cell in row.cells) and self.width > 1
        if self.is_familiar(row):
            return False
        answers = (self.is_familiar(other) for other in self.rows[-_FEWEST_ROWS:] if other.labels)
        are_questions = len(row.labels) > 2 and len(self.rows) > _FEWEST_ROWS and all(answers) and not self.numeric
        return in_brackets or are_questions or self.words(row) > 0 or not (self.is_full(row) or row.has_number())

    def is_footer(self, row: Row, summaries: Collection[str]) -> bool:
        """Whether a row at the end is a note or a summary."""
        if row.label.rstrip(":") in summaries and self.labels[row.label] <= 1:
            return True
        numbers, words = self.numbers(row), self.words(row)
        if self.is_familiar(row):
            return False
        if not self.is_full(row):
            return bool(words) or row.is_remark or not row.has_number()
        if self.numeric:
            return words > numbers and (not numbers or ":" in row.label)
        return row.fill <= 2 and (row.is_remark or ": " in row.label)

    def names(self, header: int, first: int) -> list[str]:
        """The columns' names. Where they repeat, a second row of the header that tells them apart is joined on."""
        names = [tidy(cell) for cell in self.rows[header].cells]
        if names[:1] == ["#"] and self.rows[header].extent == self.width + 1:
            names = names[1:]
        elif names and re.match("# (?!of )", names[0]):  # NumPy writes its header so.
            names[0] = names[0][2:]
        labels = [row.cells[0] for row in self.rows[first:] if self.is_full(row)][:5]
        if len(names) == self.width - 1 and (0 not in self.numeric or all(map(_WHOLE.fullmatch, labels))):
            return ["", *names]  # R writes no name above the rows' labels.
        for other in (at for at in (header + 1, header - 1) if 0 <= at < first and self.rows[at].fill > 1):
            upper, lower = ([tidy(cell) for cell in self.rows[at].cells] for at in sorted((header, other)))
            spread: Iterable[str] = accumulate(upper, lambda left, name: name or left)  # As merged cells are saved.
            cells = zip(upper, spread, lower, strict=False)
            joined = [f"{group} {name}".strip() if name else own for own, group, name in cells]
            if _repeats(names) and not _repeats(joined) and len(joined) == len(names):
                names = joined
        if first > header + 1 and self.rows[first - 1].extent == 1 and not self.rows[first - 1].is_remark:
            names[0] = tidy(self.rows[first - 1].cells[0])  # pandas gives the index's name a row of its own.
        return names


def _repeats(names: list[str]) -> bool:
    return len(set(names) - {""}) < sum(map(bool, names))


def find_header(head: Head) -> tuple[int | None, str]:
    """The row that names a table of measurements, and a notice when that was a judgement."""
    rows = head.rows
    data = next((at for at in head.full if head.is_data(rows[at])), None)
    if data is None:  # A table of words has a header unless its first row's words return below.
        top = next((at for at in head.full if not rows[at].is_remark), head.full[0])
        returning = sum(head.labels[label] > 2 for label in rows[top].labels)
        return (top, "") if 2 * returning <= len(rows[top].labels) else _no_header(top)
    above = [at for at in head.full if at < data]
    above = [at for at in above if not head.is_familiar(rows[at]) and _names_in(rows[at])] or above
    above = [at for place, at in enumerate(above) if above[-1] - at == len(above) - 1 - place]

    def merit(index: int) -> tuple[int, int, int]:
        """Names differ from each other and cover the table; units and group names repeat or leave gaps.

        Of equal rows the first wins, except in a table so narrow that a title with commas would cover it.
        """
        row, names = rows[index], _names_in(rows[index])
        beyond = max(0, row.extent - head.width - (row.cells[0] == "#"))
        are_units = 2 * sum(_UNIT.fullmatch(fold(name)) is not None for name in names) > len(names)
        return len(names) - 2 * beyond - row.is_remark, -head.numbers(row) - are_units, index * (head.width <= 3)

    best = max(above, key=merit, default=data)
    if rows[best].is_remark and rows[best].extent - (rows[best].cells[0] == "#") < head.width - 1:
        best = data
    if head.words(rows[best]) >= head.numbers(rows[best]):
        return best, ""
    if _is_unlike_the_rest(head, best):
        said = f"The numbers in row {best + 1} were taken as names. If they are data, pass {spell(header_row=0)}."
        return best, "" if head.words(rows[best]) else said
    if data and head.words(before := rows[data - 1]) >= 2 and not head.numbers(before) and not before.is_remark:
        return data - 1, ""  # Too short for the rows below it, which is a fault to report and not to skip.
    return _no_header(data)


def _names_in(row: Row) -> set[str]:
    cells = (cell for cell in map(tidy, row.cells[:EXAMINED_COLUMNS]) if cell and cell[0] not in "([{")
    return {cell for cell in cells if kind(cell) != NUMBER or _WHOLE.fullmatch(cell)}


def _no_header(first: int) -> tuple[None, str]:
    return None, f"No header was found, so columns count from 0. If there is one, pass {spell(header_row=first + 1)}."


def _is_unlike_the_rest(head: Head, index: int) -> bool:
    """Whether a row of distinct numbers names the columns: it has a corner, is in order, or is no likely sample."""
    row = head.rows[index]
    places = [at for at in head.numeric if row.kinds[at] == NUMBER]
    below = [other for other in head.rows[index + 1 :] if head.is_data(other) and len(other.cells) > places[-1]]
    cells = np.array([[_plain_number(other.cells[at]) for at in places] for other in (row, *below)])
    if len({row.cells[at] for at in places}) < len(places) or not below:
        return False
    whole, words = cells % 1 == 0, head.words(row)
    labelled = len({other.cells[0] for other in below}) == len(below) or 0 not in head.numeric
    cornered = row.kinds[0] in (EMPTY, WORD) and all(other.kinds[0] != row.kinds[0] for other in below) and labelled
    steps = np.diff(cells[:6])
    in_order = np.abs(np.sign(steps).sum(axis=1)) == len(places) - 1
    enough = 3 if words or cells[0, 0] > 1000 else 5 if (steps[0] == 1).all() else 7
    if (whole[0].all() if words else cornered) or (len(places) >= enough and in_order[0] and not in_order[1:].any()):
        return True
    low, high = np.fmin.reduce(cells[1:]), np.fmax.reduce(cells[1:])
    near = (np.abs(2 * cells[0] - low - high) <= 3 * (high - low) + 4) | (len(below) < 10)
    chance = np.prod((0.5 + near * whole[1:].sum(axis=0)) / (0.5 + len(below)))
    return bool(whole[0].all() and len(places) > 1 and chance < (0.05 if (steps[0] == 1).all() else 1e-3))


def _plain_number(cell: str) -> float:
    return float(cell.replace(",", ".")) if re.fullmatch(r"\s*-?\d{1,30}([.,]\d+)?\s*", cell) else np.nan


def find_list_header(head: Head, known: Collection[str]) -> tuple[int, bool]:
    """The first row of a table of labels, and whether it is certainly a header, as when it holds a `known` name."""
    rows = head.rows

    def is_unique(row: Row) -> bool:
        return all(head.labels[label] <= 1 for label in row.labels)

    plain = [at for at in head.full if not ((rows[at].is_remark or ": " in rows[at].label) and is_unique(rows[at]))]
    for at in plain[:20]:
        if is_unique(rows[at]) and rows[at].extent <= head.width + 1 and any(key(n) in known for n in rows[at].cells):
            return at, True
    blank = next((at for at, row in enumerate(rows[:6]) if not row.extent), 0)
    titled = blank if head.width == 1 and all(map(is_unique, rows[: blank + 2])) else 0
    top = next((at for at in plain if at >= titled), head.full[0])
    corner, *labels = (row.kinds[0] for row in rows[top:] if row.extent)
    return top, (corner == EMPTY and EMPTY not in labels) or head.words(rows[top]) > head.numbers(rows[top])

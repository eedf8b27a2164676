"""Find a table's header and its rows among the titles, notes, units and totals around them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

import numpy as np

from undergraph.errors import InputError
from undergraph.tables.cells import MISSING, find_decimal_mark, fold, is_date, is_number, key, tidy
from undergraph.tables.text import Document, Row

TOTALS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "insgesamt", "totaal", "totale")
_STATISTICS = ("mean", "average", "avg", "median", "min", "minimum", "max", "maximum", "sd", "std", "stdev", "std dev")
_SUMMARIES = frozenset(TOTALS + _STATISTICS + ("count", "mittelwert", "moyenne", "somme", "suma", "variance"))
_REMARK = re.compile(r"#|```|sep=|//|%%|.*:$")
_WHOLE = re.compile(r"[-+]?\d{1,30}")
_EXAMINED_COLUMNS, _PROFILED_ROWS = 40, 40
_UNIT = re.compile(r".*[/%°²³µ].*|[kcmn]?[gmlsvaw]|k?pa|k?hz|h|min|k|pp[mb]|mol|eur|usd|kwh|years|days|units?|-")
EMPTY, GAP, NUMBER, DATE, WORD = " -ndw"


@dataclass(frozen=True)
class Layout:
    names: list[str] | None
    """None without a header."""
    start: int
    stop: int
    """`start` and `stop` are places in the text."""
    first_row: int
    """The number of the first row of data, as a spreadsheet would show it."""
    decimal: str | None
    notices: tuple[str, ...]


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if cell.replace(".", "", 1).lstrip("-").isdecimal():
        return NUMBER
    folded = fold(cell)
    if folded in MISSING:
        return GAP if folded else EMPTY
    return NUMBER if is_number(folded) else DATE if is_date(folded) else WORD


def _label(row: Row) -> str:
    return next((fold(cell) for cell in row.cells if cell.strip()), "")


def _extent(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return next((len(row.cells) - back for back, cell in enumerate(reversed(row.cells)) if cell.strip()), 0)


class _Survey:
    """What the rows at both ends of a document hold, in a sample of the columns."""

    def __init__(self, document: Document, header_row: int | None) -> None:
        self.document = document
        self.head = document.head(header_row or 0)
        if header_row and header_row > len(self.head):
            raise InputError(f"header_row={header_row} lies past the end: the file has {len(self.head)} rows.")
        rows = self.head[header_row or 0 :] + [row for row in document.tail if row.start >= self.head[-1].end]
        self.rows = [row for row in rows if _extent(row)]
        if not self.rows:
            raise InputError("The file has no rows of data.")
        last = self.rows[-_PROFILED_ROWS:]  # A preamble can be longer than the table, but a footer is short.
        self.width = max(Counter(map(_extent, last)).items(), key=lambda item: (item[1], item[0]))[0]
        widest = max(map(_extent, self.rows))
        spread = np.linspace(0, widest - 1, _EXAMINED_COLUMNS // 2).astype(int).tolist()
        self.columns = sorted({*range(min(widest, _EXAMINED_COLUMNS // 2)), *spread})
        self._kinds: dict[int, str] = {}
        self.usual_fill = median(map(self.fill, last))
        self.numeric = []
        for place, kinds in enumerate(zip(*map(self.kinds, filter(self.is_full, self.rows)), strict=True)):
            if kinds.count(NUMBER) >= max(1, kinds.count(WORD) + kinds.count(DATE)):
                self.numeric.append(place)

    def cells(self, row: Row, places: Sequence[int]) -> list[str]:
        columns = (self.columns[place] for place in places)
        return [row.cells[column].strip() if column < len(row.cells) else "" for column in columns]

    def kinds(self, row: Row) -> str:
        if not row.cells:
            return EMPTY * len(self.columns)
        if row.start not in self._kinds:
            self._kinds[row.start] = "".join(map(_kind, self.cells(row, range(len(self.columns)))))
        return self._kinds[row.start]

    def fill(self, row: Row) -> int:
        return len(self.columns) - self.kinds(row).count(EMPTY)

    def is_full(self, row: Row) -> bool:
        return self.fill(row) >= max(min(2, self.usual_fill), 0.6 * self.usual_fill)

    def numbers(self, row: Row) -> int:
        """Numbers in the numeric columns."""
        kinds = self.kinds(row)
        return sum(kinds[place] == NUMBER for place in self.numeric)

    def words(self, row: Row) -> int:
        """Words and dates in the numeric columns."""
        kinds = self.kinds(row)
        return sum(kinds[place] in (WORD, DATE) for place in self.numeric)

    def is_data(self, row: Row) -> bool:
        return self.numbers(row) > 0 and not self.words(row) and not _REMARK.match(_label(row))

    def layout(self, header: int | None, first: int, is_footer: Callable[[Row], bool], said: str = "") -> Layout:
        start = self.head[first].start if first < len(self.head) else self.head[-1].end
        tail = [row for row in self.document.tail if row.start >= start]
        footer: list[Row] = []
        while tail and tail[-1].start < tail[-1].end and (not _extent(tail[-1]) or is_footer(tail[-1])):
            footer.insert(0, tail.pop())
        stop = tail[-1].end if tail else footer[0].start if footer else start
        if stop <= start:
            raise InputError("The file has no rows of data.")
        skipped = [row for index, row in enumerate(self.head[:first]) if index != header] + footer
        texts = [" ".join(filter(None, row.cells[:4]))[:40] for row in skipped if _extent(row)]
        notices = [said] if said else []
        if texts:
            listed = ", ".join(map(repr, texts[:3])) + (", ..." if len(texts) > 3 else "")
            notices.append(f"Rows above or below the table were left out: {listed}.")
        names = None if header is None else self._names(self.head[header])
        data = [row for row in self.rows if start <= row.start < stop]
        return Layout(names, start, stop, first + 1, self._decimal(data), (*self.document.notices, *notices))

    def _names(self, header: Row) -> list[str]:
        names = [tidy(cell) for cell in header.cells]
        if names[:1] == ["#"] and _extent(header) == self.width + 1:
            return names[1:]
        if names and names[0].startswith("# ") and not names[0].startswith("# of "):  # NumPy writes its header so.
            names[0] = names[0][2:]
        labels = [row.cells[0] for row in self.rows[-5:]]
        if len(names) == self.width - 1 and (0 not in self.numeric or all(map(_WHOLE.fullmatch, labels))):
            return ["", *names]  # R writes no name above the rows' labels.
        return names

    def _decimal(self, data: list[Row]) -> str | None:
        if self.document.decimal is not None:
            return self.document.decimal
        found = find_decimal_mark(cell for row in data for cell in self.cells(row, self.numeric))
        delimiter = self.document.delimiter
        if found.ambiguous and (delimiter == "," or (delimiter != ";" and "," not in found.ambiguous)):
            return found.mark or "."
        return found.settled()


def find_numeric_table(document: Document, header_row: int | None) -> Layout:
    survey = _Survey(document, header_row)
    if survey.width == 1 and not survey.numeric:
        raise InputError(
            "The file holds a single column of text. If that is a sequence of states, use fit_chain. If it is a table, "
            "name the character between its cells with delimiter=CHARACTER."
        )
    head, said = survey.head, ""
    if header_row is None:
        header, said = _find_header(survey)
    else:
        header = header_row - 1 if header_row else None

    def precedes_data(row: Row) -> bool:
        if header is None or _REMARK.match(_label(row)):
            is_data = survey.is_data(row) or (survey.is_full(row) and survey.numbers(row) >= survey.words(row) > 0)
            return not is_data and (header is None or not survey.is_full(row))
        return not survey.numbers(row) and (survey.words(row) > 0 or not {WORD, DATE} & set(survey.kinds(row)))

    first = 0 if header is None else header + 1
    while survey.numeric and first < len(head) and precedes_data(head[first]):
        first += 1
    names = set() if header is None else {fold(cell) for cell in head[header].cells[-_EXAMINED_COLUMNS:]}

    def is_footer(row: Row) -> bool:
        label = _label(row)
        if label in names and len(survey.rows) < 2 * survey.width + _EXAMINED_COLUMNS:  # A row of a matrix.
            return False
        if label.rstrip(":") in _SUMMARIES and sum(_label(other) == label for other in survey.rows) == 1:
            return True
        if survey.is_full(row):
            return survey.words(row) > survey.numbers(row) and (not survey.numbers(row) or ":" in label)
        return bool(survey.words(row) or _REMARK.match(label)) or all(_kind(cell) != NUMBER for cell in row.cells)

    return survey.layout(header, first, is_footer, said)


def _find_header(survey: _Survey) -> tuple[int | None, str]:
    """The header's index, and a notice when that was a judgement."""
    head = survey.head
    full = [index for index, row in enumerate(head) if survey.is_full(row)]
    if not full:
        raise InputError(f"No table starts in the first {len(head)} rows. Name its header with header_row=NUMBER.")
    data = next((index for index in full if survey.is_data(head[index])), None)
    if data is None:
        return next((index for index in full if not _REMARK.match(_label(head[index]))), full[0]), ""

    above: list[int] = []
    for index in reversed([index for index in full if index < data]):
        if above and index < above[0] - 1:
            break
        above.insert(0, index)

    def merit(index: int) -> tuple[int, int, int]:
        """Names differ from each other and cover the table; units and group names repeat or leave gaps.

        Of equal rows the first wins, except in a table so narrow that a title with commas would cover it.
        """
        row = head[index]
        cells = [cell for cell in survey.cells(row, range(len(survey.columns))) if cell and cell[0] not in "(["]
        names = {cell for cell in cells if _kind(cell) != NUMBER or _WHOLE.fullmatch(cell)}
        beyond = max(0, _extent(row) - survey.width - (row.cells[0] == "#"))
        are_units = 2 * sum(_UNIT.fullmatch(fold(name)) is not None for name in names) > len(names)
        score = len(names) - 2 * beyond - bool(_REMARK.match(_label(row)))
        return score, -survey.numbers(row) - are_units, index if survey.width <= 3 else -index

    candidate = max(above, key=merit, default=data)
    row = head[candidate]
    if _REMARK.match(_label(row)) and _extent(row) - (row.cells[0] == "#") < survey.width - 1:
        candidate, row = data, head[data]
    if survey.words(row) >= survey.numbers(row):
        return candidate, ""
    if _holds_names(survey, row):
        if survey.words(row):
            return candidate, ""
        return (
            candidate,
            f"The numbers in row {candidate + 1} were taken as names. If they are data, pass header_row=0.",
        )
    before = head[data - 1]
    if data and survey.words(before) >= 2 and not survey.numbers(before) and not _REMARK.match(_label(before)):
        return data - 1, ""  # Too short for the rows below it, which is a fault to report and not to skip.
    return None, f"No header was found, so columns are numbered from 0. If there is one, pass header_row={data + 1}."


def _heads_labels(survey: _Survey, row: Row) -> bool:
    """Whether the row's first cell is a blank or a word above a column of something else."""
    below = [other for other in survey.rows if other.start > row.start and survey.is_data(other)]
    corner, usual = survey.kinds(row)[0], Counter(survey.kinds(other)[0] for other in below)
    if corner == EMPTY and usual[NUMBER] == len(below):
        return len({other.cells[0] for other in below}) == len(below)
    return bool(below) and corner in (EMPTY, WORD) and not usual[corner]


def _holds_names(survey: _Survey, row: Row) -> bool:
    """Whether a row that is mostly numbers is a header."""
    places = [place for place in survey.numeric if survey.kinds(row)[place] == NUMBER]
    cells = survey.cells(row, places)
    below = [survey.cells(other, places) for other in survey.rows if other.start > row.start and survey.is_data(other)]
    if len(set(cells)) < len(cells) or not below:
        return False
    whole = all(map(_WHOLE.fullmatch, cells))
    if whole if survey.words(row) else _heads_labels(survey, row):
        return True
    if _in_order(cells) and len(cells) >= (3 if survey.words(row) else 7) and not any(map(_in_order, below[:5])):
        return True
    if not whole:
        return False
    # The chance that a row of data would be all whole numbers, and as far from the others.
    chance = 1.0
    for cell, column in zip(cells, zip(*below, strict=True), strict=True):
        alike = [int(other) for other in column if _WHOLE.fullmatch(other)]
        far = len(alike) >= 10 and abs(int(cell) - median(alike)) > 1.5 * (max(alike) - min(alike)) + 2
        chance *= (0.5 + (0 if far else len(alike))) / (0.5 + len(column))
    offsets = {int(cell) - survey.columns[place] for cell, place in zip(cells, places, strict=True)}
    if len(offsets) == 1 and len(cells) > 1:
        return len(cells) >= 5 or chance < 0.05 or (len(cells) >= 3 and min(offsets) > 1000)
    return chance < 1e-3 and len(cells) >= 2


def _in_order(cells: list[str]) -> bool:
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    return bool((steps > 0).all() or (steps < 0).all())


def find_list(document: Document, header_row: int | None, known: Collection[str]) -> tuple[Layout, bool]:
    """The layout of a table of labels, and whether its header is certain.

    Unless a row holds one of the `known` names, the first full row is offered as a header that may be data.
    """
    survey = _Survey(document, header_row)
    head = survey.head
    seen = Counter(fold(cell) for row in survey.rows for cell in row.cells[:_EXAMINED_COLUMNS])

    def is_unique(row: Row) -> bool:
        return all(seen[fold(cell)] <= 1 for cell in row.cells if cell.strip())

    def is_note(row: Row) -> bool:
        label = _label(row)
        if survey.is_full(row) and not _REMARK.match(label) and ": " not in label:
            return label in TOTALS and seen[label] <= 1
        return seen[label] <= 1 or label.startswith(("#", "```"))

    if header_row is not None:
        header, certain = header_row - 1 if header_row else None, True
    else:
        full = [index for index, row in enumerate(head) if survey.is_full(row)]
        named = [at for at in full[:20] if is_unique(head[at]) and any(key(cell) in known for cell in head[at].cells)]
        named = [at for at in named if _extent(head[at]) <= survey.width + 1 and ":" not in _label(head[at])]
        blank = next((at for at in range(min(6, len(head))) if not _extent(head[at])), 0)
        titled = blank if survey.width == 1 and all(map(is_unique, head[: blank + 2])) else 0
        plain = [at for at in full if at >= titled and not is_note(head[at])] or full or [0]
        header = named[0] if named else plain[0]
        first_cells = [row.cells[0].strip() for row in survey.rows if row.start >= head[header].start]
        blank_corner = first_cells[:1] == [""] and all(first_cells[1:])
        certain = bool(named) or blank_corner or survey.words(head[header]) > survey.numbers(head[header])

    def is_units(row: Row) -> bool:
        marks = all(cell.strip()[:1] in "([" or _kind(cell) == GAP for cell in row.cells) and survey.width > 1
        outside = survey.kinds(row).count(WORD) - survey.words(row)
        return marks or not _extent(row) or (bool(survey.words(row)) and not survey.numbers(row) and not outside)

    first = 0 if header is None else header + 1
    while certain and first < len(head) and (is_units(head[first]) or (header is None and is_note(head[first]))):
        first += 1
    return survey.layout(header if certain else None, first if certain else header or 0, is_note), certain

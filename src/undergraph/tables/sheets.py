"""The cells of a spreadsheet, with the types that it stores."""

import io
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.errors import InputError, spell
from undergraph.tables.cells import label_text, tidy
from undergraph.tables.text import Reading, check_size
from undergraph.wording import list_names

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Sheet:
    """It has the methods of `DelimitedText`."""

    def __init__(self, content: bytes, reading: Reading) -> None:
        from python_calamine import CalamineWorkbook, CellError

        if zipfile.is_zipfile(io.BytesIO(content)):
            check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).filelist))
        sheet, self.notices = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), reading.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)

        def plain(cell: Any) -> Any:
            return cell.value if isinstance(cell, CellError) else tidy(cell) or None if isinstance(cell, str) else cell

        self.cells = [[cell if type(cell) is float else plain(cell) for cell in row] for row in rows]
        self.decimal = reading.decimal

    def rows(self) -> Iterator[list[str]]:
        return ([label_text(cell) for cell in row] for row in self.cells)

    def lengths(self, first: int) -> Ints:
        return np.full(len(self.cells) - first, len(self.cells[0]))

    def settle_decimal(self, numbers: Iterable[str]) -> None:
        """Stored numbers have no mark. That of numbers typed as text is found when their column is converted."""

    def frame(self, first: int, width: int, verbatim: Collection[int] | None) -> pd.DataFrame:
        frame = pd.DataFrame(self.cells[first:], dtype=object)
        return frame.map(label_text, na_action="ignore").astype(object) if verbatim is None else frame.infer_objects()


def _choose_sheet(workbook: Any, wanted: str | None) -> tuple[Any, tuple[str, ...]]:
    """The sheet that was asked for, or the one that dwarfs the others."""
    names = workbook.sheet_names
    if wanted is not None and wanted not in names:
        raise InputError(f"{spell(sheet=wanted)} names no sheet. The sheets are {list_names(names)}.")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names if wanted in (None, name)]
    largest, *others = sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)
    second = others[0].height * others[0].width if others else 0
    if 5 * second > largest.height * largest.width:
        choice = spell(sheet=largest.name)
        raise InputError(f"The workbook has several sheets: {list_names(names)}. Choose one, as with {choice}.")
    return largest, (f"The sheet {largest.name!r} was read, as the others hold little.",) if second else ()

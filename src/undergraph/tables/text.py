"""A text file or a spreadsheet, as delimited text."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from undergraph.errors import InputError
from undergraph.tables.cells import find_decimal_mark

MOST_BYTES = 4_000_000_000
"""Of text, after decompression. Reading takes about twice as much memory."""
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_COMMENTS = (b"# ", b"##", b"!")
_HEAD_ROWS, _TAIL_ROWS, _FEWEST_ROWS, _PREVIEW_BYTES = 200, 30, 12, 1 << 20


@dataclass(frozen=True)
class Reading:
    """What a user may say about a file, where it cannot be told from the file itself."""

    header_row: int | None = None
    """The row that holds the names, counted from 1; 0 if there is none."""
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be a point or a comma; it is {self.decimal!r}.")
        if self.delimiter is not None and (
            len(self.delimiter.encode(errors="ignore")) != 1 or self.delimiter in '"\r\n'
        ):
            raise InputError(f"The delimiter must be one ASCII character, such as ';'; it is {self.delimiter!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"Rows are counted from 1, so header_row={self.header_row} names none.")


class Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    """`start` and `end` are places in the text."""


@dataclass(frozen=True)
class Document:
    text: bytes
    """UTF-8, so that a large file is held only once. Every line ends in a line feed."""
    delimiter: str
    decimal: str | None = None
    notices: tuple[str, ...] = ()

    def rows(self, start: int = 0, stop: int | None = None) -> Iterator[Row]:
        end, limit = start, len(self.text) if stop is None else stop

        def lines() -> Iterator[str]:
            nonlocal end
            while end < limit:
                begin, end = end, self.text.index(b"\n", end) + 1
                yield self.text[begin:end].decode(errors="replace")

        try:
            for cells in csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True):
                yield Row(cells, start, end)
                start = end
        except csv.Error:
            raise self.unclosed_quote(start) from None

    def unclosed_quote(self, start: int) -> InputError:
        line = self.text.count(b"\n", 0, start) + 1
        return InputError(f"A quotation mark on line {line} is never closed. Close it, or remove it.")

    def head(self, at_least: int = 0) -> list[Row]:
        """The first rows: enough to see some of the table below its comments, or below row `at_least`."""
        found = []
        for row in self.rows():
            found.append(row)
            if self.text.startswith(_COMMENTS, row.start):
                at_least = max(at_least, len(found))
            enough = len(found) >= _HEAD_ROWS or row.end > _PREVIEW_BYTES
            if enough and len(found) >= at_least + _FEWEST_ROWS:
                break
        return found

    @cached_property
    def tail(self) -> list[Row]:
        """The last lines that hold anything, as far back as each line is a whole row."""
        found: list[Row] = []
        end, filler = len(self.text), self.delimiter.encode() + b' \t\n"'
        while end and len(found) < _TAIL_ROWS and (len(found) < 3 or found[0].end - end < _PREVIEW_BYTES):
            start = self.text.rfind(b"\n", 0, end - 1) + 1
            if self.text.count(b'"', start, end) % 2:
                return [Row([], end, end), *found[::-1]]
            if found or self.text[start:end].strip(filler):
                found.append(next(self.rows(start, end)))
            end = start
        return found[::-1]


def open_document(path: str | os.PathLike[str], reading: Reading, delimiters: str = ",;\t| ") -> Document:
    """`path` may be "-", for standard input."""
    content = _read_bytes(path)
    if Path(path).suffix.lower() in SPREADSHEETS or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheet_as_text(content, reading)
    if reading.sheet is not None:
        raise InputError(f"sheet={reading.sheet!r} applies to spreadsheets, and this is a text file.")
    text = _as_utf8(content, reading.encoding)
    del content
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = text.replace(b"\0", b"").removeprefix(codecs.BOM_UTF8)
    if not re.search(rb"[^\s,;]", text):
        raise InputError("The file is empty.")
    if re.match(rb'\s*(\[\s*[\[{]|\{\s*"|<[!?a-z]+[ >])', text):
        raise InputError("The file holds JSON, XML or HTML, which cannot be read. Save its table as CSV.")
    text = text if text.endswith(b"\n") else text + b"\n"
    return Document(text, reading.delimiter or _find_delimiter(text, delimiters), reading.decimal)


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    too_large = InputError(f"A text file may hold {MOST_BYTES / 1e9:g} GB. Save larger data as .npy or Zarr.")
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            size = os.path.getsize(path) if os.path.isfile(path) else 0
            if size > MOST_BYTES:
                raise too_large
            for signature, decompressor in _DECOMPRESSORS.items():
                if stream.peek(8).startswith(signature):
                    stream = stack.enter_context(decompressor(stream))
            if Path(path).suffix.lower() == ".zip":
                stream = stack.enter_context(_only_member(zipfile.ZipFile(stream)))
            parts: list[bytes] = []
            total = 0
            while part := stream.read(size + 1 if size and not parts else 1 << 24):
                parts.append(part)
                if (total := total + len(part)) > MOST_BYTES:
                    raise too_large
            return b"".join(parts)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise InputError(f"The archive holds {len(members)} files. Unpack it, and name the one to read.")
    return archive.open(members[0])


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding is None and content.isascii():
        return content
    import chardet

    encoding = encoding or chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("The file is not text. Save it as CSV, or give it the extension of its format.")
    try:
        return content.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the file as {encoding}: {error}. Name its encoding with encoding=NAME."
        ) from None


def _find_delimiter(text: bytes, candidates: str) -> str:
    # Lines from all through the file's opening, which may be a long preamble, and the start of each.
    lines = [line for line in text[:_PREVIEW_BYTES].split(b"\n", 3000)[:3000] if line.strip()]
    lines = [line for line in lines if not line.startswith(_COMMENTS)] or lines
    sample = b"\n".join(line[:300] for line in lines[:: len(lines) // 30 + 1]).decode(errors="ignore")
    if set(candidates).intersection(sample) <= {","}:  # With nothing to choose from, spare a slow import.
        return ","
    from clevercsv.detect import Detector

    dialect = Detector().detect(sample, delimiters=list(candidates))
    if dialect is None:
        raise InputError("Cannot tell which character separates the cells. Name it with delimiter=CHARACTER.")
    return dialect.delimiter if dialect.delimiter and dialect.delimiter in candidates else ","


def _sheet_as_text(content: bytes, reading: Reading) -> Document:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else ExitStack() as archive:
            if sum(member.file_size for member in getattr(archive, "filelist", ())) > MOST_BYTES:
                raise InputError(f"A spreadsheet may unpack to {MOST_BYTES / 1e9:g} GB. Save larger data as .npy.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name, notices = _choose_sheet(workbook, reading.sheet)
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the file as a spreadsheet: {error}. Save it again as .xlsx or CSV.") from None
    # Stored numbers are written with the mark of any numbers that were typed as text, so that one rule reads both.
    typed = (cell for row in rows[:_HEAD_ROWS] for cell in row[:100] if isinstance(cell, str))
    mark = reading.decimal or find_decimal_mark(typed).settled() or "."
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return Document(text.getvalue().replace("\r", " ").encode(errors="replace"), ",", mark, notices)


def _choose_sheet(workbook: Any, wanted: str | None) -> tuple[str, tuple[str, ...]]:
    """The sheet that was asked for, or the one that dwarfs the others."""
    names = workbook.sheet_names
    listed = ", ".join(map(repr, names))
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"sheet={wanted!r} names no sheet. The sheets are {listed}.")
        return wanted, ()
    if len(names) == 1:
        return names[0], ()
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    (second, _), (largest, name) = sorted((sheet.height * sheet.width, sheet.name) for sheet in sheets)[-2:]
    if 5 * second > largest:
        raise InputError(f"The workbook has several sheets: {listed}. Choose one, as with sheet={name!r}.")
    return name, (f"The sheet {name!r} was read, as the others hold little.",) if second else ()

"""A file's bytes, and the cells of delimited text."""

import codecs
import csv
import io
import os
import re
import sys
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from xopen import xopen

from undergraph.arrays import Ints
from undergraph.errors import InputError, spell
from undergraph.parallel import available_cores, map_tasks
from undergraph.problem import Options
from undergraph.tables.cells import MISSING, find_decimal_mark, tidy

MOST_BYTES = 4_000_000_000
"""Of text or a spreadsheet, once unpacked."""
DELIMITERS = ",;\t| "
_BLOCK_BYTES, _SAMPLE_BYTES, _PART_BYTES = 1 << 20, 1 << 14, 1 << 22
_MISSING_SPELLINGS = sorted({case(word) for word in MISSING for case in (str, str.upper, str.title)} | {"NaN"})
csv.field_size_limit(2**31 - 1)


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
        if self.delimiter is not None and not re.fullmatch(r"[\x01-\t -!#-~]", self.delimiter):
            raise InputError(f"The delimiter must be one ASCII character, such as ';'; it is {self.delimiter!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"Rows are counted from 1, so {spell(header_row=self.header_row)} names none.")

    def refuse_all_but(self, *usable: str, kind: str) -> None:
        for option, value in vars(self).items():
            if value is not None and option not in usable:
                raise InputError(f"{spell(**{option: value})} does not apply to {kind}.")


def read_blocks(path: str | os.PathLike[str]) -> list[bytes]:
    """The content of a file, or of standard input for "-", unpacked."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if Path(path).suffix.lower() == ".zip":
            archive = zipfile.ZipFile(stream)
            members = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
            if len(members) != 1:
                raise InputError(f"The archive holds {len(members)} files. Unpack it, and name the one to read.")
            stream = archive.open(members[0])
        unpacked = stack.enter_context(xopen(stream, "rb", threads=0))
        check_size(os.path.getsize(path) if os.path.isfile(path) else 0)
        blocks = []
        while block := unpacked.read(_BLOCK_BYTES):
            blocks.append(block)
            check_size(len(blocks) * _BLOCK_BYTES)
        return blocks


def check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise InputError(f"A file may hold {MOST_BYTES / 1e9:g} GB once unpacked. Save larger data as .npy or Zarr.")


def as_utf8(blocks: list[bytes], encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text, with line feeds and no byte-order mark, and a notice if its encoding is a guess."""
    from ftfy import guess_bytes

    try:
        used = encoding or guess_bytes(b"".join(block for block in blocks if not block.isascii()))[1]
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(used)(), translate=True)
        for at, block in enumerate(blocks):  # In place, so that a large file is held only twice.
            blocks[at] = decoder.decode(block, final=at == len(blocks) - 1).encode(errors="replace")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot decode the file: {error}. Name its encoding with {spell(encoding=...)}.") from None
    if re.search(rb"[\x02-\x08\x0e-\x19]|\0{8}[^\0]", blocks[0][:_SAMPLE_BYTES]):
        raise InputError("The file is not text. Save it as CSV, or give it the extension of its format.")
    blocks[0] = blocks[0].removeprefix(codecs.BOM_UTF8)
    guess = f"The encoding was taken to be {used.removeprefix('sloppy-')}; {spell(encoding=...)} names another."
    return b"".join(blocks).replace(b"\0", b""), () if encoding or used.startswith("utf") else (guess,)


class DelimitedText:
    def __init__(self, text: bytes, reading: Reading, delimiters: str = DELIMITERS) -> None:
        self.text, self.decimal = text, reading.decimal
        self.delimiter = reading.delimiter or _find_delimiter(text, delimiters)

    def rows(self, stream: io.BytesIO | None = None) -> Iterator[list[str]]:
        lines = map(bytes.decode, stream or io.BytesIO(self.text))
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)

    def lengths(self, first: int) -> Ints:
        """The number of cells in each row from `first` on. pandas fills a short row in silence."""
        return np.fromiter(map(len, islice(self.rows(), first, None)), np.int64)

    def settle_decimal(self, numbers: Iterable[str]) -> None:
        """A lone 1.234 is doubtful between semicolons, and a lone 1,234 between anything but commas."""
        if self.decimal is None:
            found = find_decimal_mark(numbers)
            doubtful = self.delimiter == ";" or (self.delimiter != "," and "," in (found.ambiguous or ""))
            self.decimal = found.mark or "." if found.ambiguous and not doubtful else found.settled()

    def frame(self, first: int, width: int, verbatim: Collection[int] | None) -> pd.DataFrame:
        """The rows from `first` on. The `verbatim` columns, or all for None, hold labels: only a blank is missing."""
        stream = io.BytesIO(self.text)
        for _ in islice(self.rows(stream), first):
            pass
        labels = range(width) if verbatim is None else verbatim
        ruler = (self.delimiter.join(["NA"] * width) + "\n").encode()  # pandas takes the width from the first row.

        def parse(start: int, stop: int) -> pd.DataFrame:
            codes: dict[str, int] = {}  # As numbers, labels are safe from `na_values`.
            part = pd.read_csv(
                io.BytesIO(ruler + memoryview(self.text)[start:stop]),
                sep=self.delimiter,
                header=None,
                converters=dict.fromkeys(labels, lambda cell: codes.setdefault(cell, len(codes))),
                na_values=_MISSING_SPELLINGS,
                keep_default_na=False,
                decimal=self.decimal or ".",
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
            texts = np.array([tidy(cell) or None for cell in codes], object)
            for at in labels:
                part[at] = pd.Series(texts[part[at]], dtype=object)
            return part[1:]

        # Without quotes any line is a row, so threads can share a tall file. A part costs time for every column.
        cuts = [stream.tell()]
        size = _PART_BYTES * (1 + width // 50) if self.text.find(b'"', cuts[0]) < 0 else len(self.text)
        while cuts[-1] < len(self.text):
            cuts.append(self.text.find(b"\n", cuts[-1] + size) + 1 or len(self.text))
        try:
            parts = list(map_tasks(parse, list(pairwise(cuts)), Options(n_jobs=available_cores())))
            return pd.concat(parts, ignore_index=True)
        except pd.errors.ParserError:
            lengths = self.lengths(first)
            if lengths.max() > width:
                return self.frame(first, lengths.max(), verbatim)
            raise InputError(f"A quotation mark in row {first + len(lengths)} is never closed. Remove it.") from None


def _find_delimiter(text: bytes, candidates: str) -> str:
    from clevercsv.detect import Detector

    start = comments.end() if (comments := re.match(rb"(?:#.*\n(?=#))+", text)) else 0
    sample = text[start : start + _SAMPLE_BYTES].rsplit(b"\n", 1)[0]
    dialect = Detector().detect(sample.decode(errors="ignore"), list(candidates))
    if dialect is None:
        raise InputError(f"Cannot tell which character separates the cells. Name it with {spell(delimiter=...)}.")
    return dialect.delimiter or ","  # A single column has none.

"""The cache file: answers already paid for, appended as they arrive.

All numbers are little-endian. The header is 16 bytes of magic, the format version (uint32), the
numbers in an answer (uint32: 1, or 2 for a sign and a logarithm) and the count of nodes (uint64).
Each frame after it holds a count (uint32), the CRC-32 of that count and the CRC-32 of the rest,
then that many keys (int64, ``row << 32 | column``) and answers (float64).
"""

import os
import struct
import zlib
from pathlib import Path

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.errors import InputError, spell

FORMAT_VERSION = 1
_MAGIC = b"undergraph cache"
_HEADER = struct.Struct("<16sIIQ")
_FRAME = struct.Struct("<III")


class Journal:
    """The answers that a file held when it was opened, and the means to add more."""

    def __init__(self, path: str | os.PathLike[str], n_nodes: int, answer_width: int) -> None:
        self.path = Path(path)
        self._width = answer_width
        try:
            self._file = self.path.open("a+b")
        except OSError as error:
            raise InputError(f"The cache {self.path} cannot be opened: {error.strerror}. Give another path.") from error
        try:
            self._check_header(n_nodes)
            self.keys, self.answers = self._read_frames()
        except BaseException:
            self._file.close()
            raise

    def close(self) -> None:
        self._file.close()

    def roll_back(self) -> None:
        """Remove what was added since the file was opened."""
        self._file.truncate(self._size_when_opened)

    def refusal(self, fault: str) -> InputError:
        return InputError(f"The cache {self.path} {fault}. Give this oracle a path of its own, or remove that file.")

    def look_up(self, keys: Ints) -> tuple[Mask, Floats]:
        """Which keys are on file, and the answers to those."""
        if not len(self.keys):
            return np.zeros(len(keys), bool), self.answers
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = self.keys[places] == keys
        return found, self.answers[places[found]]

    def append(self, keys: Ints, answers: Floats) -> None:
        body = keys.astype("<i8").tobytes() + answers.astype("<f8").tobytes()
        self._write(_FRAME.pack(len(keys), _count_checksum(len(keys)), zlib.crc32(body)) + body)

    def _write(self, data: bytes) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"The cache {self.path} cannot be written: {error.strerror}. Its earlier answers are safe; "
                "make room and run again."
            ) from error

    def _check_header(self, n_nodes: int) -> None:
        expected = _HEADER.pack(_MAGIC, FORMAT_VERSION, self._width, n_nodes)
        self._file.seek(0)
        found = self._file.read(_HEADER.size)
        if expected.startswith(found):
            self._write(expected[len(found) :])
            return
        if len(found) < _HEADER.size or not found.startswith(_MAGIC):
            raise InputError(f"{self.path} exists and is not a cache of answers. Give {spell(cache=...)} another path.")
        _, version, width, size = _HEADER.unpack(found)
        if version != FORMAT_VERSION:
            raise self.refusal(f"has format version {version}, and this release reads version {FORMAT_VERSION}")
        if size != n_nodes:
            raise self.refusal(f"belongs to an oracle of {size:,} nodes, and this one has {n_nodes:,}")
        raise self.refusal(f"belongs to an oracle that {'answers' if width == 2 else 'does not answer'} in logarithms")

    def _read_frames(self) -> tuple[Ints, Floats]:
        """A last frame that an interrupt cut short is removed. Damage anywhere else is refused."""
        keys, answers = bytearray(), bytearray()
        end = self._file.seek(_HEADER.size)
        while len(head := self._file.read(_FRAME.size)) == _FRAME.size:
            count, count_checksum, checksum = _FRAME.unpack(head)
            intact = count_checksum == _count_checksum(count)
            size = 8 * count * (1 + self._width) if intact else 0
            body = self._file.read(size)
            if len(body) < size:
                break
            if not intact or zlib.crc32(body) != checksum:
                raise InputError(
                    f"The cache {self.path} is damaged after byte {end}. Cut it to that length to keep the "
                    "answers before the damage, or remove it."
                )
            keys += body[: 8 * count]
            answers += body[8 * count :]
            end += _FRAME.size + size
        self._size_when_opened = self._file.truncate(end)
        order = np.argsort(np.frombuffer(keys, "<i8"))
        return np.frombuffer(keys, "<i8")[order], np.frombuffer(answers, "<f8").reshape(-1, self._width)[order]


def _count_checksum(count: int) -> int:
    return zlib.crc32(struct.pack("<I", count))

"""Follows a file that a child is writing."""

import os
from collections.abc import Iterator
from pathlib import Path

MAX_LINE = 256 << 20


class Tail:
    def __init__(self, path: Path, offset: int = 0) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        self._offset = offset
        self._partial = bytearray()
        self._too_long = False

    def lines(self, *, last: bool = False) -> Iterator[bytes]:
        """The whole lines written so far and not yet given. With `last`, also a final one without a line end.

        It stops at the size that the file had at first, so a child that never pauses cannot starve its supervisor.
        """
        size = os.fstat(self.descriptor).st_size
        while self._offset < size and (chunk := os.pread(self.descriptor, 1 << 16, self._offset)):
            self._offset += len(chunk)
            *whole, rest = chunk.split(b"\n")
            for end in whole:
                line, skip = bytes(self._partial) + end, self._too_long
                self._partial, self._too_long = bytearray(), False
                if line.strip() and not skip:
                    yield line
            self._partial += rest
            if len(self._partial) > MAX_LINE:
                self._partial, self._too_long = bytearray(), True
        if last and self._partial and not self._too_long:
            yield bytes(self._partial)

    def close(self) -> None:
        os.close(self.descriptor)


def unpacked_size(journal: Path) -> int:
    """Where a resumed session's new lines will begin. A CLI unpacks a compressed journal before it adds to it."""
    if journal.suffix != ".zst":
        return journal.stat().st_size
    import zstandard

    with zstandard.open(journal) as file:
        return sum(map(len, iter(lambda: file.read(1 << 20), b"")))

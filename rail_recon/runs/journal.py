"""Append-only files: a crash can tear the last record, and nothing before it."""

import os
from collections.abc import Iterator
from pathlib import Path


class Journal:
    """Unbuffered, so a killed process loses nothing; `sync` bounds what a power cut can take."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._size = self._synced_size = path.stat().st_size

    def append(self, record: bytes) -> None:
        """Write all of the record or, on a full disk, none of it."""
        rest = memoryview(record)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.truncate(self._size)
            raise
        self._size += len(record)

    def sync(self) -> None:
        if self._size != self._synced_size:
            os.fsync(self._file.fileno())
            self._synced_size = self._size

    def close(self) -> None:
        self._file.close()


def whole_lines(path: Path) -> Iterator[str]:
    """The lines up to the first torn one. After a power cut, some file systems leave zeros where data was due."""
    if not path.exists():
        return
    with path.open(encoding="ascii", errors="replace", newline="\n") as file:
        for line in file:
            if not line.endswith("\n") or "\0" in line:
                return
            yield line

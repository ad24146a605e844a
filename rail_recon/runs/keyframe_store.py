"""`keyframes/`: plain tar archives that only grow, each named after its first frame.

One archive for some hundred metres keeps the files few, and one sync covers all that was added.
"""

import logging
import tarfile
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.records import Keyframe
from rail_recon.runs import keyframe_codec
from rail_recon.runs.journal import Journal
from rail_recon.runs.staging import sync_folder, write_whole

KEYFRAMES_PER_ARCHIVE = 128
END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)

Members = dict[str, tuple[int, int]]
"""The offset and size of each of a keyframe's files, by suffix."""

log = logging.getLogger(__name__)


class KeyframeWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._archive: Journal | None = None
        self._count = 0

    def append(self, keyframe: Keyframe) -> Keyframe:
        """Store a keyframe, and give it back rounded as it was stored."""
        files, stored = keyframe_codec.encode(keyframe)
        name = f"{keyframe.placement.index:08d}"
        if self._archive is None:
            self._archive = Journal(self._folder / f"{name}.tar")
            sync_folder(self._folder)
        self._archive.append(b"".join(_member(f"{name}.{suffix}", content) for suffix, content in files.items()))
        self._count += 1
        if self._count % KEYFRAMES_PER_ARCHIVE == 0:
            self.seal()
        return stored

    def sync(self) -> None:
        if self._archive:
            self._archive.sync()

    def seal(self) -> None:
        """End the current archive; the next keyframe starts another."""
        if self._archive:
            self._archive.append(END_OF_ARCHIVE)
            self._archive.sync()
        self.close()

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        self._archive = None


class KeyframeReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._contents: dict[Path, dict[int, Members]] = {}

    @cached_property
    def archives(self) -> list[Path]:
        return sorted((path for path in self._folder.glob("*.tar") if path.stem.isdigit()), key=_first_frame)

    def indices(self) -> list[int]:
        return [index for archive in self.archives for index in self._listed(archive)]

    def nearest_index(self, frame: int) -> int | None:
        """A keyframe close to that frame, found by opening a single archive."""
        listed = self._listed(self._archive_of(frame)) if self.archives else {}
        return min(listed, key=lambda index: abs(index - frame), default=None)

    def read(self, index: int) -> Keyframe:
        members = self._listed(self._archive_of(index)).get(index) if self.archives else None
        files = _read_files(self._archive_of(index), members) if members else {}
        if not (record := keyframe_codec.verified_record(files)):
            raise RailReconError(f"{self._folder} holds no sound keyframe for frame {index}.")
        return keyframe_codec.decode(files, record)

    def __iter__(self) -> Iterator[Keyframe]:
        for archive in self.archives:
            for index, members in _list_archive(archive).items():
                files = _read_files(archive, members)
                if record := keyframe_codec.verified_record(files):
                    yield keyframe_codec.decode(files, record)
                elif archive != self.archives[-1]:
                    log.warning("The keyframe of frame %d in %s is damaged and is left out.", index, archive)

    def cut_after(self, frame: int) -> None:
        """Drop a torn tail and the keyframes beyond that frame. Archives are replaced, as other runs may share them."""
        for archive in reversed(self.archives):
            if kept := [members for index, members in self._listed(archive).items() if index <= frame]:
                end = sum(kept[-1][keyframe_codec.RECORD])
                content = archive.read_bytes()
                if (whole := _padded(content[:end]) + END_OF_ARCHIVE) != content:
                    write_whole(archive, whole)
                return
            archive.unlink()

    def _archive_of(self, frame: int) -> Path:
        return self.archives[max(bisect_right(self.archives, frame, key=_first_frame) - 1, 0)]

    def _listed(self, archive: Path) -> dict[int, Members]:
        if archive not in self._contents:
            listed = _list_archive(archive)
            if archive == self.archives[-1]:  # The only one that a crash can have torn.
                listed = {i: m for i, m in listed.items() if keyframe_codec.verified_record(_read_files(archive, m))}
            self._contents[archive] = listed
        return self._contents[archive]


def _first_frame(archive: Path) -> int:
    return int(archive.stem)


def _member(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size, header.mtime = len(content), int(time.time())
    return header.tobuf(tarfile.USTAR_FORMAT) + _padded(content)


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % tarfile.BLOCKSIZE)


def _list_archive(archive: Path) -> dict[int, Members]:
    listed: dict[int, Members] = {}
    with suppress(tarfile.ReadError), tarfile.open(archive, "r:") as tar:  # A torn tail ends the list.
        for member in tar:
            index, _, suffix = member.name.partition(".")
            listed.setdefault(int(index), {})[suffix] = member.offset_data, member.size
    return listed


def _read_files(archive: Path, members: Members) -> dict[str, bytes]:
    files = {}
    with archive.open("rb") as file:
        for suffix, (offset, size) in members.items():
            file.seek(offset)
            files[suffix] = file.read(size)
    return files

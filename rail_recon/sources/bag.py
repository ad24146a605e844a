"""ROS 1 and ROS 2 bags in any form: one file or many, compressed or not, with or without metadata.yaml."""

import logging
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rosbags import rosbag1
from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader
from rosbags.typesys import Stores, get_typestore

from rail_recon.errors import RailReconError
from rail_recon.files import check_file
from rail_recon.sources.limits import MAX_PICTURE_BYTES
from rail_recon.sources.mcap import mcap_reader
from rail_recon.sources.recording import BAG_SUFFIXES, files_in

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def open_bag(*paths: Path) -> "closing[Bag]":
    """`with open_bag(path) as bag`. Several paths are the parts of one recording."""
    return closing(Bag(*paths))


class Bag:
    """Reads as rosbags' AnyReader does, for ROS's standard messages.

    It goes by the data files alone, as metadata.yaml is written last and a power cut leaves none. One file is open at a
    time, so that a compressed bag is never unpacked as a whole.
    """

    def __init__(self, *paths: Path) -> None:
        files = [file for path in paths for file in (_data_files(path) if path.is_dir() else [path])]
        self._part: _Part | None = None
        self._files: list[tuple[int, Path, set[str]]] = []
        merged: dict[tuple[str, str], Connection] = {}
        faults = []
        for file in reversed(files):  # Which leaves the first one open.
            try:
                reader = self._opened(file).reader
            except RailReconError as fault:
                faults.append(fault)
                continue
            start_ns = reader.start_time if isinstance(reader, rosbag1.Reader) else reader.metadata.start_time
            self._files.append((start_ns, file, {each.topic for each in reader.connections}))
            for each in reader.connections:
                key = each.topic, each.msgtype
                count = each.msgcount + (merged[key].msgcount if key in merged else 0)
                merged[key] = each._replace(msgcount=count, owner=None)
        if not self._files:
            raise faults[-1]
        for damage in faults:
            log.warning("%s. The bag's other files are used.", damage)
        self._files.sort()
        self.connections = sorted(merged.values(), key=lambda each: each.topic)
        generations = {file.suffix.lower() == ".bag" for _, file, _ in self._files}
        if len(generations) > 1:
            raise RailReconError(f"{paths[0]} mixes ROS 1 and ROS 2 bags: they cannot be one recording")
        self.is2 = not generations.pop()
        self.typestore = get_typestore(Stores.ROS2_JAZZY if self.is2 else Stores.ROS1_NOETIC)

    def messages(self, connections: Collection[Connection] = ()) -> Iterator[tuple[Connection, int, bytes]]:
        """Each message's connection, time of recording and bytes. A damaged file gives what comes before the damage."""
        wanted = {(each.topic, each.msgtype): each for each in connections or self.connections}
        for _, file, topics in self._files:
            if not any(topic in topics for topic, _ in wanted):
                continue
            part = self._opened(file)
            its_own = [each for each in part.reader.connections if (each.topic, each.msgtype) in wanted]
            try:
                for each, recorded_ns, data in part.reader.messages(its_own):
                    if self.is2 and data[:4] == _ZSTD_MAGIC:
                        data = zstd.ZstdDecompressor().decompress(data, MAX_PICTURE_BYTES)
                    yield wanted[each.topic, each.msgtype], recorded_ns, data
            except Exception as error:  # Damage surfaces from SQLite, each decompressor and the parsers alike.
                log.warning("%s is damaged, and the rest of it is left out: %s", file, error)

    def deserialize(self, data: bytes, msgtype: str) -> Any:
        try:
            return (self.typestore.deserialize_cdr if self.is2 else self.typestore.deserialize_ros1)(data, msgtype)
        except Exception:
            raise RailReconError(f"a {msgtype} message of the bag is damaged") from None

    def close(self) -> None:
        self._part = None

    def _opened(self, file: Path) -> "_Part":
        if self._part is None or self._part.file != file:
            self._part = None
            self._part = _Part(file)
        return self._part


class _Part:
    """One data file, open for as long as something refers to it."""

    def __init__(self, file: Path) -> None:
        check_file(file)
        self.file = file
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        try:
            self.reader = _reader(file, stack)
            self.reader.open()
        except OSError:
            raise
        except Exception as error:
            remedy = " (rosbag reindex mends a recording that was cut off)" if "index" in str(error) else ""
            raise RailReconError(f"{file} cannot be read as a bag: {str(error).rstrip('.')}{remedy}") from None
        stack.callback(self.reader.close)


def _reader(file: Path, stack: ExitStack) -> Any:
    name = file.name.lower()
    if name.endswith(".bag"):
        return rosbag1.Reader(file)
    if name.endswith(".mcap"):
        return mcap_reader(file, file)
    # SQLite is handed the path as a URI, in which a name with # or % would mean another file.
    plain = Path(tempfile.mkdtemp(prefix="rail-recon-")) / "part"
    stack.callback(shutil.rmtree, plain.parent, ignore_errors=True)
    if name.endswith(".zstd"):
        with zstd.open(file) as packed, plain.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked, 2**20)
    else:
        plain.symlink_to(file.absolute())
    return mcap_reader(plain, file) if name.endswith(".mcap.zstd") else Sqlite3Reader(plain)


def _data_files(folder: Path) -> list[Path]:
    files = files_in(folder, BAG_SUFFIXES)
    if not files:
        raise RailReconError(f"{folder} holds no .bag, .db3 or .mcap file")
    # Playing a compressed bag leaves each file's unpacked twin beside it.
    return [file for file in files if file.with_suffix("") not in files]

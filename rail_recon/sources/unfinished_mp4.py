"""The pictures of an MP4 or MOV whose camera lost its power before it could write the index, which comes last."""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

# A slice of a picture starts with its length in four bytes, here under 16 MiB, and a header. Sound lies between them.
_UNIT = {
    "h264": re.compile(rb"\x00...[\x01\x21\x41\x61\x25\x45\x65]", re.DOTALL),
    "hevc": re.compile(rb"\x00...[\x00\x02\x04\x06\x08\x0a\x0c\x0e\x10\x12\x26\x28\x2a][\x01-\x03]", re.DOTALL),
}
_NEVER_IN_A_UNIT = re.compile(rb"\x00\x00[\x00-\x02]")
MAX_BOXES = 64


def is_unfinished(path: Path) -> bool:
    boxes = _boxes(path)
    return b"mdat" in boxes and b"moov" not in boxes


def salvaged_packets(path: Path, codec: str) -> Iterator["av.Packet[Any]"]:
    """One packet for each picture, in the order of decoding."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        picture = b""
        for unit, header_bytes in _units(data, _boxes(path)[b"mdat"], codec):
            if picture and unit[header_bytes] & 0x80:  # That bit marks a picture's first slice.
                yield av.Packet(picture)
                picture = b""
            picture += unit
        if picture:
            yield av.Packet(picture)


def _units(data: mmap.mmap, at: int, codec: str) -> Iterator[tuple[bytes, int]]:
    """Sound that happens to look like a header claims a length that takes in bytes which no unit can hold."""
    while found := _UNIT[codec].search(data, at):
        start, header_bytes = found.start(), len(found[0])
        end = start + 4 + int.from_bytes(found[0][:4], "big")
        fits = start + header_bytes < end <= len(data) and data[end - 1] != 0
        if fits and not _NEVER_IN_A_UNIT.search(data, start + 4, end):
            yield data[start:end], header_bytes
            at = end
        else:
            at = start + 1


def _boxes(path: Path) -> dict[bytes, int]:
    """Where the content of each outermost box starts."""
    starts: dict[bytes, int] = {}
    size = path.stat().st_size
    with path.open("rb") as file:
        at = 0
        for _ in range(MAX_BOXES):
            if at + 16 > size:
                break
            file.seek(at)
            length, name, long_length = struct.unpack(">I4sQ", file.read(16))
            starts[name] = at + (16 if length == 1 else 8)
            length = long_length if length == 1 else length
            if length < 8:
                break
            at += length
    return starts

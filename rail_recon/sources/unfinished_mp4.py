"""The pictures of an MP4 or MOV whose camera lost its power before it could write the index, which comes last."""

import mmap
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av

# A slice of a picture starts with its length in four bytes, here under 16 MiB, and a header. Sound lies between them.
_UNIT = {
    "h264": re.compile(rb"\x00...[\x01\x21\x41\x61\x25\x45\x65]", re.DOTALL),
    "hevc": re.compile(rb"\x00...[\x00\x02\x04\x06\x08\x0a\x0c\x0e\x10\x12\x26\x28\x2a][\x01-\x03]", re.DOTALL),
}
_NEVER_IN_A_UNIT = re.compile(rb"\x00\x00[\x00-\x02]")
_HEADER_BYTES = {"h264": 5, "hevc": 6}
MAX_BOXES = 64
MAX_EXAMPLES = 3000


def is_unfinished(path: Path) -> bool:
    boxes = _boxes(path)
    return b"mdat" in boxes and b"moov" not in boxes


def salvaged_packets(path: Path, codec: str, examples: Iterable["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
    """One packet for each picture, in the order of decoding. `examples` come from a whole file of the same camera."""
    openings, largest = set(), 0
    for example in islice(examples, MAX_EXAMPLES):
        openings |= {_opening(unit, codec) for unit in _units(bytes(example), 0, codec, lambda *_: True)}
        largest = max(largest, example.size)

    def is_likely(unit_start: bytes, length: int) -> bool:
        return length <= 4 * largest and _opening(unit_start, codec) in openings

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        picture = b""
        for unit in _units(data, _boxes(path)[b"mdat"], codec, is_likely):
            if picture and unit[_HEADER_BYTES[codec]] & 0x80:  # That bit marks a picture's first slice.
                yield av.Packet(picture)
                picture = b""
            picture += unit
        if picture:
            yield av.Packet(picture)


def _units(data: mmap.mmap | bytes, at: int, codec: str, is_likely: Callable[[bytes, int], bool]) -> Iterator[bytes]:
    """A minute of sound looks like a header a hundred times, so a unit that follows no other has more to prove."""
    follows = at
    while found := _UNIT[codec].search(data, at):
        start = found.start()
        end = start + 4 + int.from_bytes(found[0][:4], "big")
        fits = found.end() < end <= len(data) and data[end - 1] != 0
        likely = fits and (start == follows or is_likely(data[start : found.end() + 1], end - start))
        if likely and not _NEVER_IN_A_UNIT.search(data, start + 4, end):
            yield data[start:end]
            at = follows = end
        else:
            at = start + 1


def _opening(unit: bytes, codec: str) -> tuple[int, int]:
    """What an encoder varies little. H.265's header, of two bytes, is rare enough in sound as it is."""
    return (unit[4], unit[5] >> 2) if codec == "h264" else (unit[5], unit[6] >> 7)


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

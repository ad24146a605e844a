"""What each kind of input provides."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple, Protocol

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera

DEFAULT_FPS = 20
DEFAULT_PERIOD_NS = 10**9 // DEFAULT_FPS


class Shot(NamedTuple):
    position: int
    """Counts the recording's pictures from 0, those that cannot be read included."""
    stamp_ns: int
    image: Array
    camera: Camera


class Recording(Protocol):
    @property
    def frame_count(self) -> int | None: ...

    def shots(self) -> Generator[Shot, None, None]:
        """The pictures from the start, with rising stamps."""
        ...


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts 2 before 10 and ignores letter case."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.stem.casefold()))]


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In natural order, without hidden files such as the ._ twins that macOS leaves."""
    found = (path for path in folder.iterdir() if path.name.lower().endswith(suffixes) and path.name[0] != ".")
    return sorted(sorted(filter(Path.is_file, found)), key=natural_order)

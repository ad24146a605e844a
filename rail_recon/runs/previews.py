"""A sample of each map tile, in random order, so that the report takes as many points as it has room for."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_recon.runs.staging import write_whole
from rail_recon.survey.results import Cloud

HEADER = struct.Struct("<4d")
"""The centre's x, y and z, and the length of one step."""
POINT = np.dtype([("steps", "<i2", 3), ("colour", "u1", 3)])
FIRST_TILE_POINTS, LATER_TILE_POINTS = 150_000, 30_000
"""A short run has few tiles, and the report has room for more of each."""


@dataclass(frozen=True)
class Preview:
    path: Path
    centre: tuple[float, float, float]
    step: float
    count: int

    @classmethod
    def open(cls, path: Path) -> "Preview":
        with path.open("rb") as file:
            x, y, z, step = HEADER.unpack(file.read(HEADER.size))
        return cls(path, (x, y, z), step, (path.stat().st_size - HEADER.size) // POINT.itemsize)

    def points(self, count: int) -> bytes:
        """An even sample, as packed POINT records."""
        with self.path.open("rb") as file:
            file.seek(HEADER.size)
            return file.read(count * POINT.itemsize)


def write_preview(path: Path, tile: Cloud, number: int) -> None:
    count = min(len(tile.points), max(3 * FIRST_TILE_POINTS // (number + 2), LATER_TILE_POINTS))
    chosen = np.random.default_rng(0).choice(len(tile.points), count, replace=False)
    points = tile.points.take(chosen, axis=0)
    centre = np.ones(count) @ points / count
    points -= centre
    step = max(float(np.abs(points).max()), 1e-6) / np.iinfo(np.int16).max
    sample = np.empty(count, POINT)
    sample["steps"], sample["colour"] = np.rint(points / step), tile.colours.take(chosen, axis=0)
    write_whole(path, HEADER.pack(*centre, step) + sample.tobytes())

"""A sample of each map tile, in random order, so that the report takes as many points as it has room for."""

import io
from pathlib import Path

import numpy as np

from rail_recon.runs.staging import write_whole
from rail_recon.survey.results import Cloud

POINT = np.dtype([("position", "<f4", 3), ("colour", "u1", 3)])
MAX_POINTS = 60_000


def write_preview(path: Path, tile: Cloud) -> None:
    chosen = np.random.default_rng(0).choice(len(tile.points), min(len(tile.points), MAX_POINTS), replace=False)
    sample = np.empty(len(chosen), POINT)
    sample["position"], sample["colour"] = tile.points[chosen], tile.colours[chosen]
    content = io.BytesIO()
    np.save(content, sample)
    write_whole(path, content.getvalue())


def read_preview(path: Path, count: int) -> Cloud:
    """An even sample of at most that many points, good to a centimetre at 100 km from the origin."""
    sample = np.load(path, mmap_mode="r")[:count]
    return Cloud(np.array(sample["position"], np.float64), np.array(sample["colour"]))

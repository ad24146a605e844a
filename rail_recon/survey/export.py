"""A run's map as one PLY file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from rail_recon.errors import RailReconError
from rail_recon.runs.folder import Run
from rail_recon.runs.staging import check_writable, staged_file

VERTEX = np.dtype([("position", "<f8", 3), ("colour", "u1", 3)])
"""Doubles, since a float keeps only half a metre of a northing."""
HEADER = """ply
format binary_little_endian 1.0
comment {units}
element vertex {count:012d}
property double x
property double y
property double z
property uchar red
property uchar green
property uchar blue
end_header
"""


def export_ply(run: Run, out: Path, *, georeferenced: bool = False, on_tile: Callable[[], None] = lambda: None) -> int:
    """Write it tile by tile, and give the number of points."""
    if out.exists():
        raise RailReconError(f"{out} exists already, and is never overwritten: choose another name")
    units = "metres" if run.summary.metric else "arbitrary units"
    if georeferenced:
        if not (fit := run.fit()):
            raise RailReconError(f"{run.path} is not georeferenced: run `rail-recon georeference` on it first")
        units = f"EPSG:{fit['epsg']}"
    check_writable(out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with staged_file(out) as file:
        file.write(HEADER.format(units=units, count=count).encode())
        for tile in run.tiles(georeferenced=georeferenced):
            vertices = np.empty(len(tile.points), VERTEX)
            vertices["position"], vertices["colour"] = tile.points, tile.colours
            file.write(vertices.tobytes())
            count += len(vertices)
            on_tile()
        if not count:
            raise RailReconError(f"{run.path} has no map to export")
        file.seek(0)
        file.write(HEADER.format(units=units, count=count).encode())
    return count

"""A run's map as one PLY file."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rail_recon.errors import RailReconError
from rail_recon.runs import layout
from rail_recon.runs.folder import Run
from rail_recon.runs.laz import read_laz
from rail_recon.runs.staging import staged_file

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
    tiles, units = run.tiles(), "metres" if run.summary.metric else "arbitrary units"
    if georeferenced:
        folder = run.path / layout.GEOREFERENCED
        if not folder.is_dir():
            raise RailReconError(f"{run.path} is not georeferenced: run `rail-recon georeference` on it first")
        tiles = map(read_laz, sorted((folder / layout.MAP).glob("[0-9]*.laz")))
        units = f"EPSG:{json.loads((folder / 'fit.json').read_bytes())['epsg']}"
    out.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with staged_file(out) as file:
        file.write(HEADER.format(units=units, count=count).encode())
        for tile in tiles:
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

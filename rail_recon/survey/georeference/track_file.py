"""`track.csv`: the track's centre on the earth, metre by metre. It ties a run's chainage to a place."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.runs import layout

TRACK = "track.csv"
DECIMALS = (3, 3, 9, 9, 3, 3, 3)


@dataclass(frozen=True)
class Track:
    """(N,) each, in the order of the ride."""

    time_s: Array
    chainage_m: Array
    """The run's own, as in its findings."""
    latitude: Array
    longitude: Array
    height_m: Array
    bearing_deg: Array
    """The way that the vehicle faces, clockwise from true north."""
    sigma_m: Array


def write_track(folder: Path, track: Track) -> None:
    columns, formats = vars(track), [f"%.{decimals}f" for decimals in DECIMALS]
    np.savetxt(
        folder / TRACK, np.column_stack(list(columns.values())), formats, ",", header=",".join(columns), comments=""
    )


def read_track(run_folder: Path) -> Track:
    path = run_folder / layout.GEOREFERENCED / TRACK
    if not path.is_file():
        raise RailReconError(f"{run_folder} is not georeferenced: run `rail-recon georeference` on it with --gnss FILE")
    try:
        return Track(*np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(len(fields(Track))), ndmin=2).T)
    except ValueError:
        raise RailReconError(f"{path} was changed since it was written: georeference the run again") from None

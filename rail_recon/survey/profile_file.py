"""A user's own profile: a table of half-width and height."""

from pathlib import Path

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError


def read_profile(path: Path) -> Array:
    """The corners (N, 2) in metres."""
    if not path.is_file():
        raise RailReconError(f"The profile {path} is neither GA, GB nor GC, nor a file.")
    return np.loadtxt(path, delimiter=",", ndmin=2)

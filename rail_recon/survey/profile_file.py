"""A user's own profile: a table of corners, as half-width and height, in the order in which they are drawn."""

from pathlib import Path

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.tables import Table, plain_name, read_table

MAX_CORNERS = 500
HALF_WIDTHS_M, HEIGHTS_M = (0.5, 4.0), (1.5, 10.0)
"""What a profile's greatest half-width and height may be. Only one of the units can put the height in this range."""
METRES_PER_UNIT = (1.0, 0.01, 0.001)


def read_profile(path: Path) -> Array:
    """The corners (N, 2) in metres. A whole outline is folded onto one side: a train may face either way."""
    if not path.exists():
        raise RailReconError(f"The profile {path} is neither GA, GB nor GC, nor a file.")
    table = read_table(path, [*_with_units("half width"), *_with_units("height")])
    if not 2 <= len(table) <= MAX_CORNERS:
        raise RailReconError(f"{path} has {len(table)} corners: a profile needs 2 to {MAX_CORNERS}.")
    across, up = _columns(table)
    corners = np.c_[np.abs(table.numbers(across)), table.numbers(up)]
    for factor in METRES_PER_UNIT:
        (half_width, top), bottom = factor * corners.max(axis=0), factor * corners[:, 1].min()
        if HALF_WIDTHS_M[0] <= half_width <= HALF_WIDTHS_M[1] and HEIGHTS_M[0] <= top <= HEIGHTS_M[1]:
            if not -0.5 <= bottom <= top - 1:
                raise RailReconError(
                    f"{path} starts {bottom:g} m above the rails and ends at {top:g} m: no profile does."
                )
            return np.asarray(factor * corners)
    raise RailReconError(
        f"{path} reaches a half-width of {corners[:, 0].max():g} and a height of {corners[:, 1].max():g}: a profile is "
        f"up to {HALF_WIDTHS_M[1]:g} m to a side and {HEIGHTS_M[1]:g} m high, both in m, cm or mm, half-width first."
    )


def _columns(table: Table) -> tuple[int, int]:
    across, up = table.column(*_with_units("half width")), table.column(*_with_units("height"))
    if across is None and table.column(*_with_units("width")) is not None:
        raise RailReconError(f"{table.path} has a column named width: give half of it, and name the column half_width.")
    if across is not None and up is not None:
        return across, up
    if table.width != 2:
        raise RailReconError(f"{table.path} needs two columns, or columns named half_width and height.")
    return (1, 0) if up == 0 or across == 1 else (0, 1)


def _with_units(name: str) -> list[str]:
    return [plain_name(name + unit) for unit in ("", "m", "cm", "mm")]

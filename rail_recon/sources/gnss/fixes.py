"""A receiver's positions, whatever file or topic they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError

Fix = tuple[float, float, float, float]
"""Time in seconds, latitude and longitude in degrees, and altitude in metres or NaN."""


@dataclass(frozen=True)
class Fixes:
    """(N,) each, in order of time."""

    times_s: Array
    latitude_deg: Array
    longitude_deg: Array
    altitude_m: Array
    """As the log gives it, above the ellipsoid or the sea; NaN where it gives none."""

    @classmethod
    def gather(cls, fixes: Sequence[Fix] | Array, source: str) -> "Fixes":
        """Sort them, and drop repeated times and what receivers write when they have no position."""
        rows = np.array(fixes, dtype=float).reshape(-1, 4)
        rows = rows[np.isfinite(rows[:, :3]).all(1) & rows[:, 1:3].any(1)]
        on_earth = (np.abs(rows[:, 1]) <= 90) & (np.abs(rows[:, 2]) <= 360)
        if on_earth.sum() < len(rows) / 2:
            _, latitude, longitude, _ = rows[~on_earth][0]
            raise RailReconError(f"{source}: latitude {latitude:g} and longitude {longitude:g} are not degrees")
        rows = rows[on_earth]
        if not len(rows):
            raise RailReconError(f"{source} holds no GNSS fix with a time and a position")
        times_s, first = np.unique(rows[:, 0], return_index=True)
        if len(times_s) < len(rows):
            times_s, first = _spread_over_their_second(rows, times_s, first, source)
        return cls(times_s, rows[first, 1], rows[first, 2], rows[first, 3])

    @property
    def has_altitude(self) -> bool:
        """Loggers that know no altitude leave it out, or write 0 throughout."""
        return bool(np.mean(np.isfinite(self.altitude_m) & (self.altitude_m != 0)) > 0.5)


def _spread_over_their_second(rows: Array, times_s: Array, first: Array, source: str) -> tuple[Array, Array]:
    """A fast logger that writes whole seconds gives several positions one time. They are evenly spaced in it."""
    order = np.argsort(rows[:, 0], kind="stable")
    order = order[np.r_[True, np.diff(rows[order, :3], axis=0).any(1)]]
    if len(order) < 1.5 * len(times_s):
        return times_s, first
    if np.any(times_s % 1) or len(times_s) < 2 or np.diff(times_s).min() > 1:
        raise RailReconError(f"{source}: many positions share one time; save the log with its seconds and fractions")
    _, start, second, count = np.unique(rows[order, 0], return_index=True, return_inverse=True, return_counts=True)
    whole = count[second] == np.bincount(count).argmax()
    within = (np.arange(len(order)) - start[second]) / count[second]
    return (rows[order, 0] + within)[whole], order[whole]


def east_north_up(latitude_deg: Array, longitude_deg: Array, altitude_m: Array, origin: tuple[float, float]) -> Array:
    """Cartesian metres (N, 3) from the point of the WGS 84 ellipsoid at `origin`, a latitude and a longitude."""
    from pyproj import Transformer

    steps = f"+step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84 +lat_0={origin[0]} +lon_0={origin[1]}"
    return np.column_stack(
        Transformer.from_pipeline(f"+proj=pipeline {steps}").transform(longitude_deg, latitude_deg, altitude_m)
    )

"""A run's placements as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import inverse
from rail_recon.records import Placement, ScaleSource, Tracking

SHORTEST_RIDE_S = 5.0
SCALE_DOUBT = 0.15


@dataclass(frozen=True)
class Ride:
    """A row for each frame. Lengths are in the run's own unit: metres, give or take its drift, where `metric`."""

    times_s: Array
    world_from_camera: Array
    world_from_track: Array
    chainage_m: Array
    metric: Array
    scale_measured: Array
    """Whether rails or a camera height held the scale at this frame."""
    coasting: Array
    focal: Array
    """As a share of the picture's width."""
    focal_sigma: Array
    vehicle_from_camera: Array
    """(3, 3) into the body's axes: forward, left and up."""

    @classmethod
    def of(cls, placements: Iterable[Placement]) -> "Ride":
        rows, mounting = [], None
        for at in placements:
            measured = at.scale_source in (ScaleSource.RAILS, ScaleSource.CAMERA_HEIGHT)
            states = at.metric, measured, at.tracking is Tracking.COASTING
            lens = at.camera.fx / at.camera.width, at.camera.focal_sigma
            rows.append((at.time_s, at.world_from_camera, at.track_from_camera, at.chainage_m, *states, *lens))
            mounting = (at.mounting or at).track_from_camera
        if mounting is None or rows[-1][0] - rows[0][0] < SHORTEST_RIDE_S:
            raise RailReconError(f"a ride of less than {SHORTEST_RIDE_S:g} s is too short to fit to GNSS fixes")
        times_s, poses, track_from_camera, *rest = map(np.array, zip(*rows, strict=True))
        columns = [times_s, poses, poses @ inverse(track_from_camera), *rest]
        return cls(*columns, vehicle_from_camera=mounting[:3, :3])  # type: ignore[misc]

    @property
    def positions(self) -> Array:
        return self.world_from_camera[:, :3, 3]

    @property
    def scale_range(self) -> float:
        """The factor by which distances along the track can be off. They scale with the focal length."""
        doubt = SCALE_DOUBT * (1 if self.scale_measured.mean() > 0.5 else 2) + 4 * self.focal_sigma.max()
        return float(np.exp(doubt)) if self.metric.all() else np.inf

    @property
    def refocus(self) -> Array:
        """The factor on each frame's step, and the divisor of its turn, had it been made with the last focal length."""
        return np.asarray(self.focal[-1] / self.focal)

    @cached_property
    def world_from_vehicle(self) -> Array:
        """Rotations (N, 3, 3)."""
        rotations: Array = self.world_from_camera[:, :3, :3] @ self.vehicle_from_camera.T
        return rotations

    @cached_property
    def travelled(self) -> Array:
        """The distance covered, forward and backward alike."""
        return np.asarray(np.r_[0, np.cumsum(np.abs(np.diff(self.chainage_m)))])

    @cached_property
    def heading(self) -> Array:
        """The sum of the turns about the vehicle's own up axis, which a drift in pitch or roll leaves alone."""
        forward, left = self.world_from_vehicle[..., 0], self.world_from_vehicle[..., 1]
        sine = np.sum(forward[1:] * left[:-1] - left[1:] * forward[:-1], axis=1)
        cosine = np.sum(forward[1:] * forward[:-1] + left[1:] * left[:-1], axis=1)
        return np.asarray(np.r_[0, np.cumsum(np.arctan2(sine, cosine) / self.refocus[1:])])

    @cached_property
    def plan(self) -> Array:
        """The route laid flat, as complex numbers."""
        steps = np.diff(self.chainage_m) * self.refocus[1:] * np.exp(0.5j * (self.heading[1:] + self.heading[:-1]))
        return np.asarray(np.r_[0, np.cumsum(steps)])

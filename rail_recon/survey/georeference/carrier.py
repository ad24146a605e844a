"""Carries a run's points onto the ground, each with the piece of track beside it."""

import numpy as np
from scipy.spatial import KDTree

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse
from rail_recon.survey.georeference.warp import Warp, rotated

STATION_SPACING_M = 1.0
PASS_REACH_M = 120.0
"""A tile, or a finding and the frame that shows it, lie within this distance along the ride of each other."""
SAME_PLACE_M = 15.0
BACKTRACK_M = 25.0


class Carrier:
    """Works from stations: frames about a metre apart. Each part of the run is stretched along the track as the
    fixes ask; across and upward it keeps the gauge's metres, or takes the fixes' where it had none.

    Drift lays different passes over each other in the run's world, so a point is only offered those of its own pass.
    """

    def __init__(self, warp: Warp) -> None:
        ride = warp.ride
        self.ground_from_camera = warp.ground_from_camera()
        along = np.exp(warp.per_frame(warp.log_scales))
        self.chainage_m = warp.chainage_m()
        first_in_metre = np.unique(warp.progress_m // STATION_SPACING_M, return_index=True)[1]
        self.frames: Array = np.union1d(first_in_metre, [len(along) - 1])
        self._times_s, self._progress_m = ride.times_s[self.frames], warp.progress_m[self.frames]
        self._track_from_world = inverse(ride.world_from_track[self.frames])
        across = np.where(ride.metric, 1, along)
        self._stretch = np.c_[along, across, across][self.frames]
        track_from_camera = self._track_from_world @ ride.world_from_camera[self.frames]
        track_from_camera[:, :3, 3] *= self._stretch
        self.ground_from_track: Array = self.ground_from_camera[self.frames] @ inverse(track_from_camera)
        self._origins = ride.world_from_track[self.frames, :3, 3]
        self._everywhere = KDTree(self._origins)
        self._reached_m = 0.0

    def sighting(self, point: Array, time_s: float) -> tuple[Array, int]:
        """A point (3,) that was seen at this time, and the frame at which the train passed it."""
        station = self._nearest(point[None], float(np.interp(time_s, self._times_s, self._progress_m)))
        return self._carried(point[None], station)[0], int(self.frames[station[0]])

    def next_tile(self, points: Array) -> Array:
        """Tiles (N, 3) must come in the order in which the run made them, which is what tells their passes apart."""
        middle = np.median(points[:: len(points) // 1000 + 1], axis=0)
        distance, nearest = self._everywhere.query(middle)
        reach = distance + SAME_PLACE_M / self._stretch[nearest, 0]
        passes_m = self._progress_m[self._everywhere.query_ball_point(middle, reach)]
        onward_m = passes_m[passes_m >= self._reached_m - BACKTRACK_M]
        self._reached_m = float(onward_m.min() if len(onward_m) else passes_m.max())
        return self._carried(points, self._nearest(points, self._reached_m))

    def _nearest(self, points: Array, around_m: float) -> Array:
        first, last = np.searchsorted(self._progress_m, (around_m - PASS_REACH_M, around_m + PASS_REACH_M))
        first = max(first - 1, 0)
        return np.asarray(first + KDTree(self._origins[first : last + 1]).query(points, workers=-1)[1])

    def _carried(self, points: Array, stations: Array) -> Array:
        inward, outward = self._track_from_world[stations, :3], self.ground_from_track[stations, :3]
        beside_m = (rotated(inward[..., :3], points) + inward[..., 3]) * self._stretch[stations]
        return np.asarray(rotated(outward[..., :3], beside_m) + outward[..., 3])

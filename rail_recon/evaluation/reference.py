"""What an estimate is measured against, and its value at the estimate's times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from rail_recon.arrays import Array
from rail_recon.geometry.poses import Trajectory
from rail_recon.sources.gnss.bag import NAV_SAT_FIX, fix_from_message, position_messages
from rail_recon.sources.gnss.fixes import Fix, Fixes, east_north_up

MESSAGE_TYPES = (NAV_SAT_FIX, "nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped")
GAP_INTERVALS = 2.5
"""A pause of more than this many usual intervals is a gap, unless it is shorter than `SHORTEST_GAP_S`."""
SHORTEST_GAP_S = 0.25
SAME_TIME_S = 1e-3


@dataclass(frozen=True)
class Reference:
    times_s: Array
    """(N,), rising."""
    positions: Array
    """(N, 3) in metres."""
    rotations: Array | None = None
    """(N, 3, 3) into the world, from a camera's optical axes or from a vehicle's: x forward, y left, z up."""
    has_height: bool = True
    origin: tuple[float, float] | None = None
    """For GNSS fixes, the latitude and longitude from which `positions` run east, north and up."""

    @classmethod
    def from_trajectory(cls, trajectory: Trajectory) -> "Reference":
        rotations = trajectory.world_from_camera[:, :3, :3]
        never_turns = bool(np.all(rotations == np.eye(3)))  # How a file of bare positions fills its columns.
        return cls(trajectory.times_s, trajectory.positions, None if never_turns else rotations)

    @classmethod
    def from_fixes(cls, fixes: Fixes) -> "Reference":
        altitude_m = fixes.altitude_m if fixes.has_altitude else np.zeros(len(fixes.times_s))
        origin = float(fixes.latitude_deg[0]), float(fixes.longitude_deg[0])
        known = np.isfinite(altitude_m)
        positions = east_north_up(fixes.latitude_deg[known], fixes.longitude_deg[known], altitude_m[known], origin)
        return cls(fixes.times_s[known], positions, None, fixes.has_altitude, origin)

    def covers(self, times_s: Array) -> Array:
        """Which of the times lie on a sample, or between two with no gap between them."""
        intervals = np.diff(self.times_s)
        after = np.searchsorted(self.times_s, times_s).clip(1, len(intervals))
        since, until = times_s - self.times_s[after - 1], self.times_s[after] - times_s
        unbroken = intervals[after - 1] <= max(GAP_INTERVALS * float(np.median(intervals)), SHORTEST_GAP_S)
        on_a_sample = np.minimum(np.abs(since), np.abs(until)) <= SAME_TIME_S
        covered: Array = on_a_sample | (unbroken & (since > 0) & (until > 0))
        return covered

    def at(self, times_s: Array) -> "Reference":
        """Interpolated along cubics, since chords between fixes a second apart cut a curve by decimetres."""
        known, wanted = self.times_s - self.times_s[0], times_s.clip(*self.times_s[[0, -1]]) - self.times_s[0]
        positions = CubicHermiteSpline(known, self.positions, np.gradient(self.positions, known, axis=0))(wanted)
        rotations = None
        if self.rotations is not None:
            rotations = Slerp(known, Rotation.from_matrix(self.rotations))(wanted).as_matrix()
        return Reference(times_s, positions, rotations, self.has_height, self.origin)


def read_bag_reference(path: Path, topic: str | None) -> Reference:
    """From NavSatFix, Odometry or PoseStamped messages: without a `topic`, the first of these that the bag has."""
    fixes: list[Fix] = []
    poses = []
    for message, time_s in position_messages(path, MESSAGE_TYPES, topic):
        if hasattr(message, "pose"):
            pose = getattr(message.pose, "pose", message.pose)
            at, turn = pose.position, pose.orientation
            poses.append((time_s, at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w))
        elif fix := fix_from_message(message, time_s):
            fixes.append(fix)
    if not poses:
        return Reference.from_fixes(Fixes.gather(fixes, str(path)))
    rows = np.array(poses)
    rows = rows[np.isfinite(rows[:, :4]).all(1)]
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    oriented = np.all(np.linalg.norm(rows[:, 4:], axis=1) > 0.5) and rows[:, 4:7].any()
    return Reference(rows[:, 0], rows[:, 1:4], Rotation.from_quat(rows[:, 4:]).as_matrix() if oriented else None)

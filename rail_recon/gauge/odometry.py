"""Chains a backbone's steps, each turned into metres, into pose, chainage and speed."""

from collections import deque
from statistics import linear_regression

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector

SPEED_BASELINE_S = 1.0
"""Long enough to hide the frames that a recording has silently dropped."""


class MetricOdometry:
    def __init__(self, world_from_camera: Array, backbone_pose: Array) -> None:
        self.world_from_camera = world_from_camera
        self.chainage_m = 0.0
        self._backbone_pose = backbone_pose
        self._history: deque[tuple[float, float]] = deque()

    def advance(self, backbone_pose: Array, metres_per_unit: float, stretch: float, forward: Array) -> None:
        """`stretch` is the focal length now believed over the backbone's: depths grow by it, and turns shrink."""
        step = inverse(self._backbone_pose) @ backbone_pose
        travel_m = step[:3, 3] * (1, 1, stretch) * metres_per_unit
        turn = rotation_vector(step[:3, :3]) / (stretch, stretch, 1)
        self.world_from_camera = self.world_from_camera @ pose(rotation_matrix(turn), travel_m)
        self.chainage_m += float(travel_m @ rotation_matrix(turn / 2) @ forward)
        self._backbone_pose = backbone_pose

    def speed_mps(self, time_s: float) -> float:
        """Call once for each frame."""
        history = self._history
        history.append((time_s, self.chainage_m))
        while len(history) > 2 and time_s - history[0][0] > SPEED_BASELINE_S:
            history.popleft()
        if history[0][0] == time_s:
            return 0.0
        return linear_regression([time - time_s for time, _ in history], [at for _, at in history]).slope

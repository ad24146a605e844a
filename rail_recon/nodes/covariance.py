"""How far a pose may be from the truth, by dead reckoning from the run's first frame.

Errors of scale and of focal length are taken to keep their sign all the way, which is the worst case. Heading and
position also wander with distance, and while the pose coasts the train may be braking or turning unseen.
"""

import math

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import rotation_vector
from rail_recon.records import Placement, Tracking

HEADING_WALK_RAD = math.radians(0.02)
POSITION_WALK_M = 0.01
"""Both for each square root of a metre."""
UNSEEN_ACCELERATION_MPS2 = 0.5
UNSEEN_CURVATURE_PER_M = 1 / 500
SPEED_NOISE_MPS = 0.1
TURN_NOISE_RADPS = 0.01
UNKNOWN_MOUNTING = (0.5, 3.0)
"""Metres and degrees."""

POSITION, ATTITUDE = slice(0, 3), slice(3, 6)
SCALE, FOCAL, ACCELERATION, CURVATURE = range(6, 10)
"""Constant errors of unit variance, which each step weighs by its own sigma."""


class DeadReckoning:
    """Follows the track frame. Takes the placements of one world, in order."""

    def __init__(self) -> None:
        self._covariance = np.zeros((10, 10))
        self._last: Placement | None = None
        self._coasted_s = 0.0
        self.angular_velocity = np.zeros(3)
        """In the track frame."""

    def advance(self, placement: Placement) -> None:
        last, self._last = self._last, placement
        if last is None:
            mounting = placement.mounting
            sigma_m, sigma_deg = (mounting.sigma_m, mounting.sigma_deg) if mounting else UNKNOWN_MOUNTING
            self._covariance = np.diag([sigma_m**2] * 3 + [math.radians(sigma_deg) ** 2] * 3 + [1.0] * 4)
            return
        before, now = last.world_from_track, placement.world_from_track
        interval_s = (placement.stamp_ns - last.stamp_ns) / 1e9
        step = now[:3, 3] - before[:3, 3]
        length_m = float(np.linalg.norm(step))
        turn = rotation_vector(now[:3, :3] @ before[:3, :3].T)
        self.angular_velocity = now[:3, :3].T @ turn / interval_s
        self._coasted_s = self._coasted_s + interval_s if placement.tracking is Tracking.COASTING else 0.0

        x, y, z = step
        transition = np.eye(10)
        transition[POSITION, ATTITUDE] = (0, z, -y), (-z, 0, x), (y, -x, 0)
        transition[POSITION, SCALE] = step * placement.scale_sigma
        transition[POSITION, FOCAL] = step * placement.camera.focal_sigma
        transition[ATTITUDE, FOCAL] = -turn * placement.camera.focal_sigma
        if self._coasted_s:
            transition[POSITION, ACCELERATION] = now[:3, 0] * UNSEEN_ACCELERATION_MPS2 * self._coasted_s * interval_s
            transition[ATTITUDE, CURVATURE] = now[:3, 2] * UNSEEN_CURVATURE_PER_M * length_m
        noise = np.diag([POSITION_WALK_M**2] * 3 + [HEADING_WALK_RAD**2] * 3 + [0.0] * 4)
        self._covariance = transition @ self._covariance @ transition.T + noise * length_m

    @property
    def pose_covariance(self) -> Array:
        """(6, 6): position, then rotation about the world's axes."""
        return self._covariance[:6, :6]

    @property
    def twist_covariance(self) -> Array:
        """(6, 6), in the track frame."""
        assert self._last is not None
        speed_mps, relative = self._last.speed_mps, math.hypot(self._last.scale_sigma, self._last.camera.focal_sigma)
        forward = math.hypot(SPEED_NOISE_MPS, speed_mps * relative, UNSEEN_ACCELERATION_MPS2 * self._coasted_s)
        yaw = math.hypot(TURN_NOISE_RADPS, speed_mps * UNSEEN_CURVATURE_PER_M if self._coasted_s else 0.0)
        return np.diag(np.square([forward, SPEED_NOISE_MPS, SPEED_NOISE_MPS, TURN_NOISE_RADPS, TURN_NOISE_RADPS, yaw]))

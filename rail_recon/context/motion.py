"""The motion state of equations 2 to 5, as rates: the same ride gives the same cues at any frame rate."""

from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import rotation_vector, upright_axes

BASELINE_S = 1.0
"""Angles are taken over this long, so that the body's vibration cancels and a curve's turn adds up."""
DISPLACEMENT_HISTORY = 16
MAX_DISPLACEMENT = 2.0
"""Equation 3 divides by the recent median, which is zero when the train leaves a stop."""


@dataclass(frozen=True)
class MotionState:
    displacement: float = 0.0
    """Equation 3: the speed over its recent median."""
    turn_rad_s: float = 0.0
    """Equation 4: about the vehicle's up axis."""
    viewpoint_rad_s: float = 0.0
    """Equation 5."""


class MotionHistory:
    def __init__(self) -> None:
        self._poses: deque[tuple[float, Array]] = deque()
        self._speeds: deque[float] = deque(maxlen=DISPLACEMENT_HISTORY)

    def update(self, time_s: float, world_from_camera: Array) -> MotionState:
        self._poses.append((time_s, world_from_camera))
        if len(self._poses) < 2:
            return MotionState()
        while len(self._poses) > 2 and time_s - self._poses[1][0] >= BASELINE_S - 1e-6:
            self._poses.popleft()
        (oldest_s, oldest), (previous_s, previous) = self._poses[0], self._poses[-2]

        step = float(np.linalg.norm(world_from_camera[:3, 3] - previous[:3, 3]))
        self._speeds.append(step / max(time_s - previous_s, 1e-9))
        displacement = min(self._speeds[-1] / (median(self._speeds) + 1e-12), MAX_DISPLACEMENT)

        turned = rotation_vector(oldest[:3, :3].T @ world_from_camera[:3, :3]) / max(time_s - oldest_s, BASELINE_S)
        up = upright_axes((world_from_camera[:3, 3] - oldest[:3, 3]) @ world_from_camera[:3, :3])[2]
        return MotionState(displacement, abs(float(turned @ up)), float(np.linalg.norm(turned)))

"""How a train moves: it keeps its speed and its curve, and it cannot stop at once. Lengths are roughly metres."""

import math
from collections import deque

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector, unit, upright_axes

SPEED_MEMORY_S = 0.1
TURN_MEMORY_S = 0.15
STEADY_MEMORY_S = 0.7
"""For coasting, which must not carry the body's last sway, or one dropped frame, on."""
CURVE_LIFE_S = 10.0
"""Blind for longer, the best guess is straight track."""
LONGEST_GAP_S, LONGEST_COAST_S = 30.0, 300.0
"""No distance is guessed for more of a gap in the stamps, or of blindness: the recording was probably paused."""
HARDEST_BRAKING = 4.0
STANDING_REACH, STANDING_S = 0.005, 0.5
"""A train stands once it has stayed this near for this long."""


class MotionModel:
    def __init__(self) -> None:
        self.world_from_camera = np.eye(4)
        self.axes = upright_axes(np.zeros(3))
        """Forward, left and up in the camera, from the direction of travel."""
        self._time_s = self._seen_s = math.inf
        self._velocity, self._steady_velocity = np.zeros(3), np.zeros(3)
        self._turn_rate, self._steady_turn_rate = np.zeros(3), 0.0
        self._recent: deque[tuple[float, Array]] = deque()

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self._velocity))

    @property
    def is_coasting(self) -> bool:
        return self._time_s != self._seen_s

    @property
    def stands(self) -> bool:
        here = self.world_from_camera[:3, 3]
        return len(self._recent) > 1 and all(math.dist(there, here) < STANDING_REACH for _, there in self._recent)

    def elapsed_s(self, time_s: float) -> float:
        """Since the last pose, measured or coasted."""
        return max(time_s - self._time_s, 0.0)

    def unseen_s(self, time_s: float) -> float:
        """Since the last measured pose."""
        return time_s - self._seen_s if time_s > self._seen_s else 0.0

    def could_stand(self, time_s: float) -> bool:
        return self.speed < 1 + HARDEST_BRAKING * self.unseen_s(time_s)

    def predict(self, time_s: float) -> Array:
        elapsed_s = min(self.elapsed_s(time_s), LONGEST_GAP_S) * (self.unseen_s(self._time_s) < LONGEST_COAST_S)
        lately_s = min(elapsed_s, TURN_MEMORY_S)
        turn = self._turn_rate * lately_s
        turn += self._steady_turn_rate * self.axes[2] * CURVE_LIFE_S * _share(elapsed_s - lately_s, CURVE_LIFE_S)
        travel = self._velocity * lately_s + self._steady_velocity * (elapsed_s - lately_s)
        predicted: Array = self.world_from_camera @ pose(rotation_matrix(turn), rotation_matrix(turn / 2) @ travel)
        return predicted

    def update(self, time_s: float, world_from_camera: Array) -> None:
        if elapsed_s := self.elapsed_s(time_s):
            step = inverse(self.world_from_camera) @ world_from_camera
            turn = rotation_vector(step[:3, :3])
            velocity, turn_rate = step[:3, 3] @ rotation_matrix(turn / 2) / elapsed_s, turn / elapsed_s
            steady = _share(elapsed_s, STEADY_MEMORY_S)
            self._velocity += (velocity - self._velocity) * _share(elapsed_s, SPEED_MEMORY_S)
            self._turn_rate += (turn_rate - self._turn_rate) * _share(elapsed_s, TURN_MEMORY_S)
            self._steady_velocity += (velocity - self._steady_velocity) * steady
            self._steady_turn_rate += (turn_rate @ self.axes[2] - self._steady_turn_rate) * steady
        self._see(time_s, world_from_camera)

    def coast(self, time_s: float) -> Array:
        self.world_from_camera = self.predict(time_s)
        self._steady_turn_rate *= 1 - _share(self.elapsed_s(time_s), CURVE_LIFE_S)
        self._velocity, self._turn_rate = self._steady_velocity.copy(), self._steady_turn_rate * self.axes[2]
        self._time_s = time_s
        return self.world_from_camera

    def restart(self, time_s: float, world_from_camera: Array, step: Array, step_s: float) -> None:
        """Forget the old motion for one measured `step`."""
        step_s = min(max(step_s, 1e-3), 1.0)
        self._velocity, self._turn_rate = step[:3, 3] / step_s, rotation_vector(step[:3, :3]) / step_s
        self._steady_velocity, self._steady_turn_rate = self._velocity.copy(), float(self._turn_rate @ self.axes[2])
        self._see(time_s, world_from_camera)

    def steer(self, travel: Array, gain: float) -> None:
        """Bring the axes toward a measured direction of travel."""
        self.axes = upright_axes(unit((1 - gain) * self.axes[0] + gain * upright_axes(travel)[0]))

    def _see(self, time_s: float, world_from_camera: Array) -> None:
        self._time_s = self._seen_s = time_s
        self.world_from_camera = world_from_camera
        self._recent.append((time_s, world_from_camera[:3, 3]))
        while len(self._recent) > 2 and time_s - self._recent[1][0] >= STANDING_S:
            self._recent.popleft()


def _share(elapsed_s: float, memory_s: float) -> float:
    """How much of a fading memory is gone after `elapsed_s`."""
    return -math.expm1(-elapsed_s / memory_s)

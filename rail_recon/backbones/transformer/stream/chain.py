"""One world, one unit and one camera from a network's many contexts."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.transformer.stream.depth import depth_ratio, typical_depth
from rail_recon.backbones.transformer.stream.network import Prediction
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector
from rail_recon.records import Frame

CONTEXT_FOCAL_FRAMES, CAMERA_FOCAL_FRAMES = 50, 5000
NETWORK_FOCAL_SIGMA = 0.1
"""An assumption, and too wide for distances along the track to count as measured."""
VELOCITY_FRAMES = 20
TURN_FADE_S = 5.0
"""A coasting vehicle is taken to leave its curve within about this time."""


@dataclass(frozen=True)
class Link:
    """A prediction, placed in the world."""

    frame: Frame
    prediction: Prediction
    world_from_camera: Array
    depth_factor: float


class Chain:
    """Each pose is reckoned from the last keyframe, whose place in the world is settled."""

    def __init__(self, metric: bool) -> None:
        self.keyframe: Link
        self._metric = metric
        self._scale = 1.0
        """World units in the context's unit, across the optical axis."""
        self._context_focal_px, self._camera_focal_px = _Mean(CONTEXT_FOCAL_FRAMES), _Mean(CAMERA_FOCAL_FRAMES)
        self._path: deque[tuple[float, Array]] = deque(maxlen=VELOCITY_FRAMES)

    def begin(self, frame: Frame, anchors: list[Prediction]) -> None:
        """A context that shares no picture with the last. Its first anchor is `frame`, put where coasting leads."""
        self._adopt_focal(anchors)
        if hasattr(self, "keyframe") and not self._metric:
            known = typical_depth(self.keyframe.prediction) * self.keyframe.depth_factor
            self._scale = known / (typical_depth(anchors[0]) * self._stretch(frame.camera))
        self.keyframe = Link(frame, anchors[0], self.coast(frame.time_s), self._scale * self._stretch(frame.camera))

    def rejoin(self, anchors: list[Prediction]) -> None:
        """A fresh context, in which `anchors[0]` is the last keyframe: the same pose, and the same depth."""
        self._adopt_focal(anchors)
        factor = self.keyframe.depth_factor * depth_ratio(self.keyframe.prediction, anchors[0])
        self._scale = factor / self._stretch(self.keyframe.frame.camera)
        self.keyframe = replace(self.keyframe, prediction=anchors[0], depth_factor=factor)

    def place(self, frame: Frame, prediction: Prediction) -> Link:
        """A focal length too long by some factor makes depth and forward travel too long by it, and turns too small."""
        self._context_focal_px.add(prediction.focal_px)
        self._camera_focal_px.add(prediction.focal_px)
        camera, stretch = self.camera(frame.camera), self._stretch(frame.camera)
        focal_px = math.sqrt(camera.fx * camera.fy) / stretch
        assumed = replace(camera, fx=focal_px, fy=focal_px, cx=(camera.width - 1) / 2, cy=(camera.height - 1) / 2)
        step = inverse(self.keyframe.prediction.context_from_camera) @ prediction.context_from_camera
        turn = rotation_matrix(rotation_vector(step[:3, :3]) / (stretch, stretch, 1))
        travel = self._scale * stretch * np.linalg.solve(camera.matrix, assumed.matrix @ step[:3, 3])
        world_from_camera = self.keyframe.world_from_camera @ pose(turn, travel)
        self._path.append((frame.time_s, world_from_camera))
        return Link(replace(frame, camera=camera), prediction, world_from_camera, self._scale * stretch)

    def camera(self, given: Camera) -> Camera:
        """A calibration stands. A guess gives way to the mean of the network's focal lengths."""
        if given.focal_known or not self._camera_focal_px.count:
            return given
        ratio = self._camera_focal_px.value / math.sqrt(given.fx * given.fy)
        return replace(given, fx=given.fx * ratio, fy=given.fy * ratio, focal_sigma=NETWORK_FOCAL_SIGMA)

    def rest(self, time_s: float, *, coasted: bool) -> Array:
        """The last pose solved, or where coasting has led; from here on there is no speed to coast on."""
        world_from_camera = self.coast(time_s) if coasted else self._path[-1][1]
        self._path.clear()
        self._path.append((time_s, world_from_camera))
        return world_from_camera

    def coast(self, time_s: float) -> Array:
        if not self._path:
            return np.eye(4)
        (first_s, first), (last_s, last) = self._path[0], self._path[-1]
        if last_s <= first_s:
            return last
        step, ahead_s = inverse(first) @ last, max(time_s - last_s, 0.0)
        turned = rotation_vector(step[:3, :3])
        turn = turned / (last_s - first_s) * TURN_FADE_S * -math.expm1(-ahead_s / TURN_FADE_S)
        # A chord points half way between the headings at its ends.
        travel = rotation_matrix((turn - turned) / 2) @ step[:3, 3] * ahead_s / (last_s - first_s)
        coasted: Array = last @ pose(rotation_matrix(turn), travel)
        return coasted

    def _adopt_focal(self, anchors: list[Prediction]) -> None:
        self._context_focal_px = _Mean(CONTEXT_FOCAL_FRAMES)
        for anchor in anchors:
            self._context_focal_px.add(anchor.focal_px)
            self._camera_focal_px.add(anchor.focal_px)

    def _stretch(self, given: Camera) -> float:
        camera = self.camera(given)
        return min(max(math.sqrt(camera.fx * camera.fy) / self._context_focal_px.value, 0.5), 2.0)


@dataclass
class _Mean:
    """Of all values at first, and later of about the last `memory`."""

    memory: int
    count: int = 0
    value: float = 0.0

    def add(self, value: float) -> None:
        self.count = min(self.count + 1, self.memory)
        self.value += (value - self.value) / self.count

"""A made track with exact depth, and a network that knows the truth and tells it with a real network's faults."""

from dataclasses import replace

import cv2
import numpy as np

from rail_recon.backbones.transformer.stream.network import Prediction
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector
from rail_recon.records import Frame

FPS = 20
CAMERA_HEIGHT_M, RAIL_HEIGHT_M = 2.5, 0.18
RAIL_CENTRE_M, RAIL_HEAD_M = (1.435 + 0.072) / 2, 0.072
LEFT_WALL_M, RIGHT_WALL_M, WALL_HEIGHT_M = 1.35, 5.0, 4.0
"""The left wall stands inside the profile, the right one clear of the margin."""
TEXEL_M = 0.03
OPTICAL_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
TRACK_FROM_CAMERA = pose(rotation_matrix([0, 0.12, 0]) @ OPTICAL_AXES, np.array([0, 0, CAMERA_HEIGHT_M]))


class Ride:
    """An even curve to the left between two walls. Its shape never changes in the picture: only the texture moves."""

    def __init__(self, speeds_mps, *, radius_m=1500.0, size=(480, 270), rails=True):
        self.chainage_m = np.cumsum(speeds_mps) / FPS - speeds_mps[0] / FPS
        self.radius_m = radius_m
        width, height = size
        self.camera = Camera(width, height, 0.75 * width, 0.75 * width, width / 2 + 3, height / 2 - 2)
        depth, along, across, _ = self._trace(self.camera)
        self._along, self._across = (np.float32(np.nan_to_num(x, posinf=0) / TEXEL_M) for x in (along, across))
        self._contrast = np.float32(np.exp(-((depth / 25) ** 2)))
        fine_depth, _, _, on_rail = self._trace(self.camera.resized(3 * width, 3 * height))
        plain = np.select([np.isinf(fine_depth), on_rail & rails], [220, 240], 85).astype(np.float32)
        self._plain = cv2.resize(plain, (width, height), interpolation=cv2.INTER_AREA)
        self._contrast *= np.clip((240 - self._plain) / 155, 0, 1)
        noise = np.random.default_rng(0).standard_normal((700, 4000), np.float32)
        self._texture = 60 * cv2.GaussianBlur(noise, (0, 0), 1.5) + 150 * cv2.GaussianBlur(noise, (0, 0), 6)
        self._texture[310:390, np.arange(4000) % 20 < 8] += 20
        self._across += 350

    def frames(self, *, calibrated=True):
        return (self.frame(index, calibrated=calibrated) for index in range(len(self.chainage_m)))

    def frame(self, index, *, calibrated=True):
        shift = np.float32(self.chainage_m[index] / TEXEL_M % self._texture.shape[1])
        texture = cv2.remap(self._texture, self._along + shift, self._across, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        image = cv2.cvtColor(cv2.convertScaleAbs(self._plain + self._contrast * texture), cv2.COLOR_GRAY2BGR)
        camera = self.camera if calibrated else Camera.guess(self.camera.width, self.camera.height)
        return Frame(index, index * 10**9 // FPS, image, camera)

    def world_from_camera(self, index):
        angle = self.chainage_m[index] / self.radius_m
        origin = self.radius_m * np.array([np.sin(angle), 1 - np.cos(angle), 0])
        return pose(rotation_matrix([0, 0, angle]), origin) @ TRACK_FROM_CAMERA

    def depth_m(self, width, height):
        """Infinite toward the sky."""
        return self._trace(self.camera.resized(width, height))[0]

    def _trace(self, camera):
        pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1)
        x, y, z = np.moveaxis(camera.rays(pixels) @ TRACK_FROM_CAMERA[:3, :3].T, -1, 0)
        radius = self.radius_m

        def left_m(depth):
            return radius - np.hypot(depth * x, radius - depth * y)

        def wall(left):
            square = x * x + y * y
            root = np.sqrt((radius * y) ** 2 - square * left * (2 * radius - left))
            depth = (radius * y - np.sign(left) * root) / square
            return np.where((depth > 0) & (CAMERA_HEIGHT_M + depth * z < WALL_HEIGHT_M), depth, np.inf)

        with np.errstate(invalid="ignore", divide="ignore"):
            top, bed = (np.where(z < 0, -(CAMERA_HEIGHT_M + below) / z, np.inf) for below in (0, RAIL_HEIGHT_M))
            rail = np.where(np.abs(np.abs(left_m(top)) - RAIL_CENTRE_M) < RAIL_HEAD_M / 2, top, np.inf)
            depth = np.minimum.reduce([rail, bed, wall(LEFT_WALL_M), wall(-RIGHT_WALL_M)])
            seen = np.where(np.isfinite(depth), depth, 0)
        along = radius * np.arctan2(seen * x, radius - seen * y)
        across = left_m(seen) + np.sign(left_m(seen)) * (CAMERA_HEIGHT_M + RAIL_HEIGHT_M + seen * z)
        return depth, along, across, np.isfinite(rail) & (depth == rail)


class Oracle:
    """Each context has its own frame of reference, unit and error of focal length, and its unit drifts."""

    name = "oracle"
    DRIFT_PER_M, FOCAL_ERROR = 1e-4, (0.02, 0.05)
    POSITION_NOISE_M, ANGLE_NOISE, DEPTH_NOISE, PIXEL_NOISE, FOCAL_NOISE = 0.01, 2e-4, 0.003, 0.005, 0.003

    def __init__(self, ride, *, anchors=8, capacity=300, metric=False, depth_width=240, seed=0):
        self.anchors, self.capacity, self.metric = anchors, capacity, metric
        self.starts, self.steps, self.kept, self.most_kept = [], 0, 0, 0
        """The frames of each context's anchors; the count of steps, of frames kept now, and the most ever kept."""
        self._ride, self._random = ride, np.random.default_rng(seed)
        depth_m = ride.depth_m(depth_width, depth_width * ride.camera.height // ride.camera.width)
        self._confidence = np.float32(np.where(depth_m < 80, 1 + 60 / depth_m, 1.05))
        self._depth_m = np.float32(np.minimum(depth_m, 150))
        self._pixel_noise = 1 + self.PIXEL_NOISE * self._random.standard_normal((7, *depth_m.shape), np.float32)

    def encode(self, frame):
        return frame.index

    def start(self, anchors, skip=0):
        random = self._random
        self.starts.append(list(anchors))
        self._first_unit = 0.9 if self.metric else np.exp(random.uniform(-4, 1))
        self._stretch = 1 + random.uniform(*self.FOCAL_ERROR)
        self.kept, self._last = 0, (anchors[0], pose(rotation_matrix(random.normal(size=3)), random.normal(size=3)))
        predictions = []
        for index in anchors:
            predictions.append(self._predict(index))
            self._keep()
        return predictions[skip:]

    def step(self, index, window):
        self.steps += 1
        return self._predict(index)

    def keep(self):
        self._keep()

    def _keep(self):
        self._last = self._solved
        self.kept += 1
        self.most_kept = max(self.most_kept, self.kept)

    def _predict(self, index):
        ride, random, stretch = self._ride, self._random, self._stretch
        unit = self._first_unit * np.exp(
            self.DRIFT_PER_M * (ride.chainage_m[index] - ride.chainage_m[self.starts[-1][0]])
        )
        true = ride.camera
        focal = true.fx * stretch
        believed = replace(true, fx=focal, fy=focal, cx=(true.width - 1) / 2, cy=(true.height - 1) / 2)
        step = inverse(ride.world_from_camera(self._last[0])) @ ride.world_from_camera(index)
        # What explains the same flow in the picture through the camera that the network believes in.
        travel = unit * stretch * np.linalg.inv(believed.matrix) @ true.matrix @ step[:3, 3]
        turn = rotation_vector(step[:3, :3]) / (stretch, stretch, 1)
        self._solved = index, self._last[1] @ pose(rotation_matrix(turn), travel)
        noise = pose(
            rotation_matrix(random.normal(0, self.ANGLE_NOISE, 3)), random.normal(0, unit * self.POSITION_NOISE_M, 3)
        )
        depth = (
            self._depth_m
            * self._pixel_noise[index % 7]
            * np.float32(unit * stretch * random.normal(1, self.DEPTH_NOISE))
        )
        return Prediction(self._solved[1] @ noise, focal * random.normal(1, self.FOCAL_NOISE), depth, self._confidence)

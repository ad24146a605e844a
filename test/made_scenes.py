"""Textured scenes, ray-traced, and rides through them whose live estimate is wrong in a known way."""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from made_runs import CAMERA, GROUND_M, TRACK_FROM_CAMERA, make_placement, make_recorder

from rail_recon.geometry.poses import inverse, pose, rotation_matrix
from rail_recon.records import Keyframe
from rail_recon.refine.graph import chain
from rail_recon.runs.folder import Run

TEXEL_M = 0.1
KEYFRAME_EVERY = 3


@cache
def _texture(seed, width):
    random, size = np.random.default_rng(seed), (width, 1024)
    octaves = [
        cv2.resize(random.normal(size=(1024 // k, width // k)), size, interpolation=cv2.INTER_CUBIC)
        for k in (4, 10, 30)
    ]
    return (128 + 28 * sum(octaves)).astype(np.float32)


@dataclass(frozen=True)
class Hall:
    """Flat ground between four walls. Its look repeats along x every `period_m`."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]
    period_m: float = 300.0
    wall_seed: int = 1

    def view(self, world_from_camera):
        """The picture and its depth."""
        camera = CAMERA.resized(2 * CAMERA.width, 2 * CAMERA.height)
        rays, eye = (_rays(camera) @ world_from_camera[:3, :3].T).astype(np.float32), world_from_camera[:3, 3]
        ends = zip((self.x_m, self.y_m, (GROUND_M, 1e5)), eye, np.moveaxis(rays + 1e-9, -1, 0), strict=True)
        to_x, to_y, to_ground = (
            np.maximum(float(low - at) / ray, float(high - at) / ray) for (low, high), at, ray in ends
        )
        depth = np.minimum(np.minimum(to_x, to_y), to_ground)
        x, y, z = (float(at) + depth * rays[..., axis] for axis, at in enumerate(eye))
        ground = self._painted(0, x, y)
        walls = self._painted(self.wall_seed, np.where(to_x < to_y, y, x), z + 0.37 * (y + x * (to_x < to_y)))
        grey, depth = (
            cv2.resize(plane, (CAMERA.width, CAMERA.height), interpolation=cv2.INTER_AREA)
            for plane in (cv2.GaussianBlur(np.where(depth == to_ground, ground, walls), None, 1.0), depth)
        )
        return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR), depth

    def _painted(self, seed, along_m, across_m):
        texture = _texture(seed, round(self.period_m / TEXEL_M))
        places = along_m % self.period_m / TEXEL_M, across_m / TEXEL_M % len(texture)
        return cv2.remap(texture, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


@cache
def _rays(camera):
    return camera.rays(np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1))


COURTYARD, COURTYARD_RADIUS_M = Hall((-32, 32), (-12, 52)), 20.0


def lap(laps=1.25, step_m=0.8):
    """True poses round the courtyard."""
    frames = round(laps * 2 * math.pi * COURTYARD_RADIUS_M / step_m)
    return np.array(
        [make_placement(i, step_m=step_m, radius_m=COURTYARD_RADIUS_M).world_from_camera for i in range(frames)]
    )


def along_x(chainages_m):
    return pose(np.tile(np.eye(3), (len(chainages_m), 1, 1)), np.outer(chainages_m, (1, 0, 0))) @ TRACK_FROM_CAMERA


def drifted(truth, *, scales=1.0, stretch=1.0, turn_sigma=0.0, yaw_bias=0.0):
    """Live poses: each step times its scale, read with a focal length `stretch` times the true, and turned amiss."""
    steps = inverse(truth[:-1]) @ truth[1:]
    misses = np.random.default_rng(0).normal((0, yaw_bias, 0), turn_sigma, (len(steps), 3))
    for step, scale, miss in zip(steps, np.broadcast_to(scales, len(truth))[1:], misses, strict=True):
        step[:3, :3] = rotation_matrix(cv2.Rodrigues(step[:3, :3])[0][:, 0] / (stretch, stretch, 1) + miss)
        step[:3, 3] *= scale * np.array([1, 1, stretch])
    return chain(truth[0], steps)


def live_placements(live, scales=1.0, changes=lambda index: {}):
    steps = inverse(live[:-1]) @ live[1:]
    chainages_m = np.r_[0, np.cumsum(steps[:, :3, 3] @ TRACK_FROM_CAMERA[0, :3])]
    for index, (at, scale) in enumerate(zip(live, np.broadcast_to(scales, len(live)), strict=True)):
        fields = {"world_from_camera": at, "chainage_m": chainages_m[index], "metres_per_unit": float(scale)}
        yield replace(make_placement(index), **fields | changes(index))


def seen(hall, true_pose, placement):
    """The keyframe that a backbone would have made there, with the placement's errors of scale and focal length."""
    image, depth = hall.view(true_pose)
    depth *= placement.metres_per_unit * placement.camera.fx / CAMERA.fx
    return Keyframe(placement, image, depth, np.ones_like(depth))


def record(out, hall, truth, placements):
    recorder = make_recorder(out)
    for true_pose, placement in zip(truth, placements, strict=True):
        recorder.add_placement(placement)
        if placement.index % KEYFRAME_EVERY == 1:
            recorder.add_keyframe(seen(hall, true_pose, placement))
    recorder.finish(fps=50.0)
    return Run(out)


def largest_miss_m(poses, truth):
    return np.linalg.norm(poses[:, :3, 3] - truth[:, :3, 3], axis=1).max()

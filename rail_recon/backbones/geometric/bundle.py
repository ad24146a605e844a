"""Robust Gauss-Newton on the reprojection error: for one pose, and for a window of poses with their landmarks.

A pose moves by a rotation and a translation in its own frame. Errors are whitened, and weighed by Cauchy's function.
"""

import math

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.backbones.geometric.landmarks import Intrinsics, Landmarks, bearing, offset, to_camera, to_world
from rail_recon.geometry.poses import pose, rotation_matrix

POSE, POINT, FOCAL, ERROR = 0, 6, 9, 10
"""Where things start in a row of `linearise`."""
UNSEEN_ERROR = 1e6
GROSS_ERROR = 15.0
"""In tolerances. Beyond it a sighting has no weight at all."""
MAX_FOCAL_STEP = 0.04


@compiled
def linearise(anchor: Array, ray: Array, view: Array, camera: Intrinsics, match: Array, rows: Array) -> float:
    """Fill `rows` (2, 11) with one sighting's whitened derivatives and error, and give the error's square."""
    focal, cx, cy = camera
    x, y, z = bearing(anchor, ray, view)
    if z < 0.1:
        rows[:] = 0
        return UNSEEN_ERROR
    u, v = x / z, y / z
    error_u, error_v = focal * u + cx - match[0], focal * v + cy - match[1]
    shift = offset(anchor, view)
    for k in range(2):
        a, b = (match[2], match[3]) if k == 0 else (0.0, match[4])
        dx, dy, dz = a * focal / z, b * focal / z, -(a * u + b * v) * focal / z
        rows[k, 0], rows[k, 1], rows[k, 2] = dy * z - dz * y, dz * x - dx * z, dx * y - dy * x
        rows[k, 3], rows[k, 4], rows[k, 5] = -ray[2] * dx, -ray[2] * dy, -ray[2] * dz
        rows[k, POINT], rows[k, POINT + 1], _ = to_camera(anchor, to_world(view, (dx, dy, dz)))
        rows[k, POINT + 2] = dx * shift[0] + dy * shift[1] + dz * shift[2]
        rows[k, FOCAL], rows[k, ERROR] = (a * u + b * v) * focal, a * error_u + b * error_v
    return float(rows[0, ERROR] ** 2 + rows[1, ERROR] ** 2)


def moved(world_from_camera: Array, step: Array) -> Array:
    result: Array = world_from_camera @ pose(rotation_matrix(step[:3]), step[3:])
    return result


@compiled
def pose_system(
    landmarks: Landmarks, ids: Array, matches: Array, view: Array, camera: Intrinsics, tolerance: float
) -> tuple[Array, Array, Array]:
    """Hessian and gradient for one pose against fixed landmarks, and each match's error."""
    hessian, gradient, errors, rows = np.zeros((6, 6)), np.zeros(6), np.empty(len(ids)), np.empty((2, 11))
    for n, i in enumerate(ids):
        squared = linearise(landmarks.anchor[i], landmarks.ray[i], view, camera, matches[n], rows)
        errors[n], weight = math.sqrt(squared), 1 / (1 + squared / tolerance**2)
        for a in range(6):
            gradient[a] += weight * (rows[0, a] * rows[0, ERROR] + rows[1, a] * rows[1, ERROR])
            for b in range(6):
                hessian[a, b] += weight * (rows[0, a] * rows[0, b] + rows[1, a] * rows[1, b])
    return hessian, gradient, errors


@compiled
def _whiten_by(point: Array, vectors: Array, count: int) -> None:
    """Factor a landmark's Hessian as L L^T in place, and turn the first `count` columns v of `vectors` into L^-1 v."""
    point[0, 0] = math.sqrt(point[0, 0] + 1e-6)
    point[1, 0], point[2, 0] = point[1, 0] / point[0, 0], point[2, 0] / point[0, 0]
    point[1, 1] = math.sqrt(max(point[1, 1] - point[1, 0] ** 2, 0.0) + 1e-6)
    point[2, 1] = (point[2, 1] - point[2, 0] * point[1, 0]) / point[1, 1]
    point[2, 2] = math.sqrt(max(point[2, 2] - point[2, 0] ** 2 - point[2, 1] ** 2, 0.0) + 1.0)
    for k in range(count):
        vectors[0, k] /= point[0, 0]
        vectors[1, k] = (vectors[1, k] - point[1, 0] * vectors[0, k]) / point[1, 1]
        vectors[2, k] = (vectors[2, k] - point[2, 0] * vectors[0, k] - point[2, 1] * vectors[1, k]) / point[2, 2]


@compiled
def window_system(
    landmarks: Landmarks, ids: Array, poses: Array, views: Array, free: int, camera: Intrinsics, tolerance: float
) -> tuple[Array, Array, Array]:
    """The normal equations over the first `free` of `views`, with the landmarks still in them.

    The columns are each free pose's six, the focal length's logarithm, and last the gradient. Gives the cameras' own
    block; each landmark's three rows C, whitened so that eliminating it takes C^T C off that block; and its factor L.
    """
    size = 6 * free + 2
    system, coupling, factors = np.zeros((size, size)), np.zeros((len(ids), 3, size)), np.zeros((len(ids), 3, 3))
    rows = np.empty((2, 11))
    for n, i in enumerate(ids):
        for place, view in enumerate(views):
            if not landmarks.seen[i, view]:
                continue
            squared = linearise(
                landmarks.anchor[i], landmarks.ray[i], poses[view], camera, landmarks.sightings[i, view], rows
            )
            weight = 1 / (1 + squared / tolerance**2) if squared < (GROSS_ERROR * tolerance) ** 2 else 0.0
            for a in range(POINT, POINT + 3):
                upper, lower = weight * rows[0, a], weight * rows[1, a]
                for b in range(POINT, POINT + 3):
                    factors[n, a - POINT, b - POINT] += upper * rows[0, b] + lower * rows[1, b]
                for b in range(2):
                    coupling[n, a - POINT, size - 2 + b] += upper * rows[0, FOCAL + b] + lower * rows[1, FOCAL + b]
                for b in range(6 if place < free else 0):
                    coupling[n, a - POINT, 6 * place + b] = upper * rows[0, b] + lower * rows[1, b]
            for b in range(2):
                system[size - 2, size - 2 + b] += weight * (
                    rows[0, FOCAL] * rows[0, FOCAL + b] + rows[1, FOCAL] * rows[1, FOCAL + b]
                )
            for a in range(6 if place < free else 0):
                upper, lower = weight * rows[0, a], weight * rows[1, a]
                for b in range(a, 6):
                    system[6 * place + a, 6 * place + b] += upper * rows[0, b] + lower * rows[1, b]
                for b in range(2):
                    system[6 * place + a, size - 2 + b] += upper * rows[0, FOCAL + b] + lower * rows[1, FOCAL + b]
        _whiten_by(factors[n], coupling[n], size)
    for a in range(size):
        for b in range(a):
            system[a, b] = system[b, a]
    return system, coupling.reshape(3 * len(ids), size), factors


@compiled
def move_landmarks(rays: Array, ids: Array, factors: Array, pulls: Array) -> None:
    """Back-substitution: each landmark steps by -L^-T times its three `pulls`."""
    for n, i in enumerate(ids):
        factor = factors[n]
        c = pulls[3 * n + 2] / factor[2, 2]
        b = (pulls[3 * n + 1] - factor[2, 1] * c) / factor[1, 1]
        a = (pulls[3 * n] - factor[1, 0] * b - factor[2, 0] * c) / factor[0, 0]
        rays[i, 0], rays[i, 1], rays[i, 2] = rays[i, 0] - a, rays[i, 1] - b, rays[i, 2] - c


def adjust(
    landmarks: Landmarks,
    ids: Array,
    poses: Array,
    views: Array,
    free: int,
    camera: Intrinsics,
    tolerance: float,
    focal_prior: tuple[float, float] = (1e18, 0.0),
) -> tuple[float, float]:
    """One step on the landmarks `ids` and the first `free` of `views`.

    `focal_prior` is the information on the focal length's logarithm and the present error against it; the default holds
    it still. Gives that logarithm's step and its information after the step.
    """
    system, coupling, factors = window_system(landmarks, ids, poses, views, free, camera, tolerance)
    reduced = system - coupling.T @ coupling
    hessian, gradient = reduced[:-1, :-1], reduced[:-1, -1]
    hessian[np.diag_indices(6 * free)] += 1e-7 * np.diagonal(system)[:-2] + 1.0  # pins the scale where no view does
    hessian[-1, -1] += focal_prior[0]
    gradient[-1] += focal_prior[0] * focal_prior[1]
    step, focal_column = np.linalg.solve(hessian, np.c_[-gradient, np.arange(len(gradient)) == 6 * free]).T
    step *= MAX_FOCAL_STEP / max(abs(step[-1]), MAX_FOCAL_STEP)
    move_landmarks(landmarks.ray, ids, factors, coupling @ np.r_[step, 1.0])
    for place, view in enumerate(views[:free]):
        poses[view] = moved(poses[view], step[6 * place : 6 * place + 6])
    return float(step[-1]), float(1 / focal_column[-1])

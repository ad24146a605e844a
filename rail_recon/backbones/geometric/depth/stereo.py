"""One frame's depth, from two earlier frames on its line of travel."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.backbones.geometric.depth.polar import ROWS_PER_E_FOLD, PolarGrid
from rail_recon.backbones.geometric.depth.sweep import MAX_SHIFTS, sweep
from rail_recon.geometry.poses import inverse
from rail_recon.records import DepthMap, Frame, Solution

DEPTH_PIXELS = 480 * 270
NEAREST = 1.05
"""The least depth searched, in camera heights."""
TYPICAL_DISTANCE = 1.3
"""Of the scene from the line of travel, in camera heights."""
NOISE = 1.5
"""Grey levels of contrast that are not taken for texture."""
WINDOW = (7, 7)
DEBUG = {}


def estimate_depth(key: Solution, near: Solution, far: Solution, height: float) -> DepthMap:
    """`near` lies between `key` and `far`; `height` is the camera's over the ground, in the poses' unit."""
    camera = key.frame.camera
    key_from_near, key_from_far = (inverse(key.world_from_camera) @ other.world_from_camera for other in (near, far))
    grid = PolarGrid(camera, key_from_far[:3, 3])
    near_centre, far_centre = (pose[:3, 3] @ grid.camera_from_grid for pose in (key_from_near, key_from_far))
    baseline, share = -far_centre[2], near_centre[2] / far_centre[2]
    sign = 1 if baseline > 0 else -1
    count = min(math.ceil(ROWS_PER_E_FOLD * math.log1p(abs(baseline) / (NEAREST * height))), MAX_SHIFTS)
    start = -count if sign > 0 else 0
    rows = range(start, start + grid.rows + count + 1)

    key_pyramid, near_pyramid, far_pyramid = (_pyramid(solution.frame) for solution in (key, near, far))
    straight = camera.matrix @ grid.camera_from_grid
    to_near, to_far = (camera.matrix @ pose[:3, :3].T @ grid.camera_from_grid for pose in (key_from_near, key_from_far))
    aside = near_centre[:2] / (TYPICAL_DISTANCE * height)
    key_texture, contrast = _texture(grid.resample(key_pyramid, straight, range(grid.rows)))
    near_texture, _ = _texture(grid.resample(near_pyramid, to_near, rows, (aside[0], aside[1])))
    far_texture, _ = _texture(grid.resample(far_pyramid, to_far, rows))
    fixed_texture, _ = _texture(grid.resample(far_pyramid, straight, range(grid.rows)))

    growth = np.exp(sign * np.arange(count) / ROWS_PER_E_FOLD)
    near_rows = np.round(2 * (-start - ROWS_PER_E_FOLD * np.log1p(share * (growth - 1)))).astype(np.int64)
    far_rows = -start - sign * np.arange(count)
    slopes = np.minimum(np.round(16 * np.abs(1 - 1 / growth)), 16).astype(np.int16)
    halves = np.repeat(near_texture, 2, axis=0)
    halves[1:-1:2] = cv2.addWeighted(near_texture[:-1], 0.5, near_texture[1:], 0.5, 0)
    shifts, mutual = sweep(key_texture, halves, far_texture, near_rows, far_rows, slopes)

    shifts = cv2.medianBlur(shifts, 3) * np.float32(sign)
    near_shifts = cv2.log(1 + np.float32(share) * (cv2.exp(shifts / np.float32(ROWS_PER_E_FOLD)) - 1)) * np.float32(ROWS_PER_E_FOLD)
    column, row = np.meshgrid(np.arange(shifts.shape[1], dtype=np.float32), np.arange(grid.rows, dtype=np.float32) - start)
    f = lambda a: a.astype(np.float32) - 128
    k = f(key_texture)
    a = cv2.remap(f(near_texture), column, row - near_shifts, cv2.INTER_LINEAR)
    b = cv2.remap(f(far_texture), column, row - shifts, cv2.INTER_LINEAR)
    box = lambda x: cv2.blur(x, WINDOW)
    kk = box(k * k) + 20
    ncc = lambda x: box(k * x) / np.sqrt(kk * (box(x * x) + 20))
    na, nb, nf = ncc(a), ncc(b), ncc(f(fixed_texture))
    g = cv2.Sobel(k, -1, 0, 1, ksize=1) / 2
    gg = box(g * g) + 5
    delta = np.clip(box(g * (b - k) + share * g * (a - k)) / (gg * (1 + share * share)), -1, 1).astype(np.float32)
    raw = shifts
    shifts = shifts + delta
    good = mutual & (np.minimum(na, nb) > 0.4) & (nf < nb - 0.05)
    nearness = np.maximum((cv2.exp(shifts / np.float32(ROWS_PER_E_FOLD)) - 1) / np.float32(baseline), 1e-6)

    reduction = min(math.sqrt(DEPTH_PIXELS / (camera.width * camera.height)), 1)
    small = camera.resized(round(camera.width * reduction), round(camera.height * reduction))
    columns, cell_rows, down, along = grid.cells(small)
    back = lambda x: cv2.remap(x.astype(np.float32), columns, cell_rows, cv2.INTER_NEAREST)
    confidence = back(good * np.minimum(na, nb))
    with np.errstate(divide="ignore"):
        depth = np.where(confidence > 0, 1 / (back(nearness) * along), 0).astype(np.float32)
        if DEBUG:
            DEBUG.update(raw=back(raw), shift=back(shifts), na=back(na), nb=back(nb), nf=back(nf), gg=back(gg), mutual=back(mutual), contrast=back(contrast), all=1/(back(nearness)*along), baseline=baseline, along=along, tex=key_texture, pol=shifts)
    return DepthMap(key.frame, depth, confidence)


def _pyramid(frame: Frame) -> list[Array]:
    grey = cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)
    half = cv2.pyrDown(grey)
    return [grey, half, cv2.pyrDown(half)]


def _texture(polar: Array) -> tuple[Array, Array]:
    """The picture without its local brightness and contrast, about a grey of 128; and that contrast."""
    smooth = cv2.GaussianBlur(polar.astype(np.float32), (3, 3), 0.7)
    detail = smooth - cv2.blur(smooth, (9, 9))
    contrast = cv2.blur(np.abs(detail), (9, 9))
    return cv2.convertScaleAbs(np.clip(detail / (contrast + NOISE), -3, 3), alpha=32, beta=128), contrast

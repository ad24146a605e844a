"""Small patches of a picture pyramid: cutting one out under an affine warp, and finding it in another picture."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled

LEVELS = 4
RADIUS = 4
SIDE = 2 * RADIUS + 1
RING = 12
"""How many recent pictures are held."""
NOISE_FLOOR_PX = 0.1
NOISE_CORRELATION = 6.0
"""Neighbouring pixels' errors are far from independent: a patch holds this many times fewer samples."""

Warp = tuple[float, float, float, float]
"""A 2 x 2 matrix, row by row: from an offset in the new picture to the offset in the patch's own."""


class Pictures(NamedTuple):
    """A ring of grey pyramids, each stacked into one array."""

    stacks: Array
    """(RING, rows, width) uint8."""
    levels: Array
    """(LEVELS, 3): each level's first row in the stack, width and height."""
    poses: Array
    """(RING, 4, 4) world from camera."""


def empty_pictures(width: int, height: int) -> Pictures:
    sizes = np.array([(-(-width // 2**level), -(-height // 2**level)) for level in range(LEVELS)])
    rows = np.r_[0, np.cumsum(sizes[:, 1])]
    return Pictures(np.zeros((RING, rows[-1], width), np.uint8), np.c_[rows[:-1], sizes], np.zeros((RING, 4, 4)))


def level_view(pictures: Pictures, slot: int, level: int) -> Array:
    top, width, height = pictures.levels[level]
    return pictures.stacks[slot, top : top + height, :width]


def load_picture(pictures: Pictures, slot: int, image: Array) -> None:
    """Slightly blurred: interpolating a sharp picture pulls matches toward whole pixels, and that adds up to drift."""
    cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3), 0, level_view(pictures, slot, 0))
    for level in range(1, LEVELS):
        cv2.pyrDown(level_view(pictures, slot, level - 1), level_view(pictures, slot, level))


@compiled
def new_patch() -> Array:
    """Room for a patch: its grey values, their two gradients, and the samples they come from."""
    return np.empty((4, SIDE + 2, SIDE + 2), np.float32)


@compiled
def cut(stack: Array, level: Array, x: float, y: float, warp: Warp, patch: Array) -> bool:
    """Fill `patch` from around (x, y) of one level, with zero mean and unit norm. False where that cannot be done."""
    reach_x = (abs(warp[0]) + abs(warp[1])) * (RADIUS + 1)
    reach_y = (abs(warp[2]) + abs(warp[3])) * (RADIUS + 1)
    if not (reach_x <= x < level[1] - 1.01 - reach_x and reach_y <= y < level[2] - 1.01 - reach_y):
        return False
    one = np.uint64(1)  # unsigned indices spare the check for negative ones
    for row in range(SIDE + 2):
        row_x = x + warp[1] * (row - RADIUS - 1) - warp[0] * (RADIUS + 1)
        row_y = y + warp[3] * (row - RADIUS - 1) - warp[2] * (RADIUS + 1) + level[0]
        for column in range(SIDE + 2):
            u, v = row_x + warp[0] * column, row_y + warp[2] * column
            left, top = int(u), int(v)
            a, b = np.float32(u - left), np.float32(v - top)
            i, j = np.uint64(top), np.uint64(left)
            p, q = np.float32(stack[i, j]), np.float32(stack[i, j + one])
            r, s = np.float32(stack[i + one, j]), np.float32(stack[i + one, j + one])
            upper = p + a * (q - p)
            patch[3, row, column] = upper + b * (r + a * (s - r) - upper)

    total = squares = total_x = total_y = 0.0
    for row in range(SIDE):
        for column in range(SIDE):
            value = patch[0, row, column] = patch[3, row + 1, column + 1]
            along_x = patch[1, row, column] = patch[3, row + 1, column + 2] - patch[3, row + 1, column]
            along_y = patch[2, row, column] = patch[3, row + 2, column + 1] - patch[3, row, column + 1]
            total, squares = total + value, squares + value * value
            total_x, total_y = total_x + along_x, total_y + along_y
    spread = squares - total * total / SIDE**2
    if spread < 0.3 * SIDE**2:
        return False
    gain = 1 / math.sqrt(spread)
    for row in range(SIDE):
        for column in range(SIDE):
            patch[0, row, column] = (patch[0, row, column] - total / SIDE**2) * gain
            patch[1, row, column] = (patch[1, row, column] - total_x / SIDE**2) * gain / 2
            patch[2, row, column] = (patch[2, row, column] - total_y / SIDE**2) * gain / 2
    return True


@compiled
def compare(stack: Array, level: Array, x: float, y: float, patch: Array) -> tuple[float, float, float]:
    """The picture around (x, y), normalised, times the patch and its two gradients. The first is -1 off the picture."""
    if not (RADIUS <= x < level[1] - 1 - RADIUS and RADIUS <= y < level[2] - 1 - RADIUS):
        return -1.0, 0.0, 0.0
    a, b = np.float32(x - int(x)), np.float32(y - int(y))
    one, left, top = np.uint64(1), np.uint64(int(x) - RADIUS), np.uint64(int(y) - RADIUS + level[0])
    centre = np.float32(stack[int(y) + level[0], int(x)])  # taken off, to keep float32 sums exact enough
    total = squares = likeness = pull_x = pull_y = np.float32(0)
    for row in range(SIDE):
        i = top + np.uint64(row)
        before = np.float32(stack[i, left]) + b * (np.float32(stack[i + one, left]) - np.float32(stack[i, left]))
        for column in range(SIDE):
            j = left + np.uint64(column) + one
            after = np.float32(stack[i, j]) + b * (np.float32(stack[i + one, j]) - np.float32(stack[i, j]))
            value = before + a * (after - before) - centre
            before = after
            total += value
            squares += value * value
            likeness += value * patch[0, row, column]
            pull_x += value * patch[1, row, column]
            pull_y += value * patch[2, row, column]
    gain = 1 / math.sqrt(max(float(squares - total * total / SIDE**2), 1.0))
    return float(likeness * gain), float(pull_x * gain), float(pull_y * gain)


@compiled
def align(stack: Array, level: Array, x: float, y: float, patch: Array, match: Array) -> float:
    """Slide the patch from (x, y) to its best place, and give the correlation there.

    `match` receives x, y and the upper triangle that whitens an error in them.
    """
    xx = xy = yy = own_x = own_y = np.float32(0)
    for row in range(SIDE):
        for column in range(SIDE):
            value, along_x, along_y = patch[0, row, column], patch[1, row, column], patch[2, row, column]
            xx, xy, yy = xx + along_x * along_x, xy + along_x * along_y, yy + along_y * along_y
            own_x, own_y = own_x + value * along_x, own_y + value * along_y
    # What a shift has in common with a change of contrast says nothing about position.
    hxx, hxy, hyy = float(xx - own_x**2) + 1e-3, float(xy - own_x * own_y), float(yy - own_y**2) + 1e-3
    determinant = hxx * hyy - hxy * hxy
    likeness = -1.0
    for _ in range(8):
        likeness, pull_x, pull_y = compare(stack, level, x, y, patch)
        if likeness <= 0:
            return -1.0
        pull_x, pull_y = pull_x - likeness * float(own_x), pull_y - likeness * float(own_y)
        step_x, step_y = (hyy * pull_x - hxy * pull_y) / determinant, (hxx * pull_y - hxy * pull_x) / determinant
        x, y = x - step_x, y - step_y
        if step_x * step_x + step_y * step_y < 0.03**2:
            break
    noise = NOISE_CORRELATION * 2 * max(1 - likeness, 0.0) / SIDE**2 / determinant
    cxx, cxy, cyy = noise * hyy + NOISE_FLOOR_PX**2, -noise * hxy, noise * hxx + NOISE_FLOOR_PX**2
    sharpness = math.sqrt(cyy / (cxx * cyy - cxy * cxy))
    match[0], match[1], match[2], match[3], match[4] = x, y, sharpness, -sharpness * cxy / cyy, 1 / math.sqrt(cyy)
    return likeness


@compiled
def follow(
    old: Array, new: Array, levels: Array, pixel: Array, warp: Warp, coarsest: int, patch: Array, match: Array
) -> float:
    """Find `pixel` of the old stack in the new one, coarse to fine, from the guess in `match`; give the correlation."""
    x, y, likeness = match[0], match[1], -1.0
    for level in range(coarsest, -1, -1):
        size, likeness = float(1 << level), -1.0
        if cut(old, levels[level], pixel[0] / size, pixel[1] / size, warp, patch):
            likeness = align(new, levels[level], x / size, y / size, patch, match)
            if likeness > 0.5:
                x, y = match[0] * size, match[1] * size
    return likeness

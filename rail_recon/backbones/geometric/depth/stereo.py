"""One frame's depth, from two earlier frames on its line of travel."""

import math

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.geometric.depth.polar import COLUMNS, DOWN, RIGHT, ROWS_PER_E_FOLD, PolarGrid, row_tangents
from rail_recon.backbones.geometric.depth.sky import mark_sky
from rail_recon.backbones.geometric.depth.sweep import MAX_SHIFTS, sweep
from rail_recon.backbones.geometric.depth.texture import Likeness, shifted, texture
from rail_recon.geometry.poses import inverse
from rail_recon.records import DepthMap, Frame, Solution

DEPTH_PIXELS = 480 * 270
NEAREST = 1.05
"""The least depth searched, in camera heights."""
FAR = 8.0
"""The depth, in camera heights, of things that the sky may be expected to border on."""
TYPICAL_DISTANCE = 1.3
"""Of the scene from the line of travel, in camera heights."""
GROUND_BELOW, GROUND_ASIDE = (1.2, 0.85), 2.2
"""Where the ground is expected, in camera heights from the line of travel."""
LEAST_SHIFT = 1.5
"""A match that moved by fewer rows shows only that nothing is near."""
MIN_LIKENESS = 0.3
"""The correlation that a match needs with each of the two earlier frames."""
MOVED_BY = 0.05
"""How much better a match must correlate than the same pixels do: what is fixed to the camera has no depth."""
STILL_SHIFT, STILL_LIKENESS, STILL_MOVED_BY = 3.0, 0.6, 0.1
"""More is asked of a match that hardly moved: so do dirt on the windscreen, and a codec's frozen blocks in the dark."""
SPECK_CELLS = 40
"""An island of matches no larger than this is taken for chance."""


def estimate_depth(key: Solution, near: Solution, far: Solution, height: float) -> DepthMap:
    """`near` lies between `key` and `far`; `height` is the camera's over the ground, in the poses' unit.

    All three are taken to have the key frame's focal length: while that is being estimated, it is the best guess.
    """
    camera = key.frame.camera
    key_from_near, key_from_far = (inverse(key.world_from_camera) @ other.world_from_camera for other in (near, far))
    grid = PolarGrid(camera, key_from_far[:3, 3])
    near_centre, far_centre = (pose[:3, 3] @ grid.camera_from_grid for pose in (key_from_near, key_from_far))
    baseline = -float(far_centre[2])
    search = _Search(grid.rows, baseline / height, float(near_centre[2] / far_centre[2]))

    key_pyramid, near_pyramid, far_pyramid = (_pyramid(solution.frame) for solution in (key, near, far))
    as_key = camera.matrix @ grid.camera_from_grid
    as_near, as_far = (camera.matrix @ pose[:3, :3].T @ grid.camera_from_grid for pose in (key_from_near, key_from_far))
    aside = near_centre[:2] / (TYPICAL_DISTANCE * height)
    shifts, likeness = search.match(
        key=texture(grid.resample(key_pyramid, as_key, range(grid.rows))),
        near=texture(grid.resample(near_pyramid, as_near, search.rows, (aside[0], aside[1]))),
        far=texture(grid.resample(far_pyramid, as_far, search.rows)),
        unmoved=texture(grid.resample(far_pyramid, as_key, range(grid.rows))),
    )

    reduction = min(math.sqrt(DEPTH_PIXELS / (camera.width * camera.height)), 1)
    size = round(camera.width * reduction), round(camera.height * reduction)
    columns, rows, down, along = grid.cells(camera.resized(*size))
    shifts, confidence = (cv2.remap(cells, columns, rows, cv2.INTER_NEAREST) for cells in (shifts, likeness))
    resolved = np.abs(shifts) >= LEAST_SHIFT
    depth = np.divide(baseline, _parallax(shifts) * along, out=np.full_like(shifts, np.inf), where=resolved)
    picture = cv2.resize(key.frame.image, size, interpolation=cv2.INTER_AREA)
    if key.frame.mask is not None:
        usable = cv2.erode(cv2.resize(key.frame.mask, size, interpolation=cv2.INTER_NEAREST), np.ones((5, 5), np.uint8))
        confidence[usable == 0], picture[usable == 0] = 0, 0
    mark_sky(picture, down, FAR * height, depth, confidence)
    depth[confidence == 0] = 0
    return DepthMap(key.frame, depth, confidence)


class _Search:
    """The shifts to try. They are negative when the camera backs away, so that the earlier frames lie ahead of it."""

    def __init__(self, key_rows: int, baseline_heights: float, near_share: float) -> None:
        count = min(math.ceil(ROWS_PER_E_FOLD * math.log1p(abs(baseline_heights) / NEAREST)), MAX_SHIFTS)
        self._sign = 1 if baseline_heights > 0 else -1
        self._shifts = self._sign * np.arange(count, dtype=np.float32)
        self._baseline_heights, self._near_share = baseline_heights, near_share
        self._lead = count if self._sign > 0 else 0
        self.rows = range(-self._lead, key_rows + count + 1 - self._lead)
        """The rows of the earlier frames that the key frame's may meet."""

    def match(self, key: Array, near: Array, far: Array, unmoved: Array) -> tuple[Array, Array]:
        """Each cell's shift toward `far`, and how like its partners it is there: 0 where it is not to be believed."""
        near_rows = np.round(2 * (self._lead - self._near_shifts(self._shifts))).astype(np.int64)
        far_rows = (self._lead - self._shifts).astype(np.int64)
        slopes = np.minimum(np.round(16 * np.abs(_parallax(-self._shifts))), 16).astype(np.int16)
        halves = np.repeat(near, 2, axis=0)
        halves[1:-1:2] = cv2.addWeighted(near[:-1], 0.5, near[1:], 0.5, 0)
        ground = self._ground(len(key))
        found, mutual = sweep(key, halves, far, near_rows, far_rows, slopes, ground)
        shifts = self._sign * _smoothed(found)

        like = Likeness(key)
        like_far = like.to(shifted(far, self._lead - shifts))
        likeness = np.minimum(like_far, like.to(shifted(near, self._lead - self._near_shifts(shifts))))
        moved_by = like_far - like.to(unmoved)
        believed = mutual & (likeness > MIN_LIKENESS) & (moved_by > MOVED_BY)
        plainly_far = (likeness > STILL_LIKENESS) & (moved_by > STILL_MOVED_BY) & (ground[:, 0] < 3 * STILL_SHIFT)
        believed &= (found > STILL_SHIFT) | plainly_far
        quarters = np.where(believed, (4 * found).astype(np.int16), np.int16(-99))
        cv2.filterSpeckles(quarters, -99, SPECK_CELLS, 6)
        return shifts, likeness * (quarters >= 0)

    def _ground(self, rows: int) -> Array:
        """The least and greatest shift (rows, 2, columns) at which a cell would lie on the ground; any, where none."""
        ground = np.empty((rows, 2, COLUMNS), np.int16)
        ground[:, 0], ground[:, 1] = 0, MAX_SHIFTS
        beneath = np.flatnonzero(np.abs(RIGHT) < GROUND_ASIDE * DOWN)
        parallax = self._baseline_heights * row_tangents(range(rows))[:, None] * DOWN[beneath]
        for bound, (below, slack) in enumerate(zip(GROUND_BELOW, (0, 1), strict=True)):
            shifts = np.abs(ROWS_PER_E_FOLD * np.log(np.maximum(1 + parallax / below, 0.01)))
            ground[:, bound, beneath[0] : beneath[-1] + 1] = shifts + slack
        return ground

    def _near_shifts(self, shifts: Array) -> Array:
        near_shifts: Array = ROWS_PER_E_FOLD * np.log(1 + self._near_share * _parallax(shifts))
        return near_shifts


def _parallax(shifts: Array) -> Array:
    """The baseline over the depth along the line of travel."""
    parallax: Array = np.exp(shifts / ROWS_PER_E_FOLD) - 1
    return parallax


def _smoothed(shifts: Array) -> Array:
    """Averaged wherever the surface is even, and left sharp at its edges."""
    shifts = cv2.medianBlur(shifts, 3)
    mean = cv2.blur(shifts, (5, 5))
    return np.where(cv2.blur(cv2.absdiff(mean, shifts), (5, 5)) < 0.6, mean, shifts)


def _pyramid(frame: Frame) -> list[Array]:
    grey = cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)
    half = cv2.pyrDown(grey)
    return [grey, half, cv2.pyrDown(half)]

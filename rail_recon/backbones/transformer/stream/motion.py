"""Whether the vehicle moves, from the pictures alone: a network may take a passing train for its own motion."""

from enum import Enum, auto

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.records import Frame

COLUMNS, ROWS, CELL_PX = 24, 14, 10
MIN_CONTRAST = 2.0
"""Grey levels of deviation, below which a picture shows nothing."""
MIN_TEXTURE = 0.8
"""Grey levels a pixel, in a cell's weakest direction. Rails and cables look the same at any speed, and have none."""
MIN_LIKENESS = 0.9
"""The correlation of a cell that has not moved: about half a pixel of the reduced picture."""
MIN_CELLS, MOVED_SHARE = 4, 0.4
REST_S = 0.3
FIXTURE_RATE = 0.004
"""So slow that the scenery keeps its vote through the last metres before a stop."""


class Motion(Enum):
    MOVED = auto()
    UNCHANGED = auto()
    """Like the last picture that had moved, but not yet for long enough to call it rest."""
    STANDING = auto()
    BLIND = auto()


class MotionWatch:
    """Compares each picture, cell by cell, with the last one that had moved, so that creeping adds up.

    The vehicle's own motion shows to the left, on the track and to the right. Another train shows in one of the three.
    """

    def __init__(self) -> None:
        self._reference: Array | None = None
        self._reference_time_s = 0.0
        self._textured = np.zeros((ROWS, COLUMNS), bool)
        self._fixture = np.zeros((ROWS, COLUMNS))
        """How often each cell stayed the same while the vehicle moved, as the cab and burnt-in text do."""

    def look(self, frame: Frame) -> Motion:
        grey = _reduced(cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)).astype(np.float32)
        # The cells along a large fixture's edge hold some of it too.
        large = cv2.dilate(cv2.erode(self._fixture, np.ones((3, 3), np.uint8)), np.ones((5, 5), np.uint8))
        usable = np.maximum(self._fixture, large) < 0.5
        usable[: ROWS // 2, COLUMNS // 3 : -COLUMNS // 3] = False  # Far ahead little moves but other trains.
        if frame.mask is not None:
            usable &= _cell_means((_reduced(frame.mask) == 0).astype(np.float32)) == 0
        if grey.std() < MIN_CONTRAST:
            return Motion.BLIND
        smooth = cv2.GaussianBlur(grey, (0, 0), 0.8)
        detail = smooth - cv2.blur(smooth, (7, 7))
        textured = _weakest_gradient(smooth) > MIN_TEXTURE
        if self._reference is not None:
            energy = _cell_means(detail * detail) * _cell_means(self._reference * self._reference)
            same = _cell_means(detail * self._reference) > MIN_LIKENESS * np.sqrt(energy)
            shares = _changed_shares(usable & (textured | self._textured), same)
            if np.sum(shares < MOVED_SHARE) >= 2:
                return Motion.STANDING if frame.time_s - self._reference_time_s >= REST_S else Motion.UNCHANGED
            if (shares > MOVED_SHARE / 2).all():  # Else it may be another train, and the scenery would lose its vote.
                self._fixture += FIXTURE_RATE * ((same & textured) - self._fixture)
        self._reference, self._reference_time_s, self._textured = detail, frame.time_s, textured
        return Motion.MOVED


def _changed_shares(voters: Array, same: Array) -> Array:
    """For each third of the picture that has enough cells to tell by."""
    counts, changed = (cells.reshape(ROWS, 3, -1).sum((0, 2)) for cells in (voters, voters & ~same))
    shares: Array = changed[counts >= MIN_CELLS] / counts[counts >= MIN_CELLS]
    return shares


def _reduced(plane: Array) -> Array:
    # Two steps, because OpenCV averages areas quickly only by whole factors.
    size = COLUMNS * CELL_PX, ROWS * CELL_PX
    return cv2.resize(cv2.resize(plane, (4 * size[0], 4 * size[1])), size, interpolation=cv2.INTER_AREA)


def _cell_means(plane: Array) -> Array:
    return cv2.resize(plane, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)


def _weakest_gradient(plane: Array) -> Array:
    """For each cell, the root of the structure tensor's smaller eigenvalue."""
    x, y = (cv2.Sobel(plane, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, yy, xy = _cell_means(x * x), _cell_means(y * y), _cell_means(x * y)
    weakest: Array = np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0))
    return weakest

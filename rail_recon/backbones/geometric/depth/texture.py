"""Pictures reduced to their fine texture, which exposure and shading leave alone, and how alike two of them are."""

import cv2
import numpy as np
from numpy import float32

from rail_recon.arrays import Array, compiled

MID_GREY, TYPICAL_CONTRAST = 128, 32
NOISE = 1.0
"""Grey levels of contrast that are not taken for texture."""
FAINT = 20.0
"""Added to the variance of a texture, so that next to nothing correlates with nothing."""
FINE, COARSE = (5, 5), (11, 11)
"""Sharp pictures match best on fine detail; blurred and compressed ones have only the coarse."""
WINDOW = (9, 9)
LEAST_CHANGE = 0.15
"""The variance of the difference across two rows, as a share of the texture's."""


def texture(picture: Array) -> Array:
    """A grey picture without its local brightness, at one contrast everywhere; uint8 about MID_GREY."""
    grey = picture.astype(float32)
    detail = grey - cv2.addWeighted(cv2.blur(grey, FINE), 0.5, cv2.blur(grey, COARSE), 0.5, 0)
    return _normalised(detail, cv2.blur(np.abs(detail), (7, 7)))


class Likeness:
    """The correlation of a texture with others, in a window about each cell."""

    def __init__(self, reference: Array) -> None:
        self._reference = reference.astype(float32) - MID_GREY
        self._variance = cv2.blur(self._reference**2, WINDOW) + FAINT

    def has_grip(self) -> Array:
        """Whether the texture changes down the columns. An edge that runs along them matches at any shift."""
        change = cv2.blur(cv2.Sobel(self._reference, -1, 0, 1, ksize=1) ** 2, WINDOW)
        grip: Array = change > LEAST_CHANGE * self._variance
        return grip

    def to(self, other: Array) -> Array:
        centred = other.astype(float32) - MID_GREY
        variance = cv2.blur(centred**2, WINDOW) + FAINT
        correlation: Array = cv2.blur(self._reference * centred, WINDOW) / np.sqrt(self._variance * variance)
        return correlation


@compiled
def shifted(picture: Array, row_offsets: Array) -> Array:
    """For each cell of `row_offsets`, the picture so many rows farther down its column."""
    rows, columns = row_offsets.shape
    moved = np.empty((rows, columns), float32)
    for row in range(rows):
        for column in range(columns):
            at = min(max(float32(row) + row_offsets[row, column], float32(0)), float32(len(picture) - 2))
            above = np.uint32(at)
            upper, lower = float32(picture[above, column]), float32(picture[above + np.uint32(1), column])
            moved[row, column] = upper + (at - float32(above)) * (lower - upper)
    return moved


@compiled
def _normalised(detail: Array, contrast: Array) -> Array:
    normalised = np.empty(detail.shape, np.uint8)
    for row in range(len(detail)):
        details, contrasts, greys = detail[row], contrast[row], normalised[row]
        for i in range(len(greys)):
            grey = float32(MID_GREY + 0.5) + float32(TYPICAL_CONTRAST) * details[i] / (contrasts[i] + float32(NOISE))
            greys[i] = np.int32(min(max(grey, float32(0)), float32(255)))
    return normalised

"""Notices a camera that sends the same picture again while the train moves."""

import cv2

from rail_recon.arrays import Array

FROZEN_SHARE = 0.12
"""Of the usual change between two pictures. Compression leaves a little in a repeated one."""


class FreezeWatch:
    def __init__(self) -> None:
        self._last: Array | None = None
        self._usual_change = 0.0
        self._is_frozen = False

    def is_frozen(self, grey: Array, *, could_stand: bool) -> bool:
        """A picture that stops changing when the train cannot have stopped is frozen until it changes again."""
        change = 0.0 if self._last is None else cv2.norm(grey, self._last, cv2.NORM_L1)
        self._is_frozen = change < FROZEN_SHARE * self._usual_change and (self._is_frozen or not could_stand)
        if not self._is_frozen:
            self._last = grey.copy()
            self._usual_change += 0.2 * (min(change, 2 * self._usual_change or change) - self._usual_change)
        return self._is_frozen

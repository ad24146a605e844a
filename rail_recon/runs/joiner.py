"""Pairs each depth map with its frame's placement, whichever comes first, in bounded memory."""

import logging
from collections import OrderedDict, deque

import numpy as np

from rail_recon.records import DepthMap, Keyframe, Placement, Tracking

MAX_WAITING_PLACEMENTS = 2048
MAX_WAITING_DEPTH_BYTES = 640 << 20
"""Room for the depth maps of a whole start-up, whose placements all come with the first scale."""

log = logging.getLogger(__name__)


class Joiner:
    """Both kinds come in the order of their stamps, and any may be lost on the way."""

    def __init__(self) -> None:
        # Apart, so that a long stop does not push out the frames before it, whose depth may still be due.
        self._moving: OrderedDict[int, Placement] = OrderedDict()
        self._standing: OrderedDict[int, Placement] = OrderedDict()
        self._depths: deque[DepthMap] = deque()
        self._overflowed = False

    def add_placement(self, placement: Placement) -> Keyframe | None:
        waiting = self._standing if placement.tracking is Tracking.STANDING else self._moving
        waiting[placement.stamp_ns] = placement
        if len(waiting) > MAX_WAITING_PLACEMENTS:
            waiting.popitem(last=False)
        while self._depths and self._depths[0].frame.stamp_ns <= placement.stamp_ns:
            if keyframe := self._join(self._depths.popleft()):
                return keyframe
        return None

    def add_depth(self, depth: DepthMap) -> Keyframe | None:
        if keyframe := self._join(depth):
            return keyframe
        self._depths.append(depth)
        size = depth.frame.image.nbytes + depth.depth.nbytes + depth.confidence.nbytes
        if len(self._depths) * size > MAX_WAITING_DEPTH_BYTES:
            self._depths.popleft()
            if not self._overflowed:
                log.warning("Depth maps keep coming without poses: the oldest are dropped, and their track unobserved.")
            self._overflowed = True
        return None

    def _join(self, depth: DepthMap) -> Keyframe | None:
        stamp_ns = depth.frame.stamp_ns
        placement = self._moving.pop(stamp_ns, None) or self._standing.pop(stamp_ns, None)
        if placement is None:
            return None
        depth_m = depth.depth * np.float32(placement.metres_per_unit)
        return Keyframe(placement, depth.frame.image, depth_m, depth.confidence)

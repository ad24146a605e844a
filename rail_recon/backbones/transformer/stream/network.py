"""What the backbone asks of a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from rail_recon.arrays import Array
from rail_recon.records import Frame

Features = TypeVar("Features")

SEAM_FRAMES = 2
"""The anchors that need a prediction at a refresh: the last keyframe, which both contexts know, and the new frame."""


@dataclass(frozen=True)
class Prediction:
    """A network's answer for one picture, in its context's own frame of reference and unit."""

    context_from_camera: Array
    focal_px: float
    """In the frame's pixels. The network takes the principal point to be the picture's centre."""
    depth: Array
    """(h, w) float32 along the optical axis, covering the whole picture."""
    confidence: Array
    """(h, w) float32: 1 and up, or 0 where the network did not look."""


class Network(Protocol[Features]):
    name: str
    anchors: int
    """How many frames should start a context."""
    capacity: int | None
    """How many frames a context can keep, anchors included. None if the network renews it by itself."""
    metric: bool
    """Whether its unit is meant to be the metre."""

    def encode(self, frame: Frame) -> Features:
        """What the network makes of a picture alone. It may return before the work is done."""

    def start(self, anchors: Sequence[Features], skip: int = 0) -> list[Prediction]:
        """Drop the context and make a new one. The first `skip` anchors get no prediction."""

    def step(self, features: Features, window: int) -> Prediction:
        """Solve a frame against the context, with the `window` most recent kept frames in full."""

    def keep(self) -> None:
        """Add the frame of the last step to the context."""

"""What the reconstruction stage asks of a backbone."""

from collections.abc import Iterator
from typing import Protocol

from rail_recon.records import Decision, DepthMap, Frame, Solution


class Backbone(Protocol):
    name: str

    def estimate(self, frame: Frame) -> Iterator[Solution]:
        """Solve a rectified frame from the context. Every frame gets one solution, in order and in one world.

        A backbone that starts up on several frames together yields nothing at first and catches up later.
        The caller answers each solution with `commit` before it takes the next.
        """

    def commit(self, decision: Decision) -> None:
        """Keep the frame just solved or drop it, and set the window for the next."""

    def finish(self) -> Iterator[Solution]:
        """Solve the frames still held back, as `estimate` does."""

    def depth_maps(self, *, wait: bool = False) -> list[DepthMap]:
        """The depth maps completed since the last call, in order; with `wait`, also those still in the making."""

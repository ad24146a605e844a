"""Carrying an interrupted run on: the stages start afresh at its last frame, and their world is joined to its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import inverse
from rail_recon.records import Frame, Placement


def frames_from(frames: Iterable[Frame], last: Placement) -> Iterator[Frame]:
    """From the last frame stored, with the focal length that the run had learnt."""
    for frame in frames:
        if frame.index == last.index and frame.stamp_ns != last.stamp_ns:
            raise RailReconError("this is not the recording that the run was made from: its time stamps differ")
        if frame.index >= last.index:
            yield replace(frame, camera=last.camera) if frame.camera.focal_sigma > last.camera.focal_sigma else frame


class Seam:
    def __init__(self, last: Placement | None) -> None:
        self._last = last
        self._first: Placement | None = None

    def join(self, placement: Placement) -> Placement:
        last = self._last
        if last is None:
            return placement
        first = self._first = self._first or placement
        return replace(
            placement,
            world_from_camera=last.world_from_camera @ inverse(first.world_from_camera) @ placement.world_from_camera,
            chainage_m=last.chainage_m + placement.chainage_m - first.chainage_m,
        )

"""What the keyframes saw of a stretch, in the track's own coordinates: chainage, metres to the left, height."""

from dataclasses import dataclass, fields

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.geometry.poses import inverse
from rail_recon.survey.envelope import Envelope, widening_m
from rail_recon.survey.legs import SIGHT_M, Stretch
from rail_recon.survey.views import AGREES, SEEN_THROUGH, View

STRIDE = 2
COARSEST_PIXEL_M = 0.05
"""A keyframe is believed as far as a pixel of its depth is this small: farther off, it would overlook a branch."""
KEENER = 1.8
"""A view more than this many times as far from a point may overlook it, and does not speak against it."""
AROUND_M = 1.0
"""Points are gathered this far outside the envelope, to see what an object belongs to."""


@dataclass(frozen=True)
class Sightings:
    """Surface points in and around the envelope; all arrays have a row for each."""

    world: Array
    track: Array
    metre: Array
    """Counts the stretch's metres from 0."""
    view: Array
    """The index of the stretch's view that saw the point."""
    pixel: Array
    """In that view's depth map."""
    depth_m: Array
    area_m2: Array
    """What the point stands for, seen from its view."""
    confirmations: Array
    """How many other views saw a surface there."""
    refutations: Array
    """How many saw through it."""

    @property
    def side(self) -> Array:
        """0 on the left, 1 on the right."""
        return (self.track[:, 1] < 0).astype(int)

    def __getitem__(self, chosen: Array) -> "Sightings":
        """By a mask or by indices."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Sightings(*(getattr(self, field.name).take(indices, axis=0) for field in fields(self)))

    def __len__(self) -> int:
        return len(self.view)


def sight_m(view: View) -> float:
    return min(COARSEST_PIXEL_M * float(view.lens[0]), SIGHT_M)


def gather_sightings(stretch: Stretch, envelope: Envelope) -> Sightings:
    track_from_world = inverse(stretch.world_from_track)
    low_m, high_m = envelope.heights_m("margin")
    half_width_m = envelope.widest_m("margin") + widening_m(stretch.curvature).max()
    box = np.array([half_width_m + AROUND_M, low_m - 0.25, high_m + AROUND_M / 2])
    parts = []
    for index, view in enumerate(stretch.views):
        world, pixels, depths = view.samples(STRIDE, sight_m(view))
        track, near = _to_track(world, depths + (view.placement.chainage_m - stretch.first_m), track_from_world, box)
        parts.append((world[near], track, np.full(len(near), index), pixels[near], depths[near]))
    world, track, seen_by, pixels, depths = (np.concatenate(column) for column in zip(*parts, strict=True))
    metres = track[:, 0].astype(int)
    track[:, 0] += stretch.first_m
    areas = (STRIDE * depths / np.array([view.lens[0] for view in stretch.views])[seen_by]) ** 2
    confirmations, refutations = np.zeros((2, len(world)), np.int8)
    for index, view in enumerate(stretch.views):
        verdicts, _ = view.testify(world, 1.25 * sight_m(view))
        confirmations += (verdicts == AGREES) & (seen_by != index)
        refutations += (verdicts == SEEN_THROUGH) & (track[:, 0] - view.placement.chainage_m < KEENER * depths)
    return Sightings(world, track, metres, seen_by, pixels, depths, areas, confirmations, refutations)


@compiled
def _to_track(points: Array, guesses_m: Array, track_from_world: Array, box: Array) -> tuple[Array, Array]:
    """The points inside the box (half-width, lowest, highest) along the stretch, and which they are."""
    track, near = np.empty((len(points), 3)), np.empty(len(points), np.int64)
    count, last = 0, len(track_from_world) - 1
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        along, metre = float(guesses_m[i]), 0
        if not -5 < along < last + 5:
            continue
        for _ in range(3):
            metre = min(max(int(along), 0), last)
            m = track_from_world[metre]
            along = metre + 0.5 + m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
            if int(along) == metre:
                break
        m = track_from_world[metre]
        left = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
        height = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        if 0 <= along < last + 1 and abs(left) < box[0] and box[1] < height < box[2]:
            track[count, 0], track[count, 1], track[count, 2], near[count] = along, left, height, i
            count += 1
    return track[:count], near[:count]

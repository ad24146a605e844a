"""What the keyframes saw of a stretch, in the track's own coordinates: chainage, metres to the left, height."""

from dataclasses import dataclass, fields

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.geometry.poses import inverse
from rail_recon.survey.envelope import Envelope, widening_m
from rail_recon.survey.legs import SIGHT_M, Stretch, is_certain
from rail_recon.survey.views import AGREES, SEEN_THROUGH, View

CELL_M = 0.2
"""The pitch at which the cross-section is probed for empty space."""
SLICES = 2
"""Cross-sections in each metre."""
COARSEST_PIXEL_M = 0.05
"""A keyframe is believed as far as a pixel of its depth is this small: farther off, it would overlook a branch."""
AROUND_M = 1.0
"""Points are gathered this far outside the envelope, to see what an object belongs to."""


@dataclass(frozen=True)
class Sightings:
    """Surface points in and around the envelope; all arrays have a row for each."""

    world: Array
    track: Array
    view: Array
    """The index of the stretch's view that saw the point."""
    pixel: Array
    """In that view's depth map."""
    depth_m: Array
    confirmations: Array
    """How many other views saw a surface there."""
    refutations: Array
    """How many saw through it."""

    def __getitem__(self, chosen: Array) -> "Sightings":
        return Sightings(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.view)


@dataclass(frozen=True)
class Space:
    lefts_m: Array
    heights_m: Array
    empty: Array
    """(metres x SLICES, heights, lefts) bool: whether a ray was seen to pass through."""


def sight_m(view: View) -> float:
    return min(COARSEST_PIXEL_M * float(view.lens[0]), SIGHT_M)


def gather_sightings(stretch: Stretch, envelope: Envelope) -> Sightings:
    track_from_world = inverse(stretch.world_from_track)
    low_m, high_m = envelope.heights_m("margin")
    box = np.array([_half_width_m(stretch, envelope) + AROUND_M, low_m - 0.25, high_m + AROUND_M / 2])
    parts = []
    for index, view in enumerate(stretch.views):
        world, pixels, depths = view.samples(2, sight_m(view))
        track, near = _to_track(world, depths + (view.placement.chainage_m - stretch.first_m), track_from_world, box)
        parts.append((world[near], track, np.full(len(near), index), pixels[near], depths[near]))
    world, track, seen_by, pixels, depths = (np.concatenate(column) for column in zip(*parts, strict=True))
    track[:, 0] += stretch.first_m
    confirmations, refutations = np.zeros((2, len(world)), np.int8)
    for index, view in enumerate(stretch.views):
        verdicts, _ = view.testify(world, 1.25 * sight_m(view))
        confirmations += (verdicts == AGREES) & (seen_by != index)
        refutations += verdicts == SEEN_THROUGH
    return Sightings(world, track, seen_by, pixels, depths, confirmations, refutations)


def probe_space(stretch: Stretch, envelope: Envelope) -> Space:
    """A view counts for a metre only if every pose between the two was certain."""
    across = int(np.ceil(_half_width_m(stretch, envelope) / CELL_M))
    lefts = (np.arange(-across, across) + 0.5) * CELL_M
    low_m, high_m = envelope.heights_m("margin")
    heights = np.arange(low_m + CELL_M / 2, high_m + CELL_M / 2, CELL_M)
    empty = np.zeros((len(stretch.certain) * SLICES, len(heights), len(lefts)), bool)
    for view in stretch.views:
        if is_certain(view.placement):
            first = max(int(view.placement.chainage_m - stretch.first_m), 0)
            stop = first + int(np.argmin(np.r_[stretch.certain[first:], False]))
            camera_from_track = view.camera_from_world @ stretch.world_from_track[first:stop]
            part = empty[first * SLICES : stop * SLICES]
            _probe(view.depth_m, view.lens, camera_from_track, lefts, heights, sight_m(view), part)
    return Space(lefts, heights, empty)


def _half_width_m(stretch: Stretch, envelope: Envelope) -> float:
    return envelope.widest_m("margin") + float(widening_m(stretch.curvature).max())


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


@compiled
def _probe(
    depth_m: Array, lens: Array, camera_from_track: Array, lefts: Array, heights: Array, farthest_m: float, empty: Array
) -> None:
    rows, columns = depth_m.shape
    for index in range(len(empty)):
        m = camera_from_track[index // SLICES]
        ahead = (index % SLICES + 0.5) / SLICES - 0.5
        if not 0 < m[2, 3] < farthest_m + 2:
            continue
        for j, up in enumerate(heights):
            for k, left in enumerate(lefts):
                z = m[2, 0] * ahead + m[2, 1] * left + m[2, 2] * up + m[2, 3]
                if empty[index, j, k] or not 1 < z < farthest_m:
                    continue
                u = (m[0, 0] * ahead + m[0, 1] * left + m[0, 2] * up + m[0, 3]) / z * lens[0] + lens[2] + 0.5
                v = (m[1, 0] * ahead + m[1, 1] * left + m[1, 2] * up + m[1, 3]) / z * lens[1] + lens[3] + 0.5
                if 0 <= u < columns and 0 <= v < rows:
                    empty[index, j, k] = depth_m[int(v), int(u)] > 1.02 * z

"""Where the envelope was seen to be empty: rays passed through it and met something beyond, or the sky."""

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.survey.envelope import Envelope, widening_m
from rail_recon.survey.evidence import Sightings, sight_m
from rail_recon.survey.legs import Stretch

CELL_M = 0.2
"""The pitch at which a cross-section is probed."""
SLICES = 2
"""Cross-sections in each metre."""
MOST_UNSEEN = 0.08
"""The share of a half cross-section's probes that may go unanswered, if no four of them form a square."""
BODY_HALF_WIDTH_M, BODY_HEIGHT_M = 1.0, 3.5
MOST_UNSEEN_IN_BODY = 0.6
"""Less is asked where the vehicle's own body went: what moves least in the picture lies there, nothing rigid can have
stood there, and a branch must cross the rest of the envelope to get there."""
PLATFORM_HEIGHT_M = 1.3
"""A structure no higher than this is taken to stand on the ground, with nothing to see beneath it."""


def seen_empty(stretch: Stretch, envelope: Envelope, structures: Sightings) -> Array:
    """(metres, 2) for the left and the right. The margin need not be seen in or behind a structure."""
    widening = widening_m(stretch.curvature)
    laterals = np.arange(CELL_M / 2, envelope.widest_m("margin") + widening.max(), CELL_M)
    low_m, high_m = envelope.heights_m("margin")
    heights = np.arange(low_m + CELL_M / 2, high_m + CELL_M / 2, CELL_M).clip(max=high_m - 0.01)
    lefts = np.r_[laterals, -laterals]
    empty = _probed(stretch, lefts, heights).reshape(-1, SLICES, len(heights), 2, len(laterals))

    # Axes from here on: metre, slice, height, side, lateral.
    widened = laterals - widening[:, None, None, :, None]
    in_profile = widened < envelope.half_width_m("profile", heights)[:, None, None]
    in_margin = widened < envelope.half_width_m("margin", heights)[:, None, None]
    before_structures = laterals < _faces_m(structures, len(widening), heights)[:, None, :, :, None] - CELL_M
    in_body = (laterals < BODY_HALF_WIDTH_M) & (heights < BODY_HEIGHT_M)[:, None, None]
    wanted = in_profile | (in_margin & before_structures)
    unseen = wanted & ~in_body & ~empty
    pairs = unseen[:, :, 1:] & unseen[:, :, :-1]
    holes = (pairs[..., 1:] & pairs[..., :-1]).any(axis=(1, 2, 4))
    few = _few_unseen(wanted & ~in_body, empty, MOST_UNSEEN) & _few_unseen(wanted & in_body, empty, MOST_UNSEEN_IN_BODY)
    observed: Array = ~holes & few
    return observed


def _few_unseen(wanted: Array, empty: Array, share: float) -> Array:
    few: Array = (wanted & ~empty).sum(axis=(2, 4)).max(axis=1) <= share * wanted.sum(axis=(1, 2, 4))
    return few


def _faces_m(structures: Sightings, metres: int, heights: Array) -> Array:
    """(metres, heights, 2): the lateral distance of the nearest structure, here or in a neighbouring cell."""
    faces = np.full((metres + 2, len(heights) + 2, 2), np.inf)
    levels = np.clip(np.round((structures.track[:, 2] - heights[0]) / CELL_M).astype(int), -1, len(heights))
    np.minimum.at(faces, (structures.metre + 1, levels + 1, structures.side), np.abs(structures.track[:, 1]))
    low = np.count_nonzero(heights < PLATFORM_HEIGHT_M) + 1
    faces[:, low - 1 :: -1] = np.minimum.accumulate(faces[:, low - 1 :: -1], axis=1)
    faces = np.minimum.reduce([faces[:-2], faces[1:-1], faces[2:]])
    nearest: Array = np.minimum.reduce([faces[:, :-2], faces[:, 1:-1], faces[:, 2:]])
    return nearest


def _probed(stretch: Stretch, lefts: Array, heights: Array) -> Array:
    """(metres x SLICES, heights, lefts). A view counts for a metre only if every pose between the two was certain."""
    empty = np.zeros((len(stretch.metric) * SLICES, len(heights), len(lefts)), bool)
    for view, certain_to_m in zip(stretch.views, stretch.certain_to_m, strict=True):
        metres = int(max(certain_to_m - stretch.first_m, 0))
        camera_from_track = view.camera_from_world @ stretch.world_from_track[:metres]
        _probe(
            view.depth_m,
            view.lens,
            camera_from_track,
            lefts,
            heights,
            sight_m(view),
            1 + 1.5 * view.depth_sigma,
            empty[: metres * SLICES],
        )
    return empty


@compiled
def _probe(
    depth_m: Array,
    lens: Array,
    camera_from_track: Array,
    lefts: Array,
    heights: Array,
    farthest_m: float,
    beyond: float,
    empty: Array,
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
                    empty[index, j, k] = depth_m[int(v), int(u)] > beyond * z

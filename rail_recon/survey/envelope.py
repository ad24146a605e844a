"""The space that must stay empty: a profile, widened in curves, inside a vegetation margin."""

from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from rail_recon.arrays import Array
from rail_recon.config import SurveySettings
from rail_recon.survey.profile_file import read_profile

Zone = Literal["profile", "margin"]

_LOWER_PART = [(1.620, 0.400), (1.620, 1.170), (1.645, 1.170)]
PROFILES = {
    "GA": [*_LOWER_PART, (1.645, 3.250), (1.360, 3.880), (1.090, 4.080), (0.545, 4.350)],
    "GB": [*_LOWER_PART, (1.645, 3.250), (1.360, 4.110), (0.545, 4.350)],
    "GC": [*_LOWER_PART, (1.645, 3.550), (1.540, 4.700)],
}
"""The kinematic reference profiles of EN 15273, as (half-width, height) in metres."""

TIGHTEST_RULED_RADIUS_M = 150.0
"""The rules end here. Tighter curves are widened as this one is."""
_STEP_M = 1e-6
"""A horizontal edge rises by this much, so that the half-width is a function of height."""


def widening_m(curvature: Array | float) -> Array:
    """What a curve adds to the half-width, (..., 2) on the left and on the right. Curvature is positive to the left."""
    bend = np.minimum(np.abs(curvature), 1 / TIGHTEST_RULED_RADIUS_M)
    inside, outside = np.maximum(3.75 * bend, 50 * bend - 0.185), np.maximum(3.75 * bend, 60 * bend - 0.225)
    to_left = np.asarray(curvature) > 0
    return np.stack([np.where(to_left, inside, outside), np.where(to_left, outside, inside)], axis=-1)


class Envelope:
    """Each zone is held as its edge on straight track: (N, 2) half-widths at rising heights."""

    def __init__(self, settings: SurveySettings) -> None:
        built_in = PROFILES.get(settings.profile.upper())
        half = np.array(built_in) if built_in else read_profile(Path(settings.profile))
        polygon = np.array([(0, half[0, 1]), *half, (0, half[-1, 1])])
        profile = _outer_edge([polygon])
        self._edges = {"profile": profile, "margin": _outer_edge([polygon, *_margin_polygons(profile, settings)])}

    def heights_m(self, zone: Zone) -> tuple[float, float]:
        """The lowest and the highest."""
        return float(self._edges[zone][0, 1]), float(self._edges[zone][-1, 1])

    def widest_m(self, zone: Zone) -> float:
        """The greatest half-width on straight track."""
        return float(self._edges[zone][:, 0].max())

    def half_width_m(self, zone: Zone, heights_m: Array) -> Array:
        """On straight track; minus infinity above and below the zone."""
        widths, heights = self._edges[zone].T
        half_widths: Array = np.interp(heights_m, heights, widths, left=-np.inf, right=-np.inf)
        return half_widths

    def outline(self, zone: Zone, curvature: float = 0.0) -> Array:
        """The corners (N, 2) as metres to the left and height: up the left side and down the right."""
        edge = self._edges[zone]
        left, right = widening_m(curvature)
        return np.concatenate([edge + np.array([left, 0]), (edge * (-1, 1) - (right, 0))[::-1]])


def _margin_polygons(profile: Array, settings: SurveySettings) -> list[Array]:
    """What each of the profile's edges sweeps as it is pushed out and up by the margins, from the margin's start on."""
    floor = settings.margin_from_m
    edge = profile if floor >= profile[0, 1] else np.array([(profile[0, 0], floor), *profile])
    swept = []
    for low, high in pairwise(edge):
        lift = np.array([0, settings.top_margin_m])
        swept.append(np.array([low, high, high + lift, low + lift]))
    widened = _outer_edge(swept) + np.array([settings.side_margin_m, 0])
    above = widened[widened[:, 1] > floor]
    if not len(above):
        return []
    start = (np.interp(floor + _STEP_M, widened[:, 1], widened[:, 0]), floor)
    return [np.array([(0, floor), start, *above, (0, above[-1, 1])])]


def _outer_edge(polygons: list[Array]) -> Array:
    """The greatest half-width that any of the closed polygons reaches at each height."""
    starts = np.concatenate(polygons).round(5)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]).round(5)
    rising = starts[:, 1] != ends[:, 1]
    starts, ends = starts[rising], ends[rising]
    levels = np.unique(np.r_[starts[:, 1], ends[:, 1]])
    heights = np.stack([levels - _STEP_M / 2, levels + _STEP_M / 2], axis=1).ravel()[1:-1]
    share = (heights[:, None] - starts[:, 1]) / (ends[:, 1] - starts[:, 1])
    crossings = np.where((share >= 0) & (share <= 1), starts[:, 0] + share * (ends[:, 0] - starts[:, 0]), 0)
    edge = np.c_[crossings.max(axis=1).round(5), heights]
    edge[[0, -1], 1] = levels[[0, -1]]
    repeated: Array = np.r_[False, np.abs(np.diff(edge, axis=0)).max(axis=1) < 1e-4]
    corners: Array = edge[~repeated]
    return corners

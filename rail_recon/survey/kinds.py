"""Tells vegetation from structures. A thing is a structure only on proof: what proves nothing stays unknown."""

import numpy as np

from rail_recon.arrays import Array
from rail_recon.survey.cells import Cells
from rail_recon.survey.looks import GREEN_OVER_BLUE, GREEN_OVER_RED, SMOOTH, SPECKLE, STRAIGHTNESS, UPRIGHT

UNKNOWN, STRUCTURE, VEGETATION, WALL_OR_HEDGE = range(4)
"""The last is an even surface in pictures too blurred to show leaves: no finding in the margin, and yet not clear."""

LEAF_GREEN = 0.24
"""Of green over blue. Green paint is bluer."""
TANGLED, STRAIGHT, RULED = 0.45, 0.62, 0.75
LEAFY_SPECKLE, LEAFY_SHARE = 0.05, 0.25
"""Speckle is leaves only where this share of all that is near has it: a stain on a wall is not."""
EVEN_M = 0.065
"""The scatter about a plane along the track that depth's own noise explains."""
RUN_REACH = (5, 1, 1)
"""In cells: a surface must run evenly for nearly three metres."""
RUN_SPREAD_M = 0.45
ATTACHED_REACH = (3, 2, 2)
"""In cells: what lies this near to an even surface is its edge, its fittings or its noise."""
SHORTEST_WALL_M = 4.0
POST_LENGTH_M, MAST_HEIGHT_M = 2.0, 2.0
POST_UPRIGHT, MOSTLY_BUILT = 0.3, 0.6
"""Shares of a thing's points: at upright edges; and at those or on smooth faces."""


def classify(track: Array, looks: Array, sharp: Array, weights: Array, cells: Cells) -> Array:
    """The kind of each point (N, 3), from its `looks` and its neighbours'; `cells` holds the same points.

    `sharp` says of each point whether its picture would have shown leaves as speckle.
    """
    own = cells.sums(np.c_[looks, sharp, np.ones(len(looks))] * weights[:, None])
    sums = cells.around(own)
    look = sums[:, :-1] / sums[:, -1:]
    leaf_green = (look[:, GREEN_OVER_BLUE] > LEAF_GREEN) & (look[:, GREEN_OVER_RED] > -0.03)
    leaf_green &= look[:, STRAIGHTNESS] < STRAIGHT
    leafy = (look[:, SPECKLE] > LEAFY_SPECKLE) & (look[:, STRAIGHTNESS] < TANGLED)
    total, speckled = cells.around(own[:, -1:] * np.c_[np.ones(len(leafy)), leafy], ATTACHED_REACH).T
    leafy &= speckled > LEAFY_SHARE * total
    even = _runs_evenly(track, weights, cells)

    kinds = np.full(len(cells), UNKNOWN)
    plain = even & ~leaf_green & ~leafy
    kinds[cells.near(even & ~leaf_green, ATTACHED_REACH)] = WALL_OR_HEDGE
    proven = plain & ((look[:, -1] > 0.5) | (look[:, STRAIGHTNESS] > RULED))
    kinds[cells.near(proven, ATTACHED_REACH) & ~leafy] = STRUCTURE
    kinds[leaf_green | (leafy & ~even)] = VEGETATION
    kinds = kinds[cells.of_point]
    for thing in cells.objects((kinds != STRUCTURE) & ~leaf_green[cells.of_point]):
        low, high = np.percentile(track[thing], (3, 97), axis=0)
        length_m, width_m, height_m = high - low
        upright = np.average(looks[thing, UPRIGHT], weights=weights[thing])
        smooth = np.average(looks[thing, SMOOTH] * sharp[thing], weights=weights[thing])
        post = upright > POST_UPRIGHT and length_m < POST_LENGTH_M
        if post and height_m > max(MAST_HEIGHT_M, 2.5 * width_m):
            kinds[thing] = STRUCTURE  # even where speckled: a lattice against trees is as speckled as they are
        elif post or upright + smooth > MOSTLY_BUILT:
            kinds[thing[kinds[thing] != VEGETATION]] = STRUCTURE
        elif upright > POST_UPRIGHT:  # a row of posts, or of saplings
            kinds[thing[kinds[thing] == UNKNOWN]] = WALL_OR_HEDGE
        elif length_m < SHORTEST_WALL_M:
            kinds[thing[kinds[thing] == WALL_OR_HEDGE]] = UNKNOWN
    return kinds


def _runs_evenly(track: Array, weights: Array, cells: Cells) -> Array:
    """Whether each cell lies in a thin sheet that runs along the track: a wall, a fence, a platform, a wire."""
    along, left, up = (track - track[:1]).T
    moments = np.c_[np.ones(len(track)), along, left, up, along**2, left**2, up**2, left * up] * weights[:, None]
    sums = cells.around(cells.sums(moments), RUN_REACH)
    along, left, up, along_along, left_left, up_up, left_up = (sums[:, 1:] / sums[:, :1]).T
    wide, tall, skew = left_left - left**2, up_up - up**2, left_up - left * up
    thinnest = (wide + tall - np.hypot(wide - tall, 2 * skew)) / 2
    even: Array = (thinnest < EVEN_M**2) & (along_along - along**2 > RUN_SPREAD_M**2)
    return even

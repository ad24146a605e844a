"""A band of rows, averaged along the rails into one cross-section, and the rail heads that stand out in it.

Averaging along the course keeps what runs with the track and fades ballast and sleepers. A step of the cross-section is
a hundredth of the pair's width, so a head is about five steps wide at any distance.
"""

import numpy as np

from rail_recon.arrays import Array, compiled

STEPS_PER_WIDTH = 100
MIN_STEP_PX = 0.4
MARGIN = 32
"""Steps kept outside each rail."""
REACH = 8
"""A head is compared with the darkest place within this many steps on each side."""
MAX_ROWS = 16
FLICKER = 1.0
"""A head is even along its length, so brightness that varies along the band is discounted by this many sigmas."""


@compiled
def cross_section(grey: Array, mask: Array, rows: Array, columns: Array, steps: int, polarity: int) -> Array:
    """(2, steps + 2 MARGIN + 1): the steady brightness, to find heads in, and the light, to place them in.

    `rows` (3,) and `columns` (3, 2) give the band's lower edge, middle and upper edge. Heads are peaks for either
    polarity. Places that are mostly masked or outside the picture are NaN.
    """
    count = steps + 2 * MARGIN + 1
    sums = np.zeros((3, count))
    first, last = max(int(rows[2] + 1), 0), min(int(rows[0] + 0.5), grey.shape[0] - 1)
    used = 0
    for row in range(first, last + 1, 1 + max(last - first, 0) // MAX_ROWS):
        along = (row - rows[1]) / (rows[0] - rows[2])
        lower, upper = along * (2 * along + 1), along * (2 * along - 1)
        left = lower * columns[0, 0] + (1 - lower - upper) * columns[1, 0] + upper * columns[2, 0]
        step = (lower * columns[0, 1] + (1 - lower - upper) * columns[1, 1] + upper * columns[2, 1] - left) / steps
        used += 1
        for i in range(count):
            x = left + (i - MARGIN) * step
            if 0 <= x < grey.shape[1] - 1 and (mask.size == 0 or mask[row, int(x)]):
                before = float(grey[row, int(x)])
                value = before + (grey[row, int(x) + 1] - before) * (x - int(x))
                sums[0, i] += value
                sums[1, i] += value * value
                sums[2, i] += 1
    for i in range(count):
        weight = sums[2, i] if 2 * sums[2, i] > used else np.nan
        mean, light = sums[0, i] / weight, sums[1, i] / weight
        # A lens blurs light, which is about the square of a pixel's value; edges in the values lean toward the dark.
        sums[0, i], sums[1, i] = polarity * mean - FLICKER * np.sqrt(abs(light - mean * mean)), polarity * light
    return sums[:2]


@compiled
def clutter(steady: Array) -> float:
    """The usual contrast of head-sized detail, in grey levels. Taking roots keeps the heads from counting for much."""
    roots, level, count = 0.0, 0.0, 0
    for i in range(4, len(steady) - 4):
        contrast = abs(steady[i] - (steady[i - 4] + steady[i + 4]) / 2)
        if contrast >= 0:
            roots += np.sqrt(contrast)
            level += abs(steady[i])
            count += 1
    return (roots / count) ** 2 + 0.3 + 0.003 * level / count if count else np.inf


@compiled
def head_contrast(steady: Array, peak: int) -> float:
    """How far a strip that peaks here stands above the lower ground on both its sides; 0 if none does."""
    if not (steady[peak + 1] > steady[peak - 2] and steady[peak - 1] >= steady[peak + 2]):
        return 0.0
    left, right = steady[peak], steady[peak]
    for k in range(1, REACH + 1):
        if np.isnan(steady[peak - k] + steady[peak + k]):
            return 0.0
        left, right = min(left, steady[peak - k]), min(right, steady[peak + k])
    return float((steady[peak - 1] + steady[peak] + steady[peak + 1]) / 3 - max(left, right))


@compiled
def flank(steady: Array, place: int) -> tuple[float, float]:
    """The rise of an edge that is steepest between this step and the next, or 0; and where it is steepest."""
    before, rise, after = (
        steady[place] - steady[place - 1],
        steady[place + 1] - steady[place],
        steady[place + 2] - steady[place + 1],
    )
    if not (rise * (rise - before) > 0 and rise * (rise - after) >= 0):
        return 0.0, 0.0
    return steady[place + 3] - steady[place - 2], place + 0.5 + (after - before) / (2 * rise - before - after) / 2


@compiled
def head_edge(light: Array, peak: int, way: int) -> float:
    """Where the strip falls most steeply, in steps. Unlike its centroid, this is not pulled by what lies beside it."""
    moment, total, steepest = 0.0, 1e-9, 0.0
    for k in range(REACH):
        fall = light[peak + way * k] - light[peak + way * (k + 1)]
        if k > 2 and fall < 0.2 * steepest and light[peak] - light[peak + way * k] > 0.4 * abs(light[peak]):
            break
        steepest = max(steepest, fall)
        weight = max(fall, 0.0) ** 3
        moment += weight * (k + 0.5)
        total += weight
    return peak + way * moment / total

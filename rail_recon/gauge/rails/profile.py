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
MAX_ROWS = 12


@compiled
def cross_section(grey: Array, mask: Array, rows: Array, columns: Array, steps: int) -> Array:
    """Mean brightness at steps + 2 MARGIN + 1 places; NaN where most of the band is masked or outside the picture.

    `rows` (3,) and `columns` (3, 2) give the band's lower edge, middle and upper edge.
    """
    count = steps + 2 * MARGIN + 1
    total, weight = np.zeros(count, np.float32), np.zeros(count, np.float32)
    first, last = max(int(np.ceil(rows[2])), 0), min(int(rows[0]), grey.shape[0] - 1)
    used = 0
    for row in range(first, last + 1, 1 + max(last - first, 0) // MAX_ROWS):
        along = (row - rows[1]) / (rows[0] - rows[2])
        left = columns[1, 0] + along * (columns[0, 0] - columns[2, 0])
        step = (columns[1, 1] + along * (columns[0, 1] - columns[2, 1]) - left) / steps
        used += 1
        for i in range(count):
            x = left + (i - MARGIN) * step
            if 0 <= x < grey.shape[1] - 1:
                pixel = int(x)
                if mask.size == 0 or mask[row, pixel]:
                    before = np.float32(grey[row, pixel])
                    total[i] += before + (np.float32(grey[row, pixel + 1]) - before) * np.float32(x - pixel)
                    weight[i] += 1
    for i in range(count):
        total[i] = total[i] / weight[i] if 2 * weight[i] > used else np.nan
    return total


@compiled
def clutter(section: Array) -> float:
    """The usual contrast of head-sized detail, in grey levels. Taking roots keeps the heads themselves from counting."""
    roots, level, count = 0.0, 0.0, 0
    for i in range(4, len(section) - 4):
        contrast = abs(section[i] - (section[i - 4] + section[i + 4]) / 2)
        if contrast >= 0:
            roots += np.sqrt(contrast)
            level += abs(section[i])
            count += 1
    return (roots / count) ** 2 + 0.3 + 0.003 * level / count if count else np.inf


@compiled
def head_at(section: Array, peak: int) -> tuple[float, float]:
    """The contrast of a bright strip that peaks here, or 0, and its middle in steps."""
    top = section[peak - 1] + section[peak] + section[peak + 1]
    if not (section[peak + 1] > section[peak - 2] and section[peak - 1] >= section[peak + 2]):
        return 0.0, 0.0
    contrast, middle = np.inf, 0.0
    for way in (-1, 1):
        floor = section[peak]
        for k in range(1, REACH + 1):
            value = section[peak + way * k]
            if np.isnan(value):
                return 0.0, 0.0
            floor = min(floor, value)
        contrast = min(contrast, top / 3 - floor)
        # Each edge lies at half its own height, so that a brighter side does not pull the middle toward it.
        half, k = (section[peak] + floor) / 2, 1
        while section[peak + way * k] > half and k < REACH:
            k += 1
        inner, outer = section[peak + way * (k - 1)], section[peak + way * k]
        middle += (peak + way * (k - 1 + (inner - half) / max(inner - outer, 1e-6))) / 2
    return max(contrast, 0.0), middle

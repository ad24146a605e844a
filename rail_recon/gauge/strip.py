"""The track bed seen from above, as one picture: what is too blurred to give points may still match as a whole."""

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.ground import BED_HALF_WIDTH, Bed, RailPlan
from rail_recon.geometry.poses import transform
from rail_recon.records import Frame

ROWS, COLUMNS = 128, 48
SEARCH = 0.2
"""How far from the expected height the bed is looked for. Farther off lies the next sleeper."""
MIN_CORRELATION = 0.25
SIGMA_AT_FULL_CORRELATION = 0.008


def bed_grid(plan: RailPlan, ahead: Array, half_width: float, axes: Array) -> Array:
    """(len(ahead), COLUMNS, 3) points of the bed in the camera, in camera heights; `half_width` in rail spacings."""
    left = np.interp(ahead, plan.ahead, plan.centre)[:, None] + np.linspace(-1, 1, COLUMNS) * half_width * plan.spacing
    grid: Array = np.stack(np.broadcast_arrays(ahead[:, None], left, -1.0), axis=-1) @ axes
    return grid


def from_above(frame: Frame, points: Array) -> Array:
    """The grey values at `points` (rows, columns, 3) of the frame's camera."""
    pixels = frame.camera.project(points).astype(np.float32)
    strip = cv2.remap(frame.image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(strip, cv2.COLOR_BGR2GRAY).astype(np.float32)


def match_bed(frame: Frame, before: Frame, step: Array, axes: Array, plan: RailPlan, expected: float) -> Bed | None:
    """The height at which the bed has moved by `step`, the camera's pose in the one `before`."""
    ahead, row = np.linspace(plan.ahead[0], plan.ahead[-1], ROWS, retstep=True)
    travel = float(axes[0] @ step[:3, 3]) / expected
    reach = min(round(SEARCH * abs(travel) / row), ROWS // 4)
    if reach < 2:
        return None
    grid = bed_grid(plan, ahead, BED_HALF_WIDTH, axes)
    now, then = from_above(frame, grid), from_above(before, transform(step, expected * grid))
    now, then = (strip - cv2.blur(strip, (1, 15)) for strip in (now, then))  # rails and shading run along the strip
    weights = 1 / (now.std(axis=0) + then.std(axis=0) + 1)  # or what is left of the rails would outshine the ballast
    scores = cv2.matchTemplate(then * weights, now[reach:-reach] * weights, cv2.TM_CCORR_NORMED)[:, 0]
    best = int(np.argmax(scores))
    if not (0 < best < 2 * reach and scores[best] > max(MIN_CORRELATION, scores.min() + MIN_CORRELATION / 2)):
        return None
    lower, peak, upper = map(float, scores[best - 1 : best + 2])
    shift = (best - reach + (upper - lower) / (2 * (2 * peak - lower - upper) + 1e-9)) * float(row)
    return Bed(expected * travel / (travel + shift), SIGMA_AT_FULL_CORRELATION / peak, tilt=0.0, tilt_sigma=1.0)

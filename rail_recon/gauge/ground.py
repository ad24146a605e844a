"""What one frame shows of the ground ahead.

Lengths here are in camera heights, so that none of it waits for a scale: a pixel's ray meets the plane one height below
the camera at x ahead and y to the left.
"""

from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera
from rail_recon.records import Rails

REACH = 1.9
"""The ground is measured from the nearest that is in view to this many times as far, where it is still sharp."""
MIN_REACH = 5.0
BED_HALF_WIDTH = 0.95
"""In rail spacings: the sleepers and the ballast level with them."""
ROAD_HALF_WIDTH = 0.8
MIN_BED_POINTS = 4


@dataclass(frozen=True)
class RailPlan:
    """The rails from above."""

    ahead: Array
    centre: Array
    spacing: float
    """Between the heads' centres, square to the rails."""
    offset: float
    """Of the camera, to the left of the track's centre."""


@dataclass(frozen=True)
class Bed:
    height: float
    """The camera's, over the bed, in the backbone's units."""
    sigma: float
    """Relative."""
    tilt: float
    """How much the bed rises to the left, against the axes it was measured in."""
    tilt_sigma: float


def on_ground(rays: Array, axes: Array) -> tuple[Array, Array]:
    """Where rays (N, 3) meet the ground: x and y. Rays that miss it land very far away."""
    ahead, left, up = axes @ rays.T
    down = np.maximum(-up, 1e-6)
    return ahead / down, left / down


def plan_rails(rails: Rails, camera: Camera, axes: Array) -> RailPlan | None:
    """`axes` point along the track beneath the camera. None for lines that are not parallel on the ground."""
    (ahead, left), (right_ahead, right) = (on_ground(camera.rays(line), axes) for line in (rails.left, rails.right))
    near = (ahead >= right_ahead[0]) & (ahead <= min(max(REACH * ahead[0], MIN_REACH), right_ahead[-1])) & (ahead < 30)
    if near.sum() < 4:
        return None
    ahead, left = ahead[near], left[near]
    right = np.interp(ahead, right_ahead, right)
    centre = (left + right) / 2
    # The camera moves along the track, so the centre line leaves it with no slope.
    centre_here, bend = np.linalg.lstsq(
        np.c_[np.ones(len(ahead)), ahead**2] / ahead[:, None], centre / ahead, rcond=None
    )[0]
    spacings = (left - right) / np.sqrt(1 + (2 * bend * ahead) ** 2)
    spacing = float(spacings.mean())
    if not spacings.std() < 0.04 * spacing:
        return None
    return RailPlan(ahead, centre, spacing, -float(centre_here))


def bed_points(points: Array, axes: Array, plan: RailPlan | None, curvature: float, offset: float) -> Array:
    """Those of `points` (N, 3) that lie along the rails or, with no rails, along the camera's own curve.

    A rail shows no parallax, so points on it are left out. Points are picked by their rays, never by their depth.
    """
    ahead, left = on_ground(points, axes)
    if plan is None:
        aside = left + offset - curvature * ahead**2 / 2
        chosen = (ahead < 1.5 * MIN_REACH) & (np.abs(aside) < ROAD_HALF_WIDTH)
    else:
        aside = left - np.interp(ahead, plan.ahead, plan.centre)
        across = np.abs(aside) / plan.spacing
        chosen = (ahead < plan.ahead[-1]) & (across < BED_HALF_WIDTH) & (np.abs(across - 0.5) > 0.08)
    return points[np.flatnonzero(chosen)]


def fit_bed(points: Array, axes: Array, expected_height: float | None) -> Bed | None:
    """The level that most of the bed's points agree on. In a close vote the expected one wins."""
    if len(points) < MIN_BED_POINTS:
        return None
    levels, left = np.log(-points @ axes[2]), on_ground(points, axes)[1]
    agreement = np.exp(-(((levels[:, None] - levels) / 0.04) ** 2)).sum(1)
    if expected_height:
        agreement += 2 * np.exp(-(((levels - np.log(expected_height)) / 0.06) ** 2))
    level, slope = float(levels[np.argmax(agreement)]), 0.0
    for _ in range(3):
        errors = levels - level - slope * (left - left.mean())
        spread = min(max(1.48 * float(np.median(np.abs(errors))), 0.008), 0.04)
        weights = 1 / (1 + (errors / (2.5 * spread)) ** 2) ** 2
        count = float(weights.sum())
        middle = weights @ left / count
        width = float(weights @ (left - middle) ** 2) + 1e-9
        slope = float(weights @ ((left - middle) * (levels - level)) / (width + (spread / 0.05) ** 2))
        level = float(weights @ (levels - slope * (left - left.mean())) / count)
    if count < MIN_BED_POINTS - 1:
        return None
    doubt = spread * len(levels) / count
    return Bed(float(np.exp(weights @ levels / count)), doubt / count**0.5, -slope, doubt / width**0.5)

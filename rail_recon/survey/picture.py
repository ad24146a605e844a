"""A finding's picture: the keyframe, with the envelope where the object stands and the object marked."""

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import transform
from rail_recon.survey.envelope import Envelope, Zone
from rail_recon.survey.views import View

COLOURS: dict[Zone, tuple[int, int, int]] = {"margin": (0, 200, 255), "profile": (60, 60, 255)}
MARK = (255, 0, 255)
LEGIBLE_GREY = 80
"""A picture whose lower half is darker than this is brightened."""


def draw_finding(
    view: View, envelope: Envelope, world_from_track: Array, curvature: float, points: Array, nearest: Array
) -> Array:
    """`points` (N, 3) of the world are the object's inside the envelope, and `nearest` (3,) is the one to ring."""
    picture = _legible(view.image)
    camera = view.placement.camera.resized(picture.shape[1], picture.shape[0])
    stroke = max(round(picture.shape[1] / 480), 1)

    def pixels(world: Array) -> Array:
        seen = transform(view.camera_from_world, world)
        seen[:, 2] = np.maximum(seen[:, 2], 0.1)
        return camera.project(seen).round().astype(np.int32)

    marked = np.zeros(picture.shape[:2], np.uint8)
    columns, rows = pixels(points).T
    inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    marked[rows[inside], columns[inside]] = 1
    marked = cv2.dilate(marked, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (6 * stroke + 1, 6 * stroke + 1)))
    cv2.drawContours(picture, cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, MARK, stroke)
    for zone, colour in COLOURS.items():
        corners = np.insert(envelope.outline(zone, curvature), 0, 0, axis=1)
        cv2.polylines(picture, [pixels(transform(world_from_track, corners))], True, colour, stroke, cv2.LINE_AA)
    for colour, width in (((0, 0, 0), 3 * stroke), ((255, 255, 255), stroke)):
        cv2.circle(picture, pixels(nearest[None])[0].tolist(), 6 * stroke, colour, width, cv2.LINE_AA)
    return picture


def _legible(image: Array) -> Array:
    """A copy, its shadows lifted if it is dark."""
    grey = np.clip(cv2.mean(image[len(image) // 2 :])[1], 10, LEGIBLE_GREY)
    gamma = np.log(LEGIBLE_GREY / 255) / np.log(grey / 255)
    return cv2.LUT(image, np.round(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))

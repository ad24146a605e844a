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


def best_view(views: list[View], seen_m2: Array, envelope: Envelope, world_from_track: Array) -> View:
    """Of the views that saw most of the object, the nearest that has the whole envelope in its picture."""
    corners = _corners(envelope, "margin", world_from_track, 0.0)
    witnesses = [view for view, area in zip(views, seen_m2, strict=True) if area >= seen_m2.max() / 3]

    def frames_it(view: View) -> bool:
        pixels = _pixels(view, corners)
        return bool(np.all((pixels >= 0) & (pixels < view.image.shape[1::-1])))

    return next(filter(frames_it, reversed(witnesses)), witnesses[0])


def draw_finding(
    view: View, envelope: Envelope, world_from_track: Array, curvature: float, points: Array, nearest: Array
) -> Array:
    """`points` (N, 3) of the world are the object's inside the envelope, and `nearest` (3,) is the one to ring."""
    picture = _legible(view.image)
    stroke = max(round(picture.shape[1] / 480), 1)
    marked: Array = np.zeros(picture.shape[:2], np.uint8)
    columns, rows = _pixels(view, points).T
    inside = (columns >= 0) & (columns < picture.shape[1]) & (rows >= 0) & (rows < len(picture))
    marked[rows[inside], columns[inside]] = 1
    marked = cv2.dilate(marked, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (6 * stroke + 1, 6 * stroke + 1)))
    cv2.drawContours(picture, cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, MARK, stroke)
    for zone, colour in COLOURS.items():
        corners = _pixels(view, _corners(envelope, zone, world_from_track, curvature))
        cv2.polylines(picture, [corners], True, colour, stroke, cv2.LINE_AA)
    for colour, width in (((0, 0, 0), 3 * stroke), ((255, 255, 255), stroke)):
        cv2.circle(picture, _pixels(view, nearest[None])[0].tolist(), 6 * stroke, colour, width, cv2.LINE_AA)
    return picture


def _corners(envelope: Envelope, zone: Zone, world_from_track: Array, curvature: float) -> Array:
    return transform(world_from_track, np.insert(envelope.outline(zone, curvature), 0, 0, axis=1))


def _pixels(view: View, world: Array) -> Array:
    seen = transform(view.camera_from_world, world)
    seen[:, 2] = np.maximum(seen[:, 2], 0.1)
    return view.placement.camera.resized(*view.image.shape[1::-1]).project(seen).round().astype(np.int32)


def _legible(image: Array) -> Array:
    """A copy, its shadows lifted if it is dark."""
    grey = np.clip(cv2.mean(image[len(image) // 2 :])[1], 10, LEGIBLE_GREY)
    gamma = np.log(LEGIBLE_GREY / 255) / np.log(grey / 255)
    return cv2.LUT(image, np.round(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))

"""From the camera's picture to the one that every stage works on: undistorted, of working size, with square pixels."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.config import SourceSettings
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame
from rail_recon.sources.calibration import same_shape
from rail_recon.sources.lens import is_distorted, source_pixels, straight_view
from rail_recon.sources.pictures import read_picture

SQUARE_TOLERANCE = 0.002
"""Pixels this nearly square are not resampled for it. The camera still states both focal lengths exactly."""
HALVE_FROM = 1.9
BLUR_FROM = 1.4
"""Bilinear sampling is its own low-pass filter up to a reduction by the square root of 2."""


def working_size(width: float, height: float, max_pixels: float) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(max_pixels / (width * height)))
    return round(width * scale), round(height * scale)


def pixel_budget(settings: SourceSettings) -> float:
    return settings.max_width_px**2 * 9 / 16


def reduced_size(camera: Camera, settings: SourceSettings) -> tuple[int, int]:
    """The whole picture at working size with square pixels: what a decoder that can scale should deliver."""
    focal = min(camera.fx, camera.fy) if abs(camera.fx / camera.fy - 1) > SQUARE_TOLERANCE else None
    width = camera.width * focal / camera.fx if focal else camera.width
    height = camera.height * focal / camera.fy if focal else camera.height
    budget = pixel_budget(settings)
    # A picture that was reduced already may be over the budget by its rounding.
    return working_size(width, height, math.inf if (width - 1) * (height - 1) <= budget else budget)


class Rectifier:
    """Every picture comes out at the size of the first, even if the camera's mode or calibration changes."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._user_mask = None
        if settings.mask:
            self._user_mask = cv2.compare(read_picture(settings.mask).max(axis=2), np.array(127.0), cv2.CMP_GT)
            if not self._user_mask.any():
                raise RailReconError(
                    f"the mask {settings.mask} is all black: it should be white where the view is used"
                )
        self._warp: _Warp | None = None
        self._mask: Array | None = None

    def rectify(self, frame: Frame) -> Frame:
        if self._warp is None or frame.camera != self._warp.source:
            self._warp = self._plan(frame.camera)
        mask = self._mask
        if frame.mask is not None:
            own = self._warp.apply_to_mask(frame.mask)
            mask = own if mask is None else mask & own
        return replace(frame, image=self._warp.apply(frame.image), camera=self._warp.target, mask=mask)

    def _plan(self, camera: Camera) -> "_Warp":
        size = (self._warp.target.width, self._warp.target.height) if self._warp else None
        warp = _Warp.between(camera, _target(camera, size, self._settings))
        if self._user_mask is not None:
            height, width = self._user_mask.shape
            stored = camera.width / camera.height
            if not (
                size or same_shape(width / height, stored) or same_shape(width / height, stored * camera.fy / camera.fx)
            ):
                raise RailReconError(
                    f"the mask {self._settings.mask} is {width} x {height} pixels, not the shape of the pictures "
                    f"({camera.width} x {camera.height})"
                )
            self._mask = warp.apply_to_mask(self._user_mask)
        return warp


def _target(camera: Camera, size: tuple[int, int] | None, settings: SourceSettings) -> Camera:
    """The pinhole camera that sees as much as it can without looking past the picture's edge."""
    if not is_distorted(camera):
        plain_size = size or reduced_size(camera, settings)
        plain = camera if plain_size == (camera.width, camera.height) else camera.resized(*plain_size)
        if abs(plain.fx / plain.fy - 1) <= SQUARE_TOLERANCE:
            return replace(plain, distortion=())
    left, right, top, bottom = straight_view(camera)
    if size is None:
        native = min(camera.fx, camera.fy)
        budget = min(pixel_budget(settings), camera.width * camera.height)
        size = working_size((right - left) * native + 1, (bottom - top) * native + 1, budget)
    width, height = size
    focal = max((width - 1) / (right - left), (height - 1) / (bottom - top))
    cx, cy = (width - 1 - focal * (left + right)) / 2, (height - 1 - focal * (top + bottom)) / 2
    return Camera(width, height, focal, focal, cx, cy, focal_sigma=camera.focal_sigma)


@dataclass(frozen=True)
class _Warp:
    """Halves the picture while it is much too large, which is cheap and free of aliasing, then samples it once."""

    source: Camera
    target: Camera
    halvings: int
    blur_px: float
    maps: tuple[Array, Array] | None

    @classmethod
    def between(cls, source: Camera, target: Camera) -> "_Warp":
        halved, halvings = source, 0
        while min(halved.fx / target.fx, halved.fy / target.fy) >= HALVE_FROM:
            even = replace(halved, width=halved.width // 2 * 2, height=halved.height // 2 * 2)
            halved, halvings = even.resized(halved.width // 2, halved.height // 2), halvings + 1
        reduction = max(halved.fx / target.fx, halved.fy / target.fy)
        blur_px = 0.45 * reduction if reduction > BLUR_FROM else 0.0
        same_size = (halved.width, halved.height) == (target.width, target.height)
        if same_size and not is_distorted(source) and np.allclose(halved.matrix, target.matrix, rtol=0, atol=1e-3):
            return cls(source, target, halvings, blur_px, None)
        x, y = source_pixels(halved, target)
        return cls(source, target, halvings, blur_px, cv2.convertMaps(x, y, cv2.CV_16SC2))

    def apply(self, image: Array) -> Array:
        for _ in range(self.halvings):
            height, width = image.shape[0] // 2, image.shape[1] // 2
            image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        if self.blur_px:
            image = cv2.GaussianBlur(image, (3, 3), self.blur_px)
        if self.maps:
            image = cv2.remap(image, *self.maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return image

    def apply_to_mask(self, mask: Array) -> Array:
        """A pixel stays usable only if all that went into it was."""
        usable = cv2.compare(mask, np.array(0.0), cv2.CMP_GT)
        fitted = cv2.resize(usable, (self.source.width, self.source.height), interpolation=cv2.INTER_AREA)
        return cv2.compare(self.apply(fitted), np.array(255.0), cv2.CMP_EQ)

"""A first idea of the focal length on straight track, from how far apart the sleepers appear.

Lines do not promise a spacing, so this only narrows the guess: it never makes the focal length count as known.
"""

from dataclasses import replace

import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.ground import RailPlan
from rail_recon.gauge.strip import bed_grid, from_above
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame

SPACING_M, SPACING_SIGMA = 0.6, 0.1
"""Most lines lie between 0.5 and 0.7 m."""
ZOOMS = np.geomspace(0.3, 2.0, 160)
"""The focal lengths that are tried, in picture widths."""
SAMPLES_ALONG = 160
ENOUGH_FRAMES = 200
MIN_FRAMES = 5


class Sleepers:
    def __init__(self) -> None:
        self._power = np.zeros(len(ZOOMS))
        self._frames = 0
        self._zoom: float | None = None

    def add(self, frame: Frame, axes: Array, plan: RailPlan, over_bed_m: float) -> None:
        camera = frame.camera
        if camera.focal_known or self._frames >= ENOUGH_FRAMES:
            return
        ahead = np.linspace(plan.ahead[0], plan.ahead[-1], SAMPLES_ALONG)
        ripple = np.gradient(from_above(frame, bed_grid(plan, ahead, 0.3, axes)).mean(1)) * np.hanning(SAMPLES_ALONG)
        sleepers = np.outer(ZOOMS * camera.width / camera.fx, ahead * over_bed_m / SPACING_M)
        amplitude = np.abs(np.exp(2j * np.pi * sleepers) @ ripple) ** 2 / (SAMPLES_ALONG * (ripple @ ripple) + 1e-9)
        self._power += amplitude * (sleepers[:, 1] - sleepers[:, 0] < 0.4)
        self._frames += 1
        self._zoom = self._fundamental() if self._frames >= MIN_FRAMES else None

    def _fundamental(self) -> float | None:
        power = self._power
        if power.max() < max(6 * float(np.median(power)), 0.05 * self._frames):
            return None
        peak = int(np.argmax(power))
        for overtone in (3, 2):  # sharp-edged sleepers also ripple at multiples of their own rate
            near = np.abs(np.log(ZOOMS * overtone / ZOOMS[peak])) < 0.04
            if near.any() and power[near].max() > 0.25 * power[peak]:
                return float(ZOOMS[peak]) / overtone
        return float(ZOOMS[peak]) if 0 < peak < len(ZOOMS) - 1 else None

    def improved(self, camera: Camera) -> Camera:
        """The camera with the sleepers' word weighed in."""
        if self._zoom is None:
            return camera
        share = camera.focal_sigma**2 / (camera.focal_sigma**2 + SPACING_SIGMA**2)
        focal = camera.fx * (self._zoom * camera.width / camera.fx) ** share
        sigma = min(camera.focal_sigma, SPACING_SIGMA)
        return replace(camera, fx=focal, fy=focal, focal_sigma=sigma)

"""Pictures of a flat track from any cab, with the true place of its rails."""

from dataclasses import dataclass

import cv2
import numpy as np

HEAD_M = 0.072
WEAR_M = 0.011
STEEL, RUST, SNOW = (205, 190, 180), (30, 45, 70), (225, 220, 215)


@dataclass(frozen=True)
class View:
    gauge_m: float = 1.435
    height_m: float = 2.6
    aside_m: float = 0.0
    """The track's centre, to the right of the camera."""
    curvature: float = 0.0
    yaw_deg: float = 0.0
    field_of_view_deg: float = 65.0
    size: tuple[int, int] = (640, 360)
    ground: str = "ballast"
    """Or "snow", with dark heads; or "road", with lane markings and no rails."""
    neighbours_m: tuple[float, ...] = ()
    check_rail: bool = False
    turnout_m: float | None = None
    """A second route leaves to the right this far ahead."""

    def _ground(self, x, y):
        """Metres across and along the track of the ground behind pixels, and whether they show ground."""
        width, height = self.size
        focal = width / 2 / np.tan(np.radians(self.field_of_view_deg) / 2)
        pitch, yaw = np.arctan(0.1 * height / focal), np.radians(self.yaw_deg)
        right, down = (x - (width - 1) / 2) / focal, (y - (height - 1) / 2) / focal
        drop = down * np.cos(pitch) + np.sin(pitch)
        reach = self.height_m / np.maximum(drop, 1e-3)
        right, ahead = right * reach, (np.cos(pitch) - down * np.sin(pitch)) * reach
        across = right * np.cos(yaw) - ahead * np.sin(yaw) - self.aside_m
        along = right * np.sin(yaw) + ahead * np.cos(yaw)
        bent = 2 * across - self.curvature * (across**2 + along**2)
        return bent / (1 + np.sqrt(1 - self.curvature * bent)), along, drop > 1e-3

    def errors_m(self, rails):
        """(N, 2): how far each point lies to the right of its head's centre."""
        half = (self.gauge_m + HEAD_M) / 2
        return np.column_stack([self._ground(*rails.left.T)[0] + half, self._ground(*rails.right.T)[0] - half])

    def distances_m(self, rails):
        return self._ground(*rails.left.T)[1]

    def picture(self, seed=0):
        width, height = self.size
        x, y = np.meshgrid((np.arange(3 * width, dtype="f") - 1) / 3, np.arange(height, dtype="f"))
        across, along, is_ground = self._ground(x, y)
        rng = np.random.default_rng(seed)
        grain = cv2.resize(rng.normal(0, 1, (height // 2, width // 2)).astype("f"), (3 * width, height))
        level, roughness = {"ballast": ((85, 95, 105), 25), "snow": (SNOW, 3), "road": ((90, 90, 90), 4)}[self.ground]
        image = np.float32(level) + roughness * grain[..., None]
        half = (self.gauge_m + HEAD_M - WEAR_M) / 2
        tracks = [across - centre for centre in (0.0, *self.neighbours_m)]
        if self.turnout_m is not None:
            tracks.append(across - np.maximum(along - self.turnout_m, 0) ** 2 / 380)
        rails = [np.abs(np.abs(track) - half) for track in tracks]
        if self.check_rail:
            rails.append(np.where(np.abs(along - 8) < 2.5, np.abs(across - half + 0.115), 1))
        nearest = np.min(rails, axis=0)
        if self.ground == "road":
            image[np.abs(np.abs(across) - 1.75) < 0.06] = 230
        elif self.ground == "snow":
            image[nearest < 0.03] = 70
        else:
            image[(np.min(np.abs(tracks), axis=0) < 1.7 * half) & ((along + 0.37 * seed) % 0.6 < 0.25)] = 135
            image[nearest < 0.085] = RUST
            image[nearest < 0.029] = STEEL
        image[~is_ground] = (240, 215, 190)
        light = cv2.GaussianBlur(cv2.resize(image**2, self.size, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
        return np.sqrt(light).clip(0, 255).astype(np.uint8)


def random_view(rng):
    """A cab from the whole range that is supported."""
    gauge_m = rng.uniform(0.6, 1.7)
    return View(
        gauge_m=gauge_m,
        height_m=rng.uniform(1.5, 4.0),
        aside_m=rng.uniform(-0.55, 0.55) * gauge_m,
        curvature=rng.uniform(-1, 1) / 250,
        yaw_deg=rng.uniform(-4, 4),
        field_of_view_deg=rng.uniform(40, 100),
        neighbours_m=tuple(side * (gauge_m + 2.8) for side in (-1, 1) if rng.random() < 0.5),
    )

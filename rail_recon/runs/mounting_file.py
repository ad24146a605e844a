"""`mounting.yaml`: where the camera sits, in numbers that a tape measure and a level can give."""

import math
from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError

from rail_recon.config import Section
from rail_recon.config_file import read_yaml
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import pose, rotation_matrix
from rail_recon.records import Mounting
from rail_recon.runs import layout
from rail_recon.runs.staging import write_whole

LEVEL_FROM_CAMERA = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""The rotation of a camera that looks straight along the track."""


class MountingFile(Section):
    height_m: float = Field(ge=0.1, le=10)
    """Above the rail tops."""
    lateral_m: float = Field(0.0, ge=-5, le=5)
    """To the left of the track's centre."""
    roll_deg: float = Field(0.0, ge=-180, le=180)
    """Positive with the camera's right side down."""
    pitch_deg: float = Field(ge=-90, le=90)
    """Positive when looking down."""
    yaw_deg: float = Field(0.0, ge=-180, le=180)
    """Positive when looking left."""
    sigma_m: float = Field(0.03, ge=0)
    """The uncertainty of height and lateral position."""
    sigma_deg: float = Field(1.0, ge=0)
    """The uncertainty of the angles."""

    @classmethod
    def of(cls, mounting: Mounting) -> "MountingFile":
        turn = mounting.track_from_camera[:3, :3] @ LEVEL_FROM_CAMERA.T
        return cls.model_construct(
            height_m=mounting.track_from_camera[2, 3],
            lateral_m=mounting.track_from_camera[1, 3],
            roll_deg=math.degrees(math.atan2(turn[2, 1], turn[2, 2])),
            pitch_deg=math.degrees(math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0]))),
            yaw_deg=math.degrees(math.atan2(turn[1, 0], turn[0, 0])),
            sigma_m=mounting.sigma_m,
            sigma_deg=mounting.sigma_deg,
        )

    def mounting(self) -> Mounting:
        roll, pitch, yaw = map(rotation_matrix, np.diag(np.radians([self.roll_deg, self.pitch_deg, self.yaw_deg])))
        position = np.array([0, self.lateral_m, self.height_m])
        return Mounting(pose(yaw @ pitch @ roll @ LEVEL_FROM_CAMERA, position), self.sigma_m, self.sigma_deg)


def write_mounting(path: Path, mounting: Mounting) -> None:
    values = MountingFile.of(mounting)
    lines = [
        f"{f'{name}: {getattr(values, name):.6f}':24}# {field.description}\n"
        for name, field in MountingFile.model_fields.items()
    ]
    write_whole(path, "".join(lines).encode())


def read_mounting(path: Path) -> Mounting:
    """From a file that a run or a person wrote, or from the run folder that holds one."""
    path = path / layout.MOUNTING if path.is_dir() else path
    values = read_yaml(path)
    expected = f"It takes {', '.join(MountingFile.model_fields)}, each as in `height_m: 2.6`."
    if not isinstance(values, dict):
        raise RailReconError(f"{path} is not a mounting. {expected}")
    typed = {str(key).lower(): str(value).replace(",", ".") for key, value in values.items()}
    try:
        return MountingFile.model_validate(typed).mounting()
    except ValidationError as error:
        fault = error.errors()[-1]  # A misspelt name is listed last, and explains the missing one.
        reason = "unknown name" if fault["type"] == "extra_forbidden" else fault["msg"].lower()
        raise RailReconError(f"The mounting {path}, {fault['loc'][0]}: {reason}. {expected}") from error

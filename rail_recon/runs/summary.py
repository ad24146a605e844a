"""`summary.json`: a run in figures. Shares are of the frames unless they say otherwise, and run from 0 to 1."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from rail_recon.config import Settings
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.runs import layout
from rail_recon.runs.staging import write_whole

FORMAT_VERSION = 1


class Summary(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    complete: bool = False
    """Map, survey and report cover all the frames stored."""
    interrupted: bool = False
    """The recording was cut off, and completed afterwards from what it had stored."""
    source: str
    backbone: str
    frames: int = 0
    missing_frames: int = 0
    """Dropped live, or absent from the recording."""
    duration_s: float = 0.0
    fps: float | None = None
    """Frames processed in a second of wall-clock time."""
    keyframe_ratio: float = 0.0
    metric: bool = False
    """Rails or a camera height gave a scale. Without one, nothing in the folder is in metres."""
    length_m: float | None = None
    """The distance travelled, forward and back, over the frames that have a scale."""
    coasted_m: float | None = None
    """The part of that which is a guess, made while blind."""
    focal_known: bool = False
    """The focal length was known throughout. If not, distances along the track are uncertain."""
    focal_known_from_frame: int | None = None
    """The frame from which on it was known."""
    rails_share: float = 0.0
    tracked_share: float = 0.0
    """Tracking or standing."""
    coasting_share: float = 0.0
    unscaled_share: float = 0.0
    window_shares: dict[int, float] = {}
    """By the size of the context window."""
    observed_share: float | None = None
    """Of the metres and sides passed, those found clear or infringed. None until complete, and without a scale."""
    profile_findings: int = 0
    margin_findings: int = 0
    track_from_camera: list[list[float]] | None = None
    """The mounting, 4 x 4; None if none was found."""
    camera: Camera | None = None
    """Of the rectified pictures, as believed at the last frame."""
    settings: Settings

    @property
    def findings(self) -> int:
        return self.profile_findings + self.margin_findings


def write_summary(folder: Path, summary: Summary) -> None:
    write_whole(folder / layout.SUMMARY, json.dumps(summary.model_dump(), indent=2, default=str).encode() + b"\n")


def read_summary(folder: Path) -> Summary:
    path = folder / layout.SUMMARY
    if not path.is_file():
        reason = f"it has no {layout.SUMMARY}" if folder.exists() else "it does not exist"
        raise RailReconError(f"{folder} is not a run folder: {reason}.")
    try:
        values = json.loads(path.read_bytes())
        if values["format_version"] > FORMAT_VERSION:
            raise RailReconError(f"{folder} was written in format {values['format_version']}: update rail_recon.")
        return Summary.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise RailReconError(f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise RailReconError(f"{path} is damaged, or not the summary of a run.") from error

"""Every parameter, with its unit and default. The command line and the nodes read the same YAML."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

BackboneName = Literal["auto", "geometric", "lingbot-map", "longstream"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class SourceSettings(Section):
    camera: Path | None = None
    """Calibration file: ROS, OpenCV, Kalibr or KITTI. Without one, a bag's CameraInfo, else an estimate."""
    topic: str | None = None
    """The image topic to read from a bag that has several."""
    fps: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Frames a second, in place of the input's own time stamps. Pictures without any run at 20."""
    mask: Path | None = None
    """A picture of the camera's shape, black where the view is not to be used."""
    max_width_px: int = Field(960, ge=320, le=4096)
    """Larger pictures are reduced to the area of a 16:9 picture of this width."""


class BackboneSettings(Section):
    name: BackboneName = "auto"
    """auto is lingbot-map where a GPU and its weights are at hand, else geometric."""
    weights: Path | None = None
    """A network's checkpoint, in place of the published one."""
    adapter: Path | None = None
    """An adapter written by `rail-recon adapt`, merged into the network at load."""
    device: str = "cuda"
    """The PyTorch device that a network runs on."""
    network_width_px: int = Field(518, ge=56, le=1036, multiple_of=14)
    """The width of the picture that a network sees."""


class ContextSettings(Section):
    keyframe_selection: bool = True
    """Keep frames by their motion score. When off, every keyframe_interval-th frame is kept."""
    adaptive_window: bool = True
    """Shrink the window in curves. When off, it stays at max_window."""
    keyframe_interval: int = Field(4, ge=1, le=100)
    """Frames between keyframes when keyframe_selection is off."""
    keyframe_threshold: float = Field(0.5, gt=0, le=10)
    """The score above which a frame is kept."""
    min_window: int = Field(16, ge=2, le=64)
    """The fewest recent keyframes that a frame is solved against."""
    max_window: int = Field(64, ge=2, le=64)
    """The most recent keyframes that a frame is solved against."""
    anchors: int = Field(8, ge=2, le=16)
    """The first keyframes of a context, which stay in it."""

    @model_validator(mode="after")
    def _window_is_a_range(self) -> "ContextSettings":
        if self.min_window > self.max_window:
            raise ValueError("min_window is above max_window")
        return self


class GaugeSettings(Section):
    gauge_m: float = Field(1.435, ge=0.6, le=1.7)
    """The distance between the rails' inner faces, in metres."""
    rail_head_width_m: float = Field(0.072, ge=0.03, le=0.12)
    """The width of a rail's head, in metres."""
    rail_height_m: float = Field(0.18, ge=0, le=0.3)
    """How far the rail tops stand above the sleepers, in metres: 0 for rails set into a road."""
    camera_height_m: Annotated[float, Field(ge=0.3, le=6)] | None = None
    """The camera's height above the rail tops, or above the ground where there are no rails, in metres."""
    mounting: Path | None = None
    """A known mounting: the mounting.yaml of an earlier run, or one written by hand."""


class SurveySettings(Section):
    profile: str = "GC"
    """GA, GB or GC, or a file with a polygon of half-width and height."""
    side_margin_m: float = Field(1.0, ge=0, le=3)
    """The vegetation margin to each side of the profile, in metres."""
    top_margin_m: float = Field(0.0, ge=0, le=3)
    """The vegetation margin above the profile, in metres."""
    margin_from_m: float = Field(0.4, ge=0, le=3)
    """The height above the rails at which the margin starts, in metres."""
    voxel_m: float = Field(0.1, ge=0.03, le=1)
    """The map's resolution, in metres."""


class GeoreferenceSettings(Section):
    gnss: Path | None = None
    """A GNSS log (CSV, GPX or NMEA) or a bag with NavSatFix, fitted after the run."""
    lever_arm_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """From the camera to the antenna: forward, left and up, in metres."""
    clock_offset_s: float | None = None
    """Added to the camera's time to give the log's, in seconds. Estimated when absent."""
    epsg: Annotated[int, Field(ge=1024, le=99999)] | None = None
    """The projected coordinate system of the georeferenced map. The local UTM zone when absent."""
    start_km: float | None = None
    """The line's kilometre at the first frame."""
    km_direction: Literal["rising", "falling"] = "rising"
    """Whether the line's kilometres rise or fall in the direction that the camera faces."""


class Settings(Section):
    source: SourceSettings = SourceSettings()
    backbone: BackboneSettings = BackboneSettings()
    context: ContextSettings = ContextSettings()
    gauge: GaugeSettings = GaugeSettings()
    survey: SurveySettings = SurveySettings()
    georeference: GeoreferenceSettings = GeoreferenceSettings()

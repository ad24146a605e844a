"""What flows between the stages. Records of one frame share its `stamp_ns`, and later stages join on that.

source ─Frame─▶ reconstruction ─Estimate─▶ gauge ─Placement─▶ mapper
                      └──────────────DepthMap──────────────────▶┘   (a DepthMap and its Placement make a Keyframe)
"""

from dataclasses import dataclass
from enum import Enum

from rail_recon.arrays import Array
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse


class Tracking(str, Enum):
    TRACKING = "tracking"
    STANDING = "standing"
    """The picture shows that the vehicle is at rest."""
    COASTING = "coasting"
    """The pose is carried on from the last known motion: the picture gave none."""


class ScaleSource(str, Enum):
    RAILS = "rails"
    CAMERA_HEIGHT = "camera_height"
    COASTING = "coasting"
    """Carried over from frames that had rails or a camera height."""
    NETWORK = "network"
    """A network's own guess at metres."""
    NONE = "none"
    """Arbitrary units, whatever a field's name says."""


@dataclass(frozen=True)
class Frame:
    index: int
    """Counts the source's frames from 0."""
    stamp_ns: int
    image: Array
    """(height, width, 3) uint8, blue-green-red."""
    camera: Camera
    mask: Array | None = None
    """(height, width) uint8, 0 where the picture is not to be used."""

    @property
    def time_s(self) -> float:
        return self.stamp_ns / 1e9


@dataclass(frozen=True)
class Solution:
    """A backbone's answer for one frame, in the backbone's own units."""

    frame: Frame
    """Rectified; its camera has the focal length that the backbone now believes."""
    world_from_camera: Array
    points: Array
    """(N, 3) in the camera's frame: some hundreds of well-measured points, spread over the picture."""
    tracking: Tracking
    new_scale: bool = False
    """The backbone has started afresh, and its unit from here on is only a rough match for the one before."""
    metres_per_unit: float | None = None
    """A network's own guess."""


@dataclass(frozen=True)
class Decision:
    """What the context policy made of one frame. Cues are normalised, as they enter the score."""

    keyframe: bool
    window: int
    score: float = 0.0
    flow: float = 0.0
    turn: float = 0.0
    viewpoint: float = 0.0
    displacement: float = 0.0


@dataclass(frozen=True)
class Estimate:
    solution: Solution
    decision: Decision


@dataclass(frozen=True)
class DepthMap:
    """Dense depth in the backbone's units, for frames some metres apart. It may arrive after later frames' poses."""

    frame: Frame
    depth: Array
    """(h, w) float32 along the optical axis, covering the whole picture, perhaps at a lower resolution.
    0 where unknown; infinity where the ray was seen to meet nothing near, as toward the sky."""
    confidence: Array
    """(h, w) float32 from 0 to 1."""


@dataclass(frozen=True)
class Rails:
    """The centre lines of the ego rails' heads: (N, 2) pixels each, from the picture's bottom edge upward."""

    left: Array
    right: Array


@dataclass(frozen=True)
class Mounting:
    """Where the camera sits on straight track."""

    track_from_camera: Array
    sigma_m: float
    sigma_deg: float


@dataclass(frozen=True)
class Placement:
    """One frame's pose in metres. The world is the first frame's track frame."""

    index: int
    stamp_ns: int
    camera: Camera
    world_from_camera: Array
    track_from_camera: Array
    """Against the rails beneath the camera at this frame: the mounting, and the body's swing in a curve."""
    mounting: Mounting | None
    """The best estimate so far; None until rails or a camera height have given one."""
    chainage_m: float
    speed_mps: float
    """Negative when reversing."""
    metres_per_unit: float
    scale_sigma: float
    """Relative uncertainty of heights and lateral distances. Along the track, `camera.focal_sigma` adds to it."""
    scale_source: ScaleSource
    tracking: Tracking
    decision: Decision
    rails: Rails | None

    @property
    def time_s(self) -> float:
        return self.stamp_ns / 1e9

    @property
    def metric(self) -> bool:
        """Whether a measurement stands behind the metres. A network's guess is none."""
        return self.scale_source not in (ScaleSource.NONE, ScaleSource.NETWORK)

    @property
    def world_from_track(self) -> Array:
        world_from_track: Array = self.world_from_camera @ inverse(self.track_from_camera)
        return world_from_track


@dataclass(frozen=True)
class Keyframe:
    """A picture with depth and pose in metres: what the map is made of, and what `keyframes/` stores."""

    placement: Placement
    image: Array
    depth_m: Array
    """As `DepthMap.depth`."""
    confidence: Array

    @property
    def depth_camera(self) -> Camera:
        height, width = self.depth_m.shape
        return self.placement.camera.resized(width, height)

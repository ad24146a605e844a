"""What a survey yields. Lateral distances are from the track's centre, heights from the plane of the rail tops."""

from dataclasses import dataclass, field
from typing import Literal

from rail_recon.arrays import Array

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Cloud:
    points: Array
    """(N, 3) float64 in the world."""
    colours: Array
    """(N, 3) uint8, red-green-blue."""


@dataclass(frozen=True)
class Clearance:
    """The answer for one metre of track, from `chainage_m` on, and one side."""

    chainage_m: int
    side: Side
    state: Literal["clear", "infringed", "unobserved"]
    min_lateral_m: float | None
    """The nearest thing seen at the envelope's heights; None where there is nothing near."""
    sigma_m: float | None


@dataclass(frozen=True)
class Finding:
    """One object inside the envelope."""

    start_m: float
    end_m: float
    side: Side
    min_lateral_m: float
    sigma_m: float
    height_m: float
    zone: Literal["profile", "margin"]
    kind: Literal["vegetation", "structure", "unknown"]
    stamp_ns: int
    """Of the frame that `picture` shows."""
    position: Array
    """(3,) in the world: the point nearest to the track."""
    picture: Array
    """Blue-green-red, with the object and the envelope drawn in."""
    section: Array
    """(N, 2) some hundreds of points on and around the object: metres to the left, and height."""


@dataclass(frozen=True)
class SurveyUpdate:
    """What has become final since the last update."""

    tiles: list[Cloud] = field(default_factory=list)
    clearance: list[Clearance] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

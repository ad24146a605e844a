"""What an evaluation yields, as a table and as JSON."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import numpy as np

from rail_recon.arrays import Array
from rail_recon.columns import aligned_columns
from rail_recon.config import ContextSettings
from rail_recon.geometry.similarity import Similarity
from rail_recon.records import Decision


@dataclass(frozen=True)
class Drift:
    """RMS errors over all stretches of one length. Position and turn need a reference with orientation."""

    stretch_m: float
    distance_pct: float
    position_pct: float | None
    turn_deg: float | None


@dataclass(frozen=True)
class Turn:
    """The angle turned, against an IMU's: RMS over all stretches of one duration."""

    stretch_s: float
    error_deg: float
    turned_deg: float

    def row(self) -> tuple[str, str]:
        return f"turn over {self.stretch_s:g} s, by IMU", f"error {self.error_deg:.3f} deg of {self.turned_deg:.3f} deg"


@dataclass(frozen=True)
class TurnEvaluation:
    """All that a bag with an IMU and no positions can tell."""

    turns: list[Turn]

    def json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def table(self) -> str:
        return aligned_columns([("ATE", "none: the bag has an IMU, but no positions"), *map(Turn.row, self.turns)])


@dataclass(frozen=True)
class ContextUse:
    """What the context policy did, as shares of the frames."""

    keyframe_ratio: float
    small_windows: float
    middle_windows: float
    large_windows: float

    @classmethod
    def of(cls, decisions: Iterable[Decision], settings: ContextSettings) -> "ContextUse":
        """Small and large are the outer fifths of the window's range, rounded up as in the paper: to 26, from 55."""
        kept, windows = np.array([(decision.keyframe, decision.window) for decision in decisions]).T
        span = settings.max_window - settings.min_window
        large = windows >= settings.min_window + math.ceil(0.8 * span)
        small = ~large & (windows <= settings.min_window + math.ceil(0.2 * span))
        return cls(*(float(np.mean(share)) for share in (kept, small, ~small & ~large, large)))


@dataclass(frozen=True)
class CloudScores:
    chamfer_m: float
    """The mean of the two mean distances to the other cloud's nearest point."""
    threshold_m: float
    precision: float
    recall: float
    f_score: float


@dataclass(frozen=True)
class Alignment:
    """The matched positions (N, 3) in the reference's frame, for plots, and what carries the map there."""

    reference: Array
    estimate: Array
    travelled_m: Array
    up: Array
    reference_from_estimate: Similarity


@dataclass(frozen=True)
class Evaluation:
    """Figures that need the estimate's own metres are None for an unscaled run."""

    poses: int
    matched: int
    length_m: float
    clock_offset_s: float
    horizontal_only: bool
    ate_sim3_m: float
    ate_sim3_pct: float
    ate_rigid_m: float | None
    ate_rigid_pct: float | None
    scale_error_pct: float | None
    """Positive where the estimate is too large."""
    drift: list[Drift]
    alignment: Alignment = field(repr=False)
    turns: list[Turn] = field(default_factory=list)
    context: ContextUse | None = None
    fps: float | None = None
    cloud: CloudScores | None = None

    def json(self) -> str:
        figures = {name: value for name, value in vars(self).items() if name != "alignment"}
        return json.dumps(figures, indent=2, default=asdict)

    def table(self) -> str:
        ate = "horizontal ATE" if self.horizontal_only else "ATE"
        rows = [
            ("poses matched", f"{self.matched} of {self.poses}"),
            ("length", f"{self.length_m:.1f} m"),
            (f"{ate}, Sim(3)", f"{self.ate_sim3_m:.3f} m ({self.ate_sim3_pct:.3f}%)"),
        ]
        if self.ate_rigid_m is None:
            rows.append((f"{ate}, rigid", "none: the run has no scale, so drift is given after the Sim(3) fit's"))
        else:
            rows.append((f"{ate}, rigid", f"{self.ate_rigid_m:.3f} m ({self.ate_rigid_pct:.3f}%)"))
            rows.append(("scale error", f"{self.scale_error_pct:+.2f}%"))
        for drift in self.drift:
            errors = f"distance {drift.distance_pct:.2f}%"
            if drift.turn_deg is not None:
                errors += f", position {drift.position_pct:.2f}%, turn {drift.turn_deg:.3f} deg"
            rows.append((f"drift over {drift.stretch_m:g} m", errors))
        rows += map(Turn.row, self.turns)
        if self.clock_offset_s:
            rows.append(("clock offset", f"{self.clock_offset_s:.3f} s"))
        if use := self.context:
            rows.append(("keyframe ratio", f"{use.keyframe_ratio:.1%}"))
            shares = f"{use.small_windows:.1%} small, {use.middle_windows:.1%} middle, {use.large_windows:.1%} large"
            rows.append(("windows", shares))
        if self.fps:
            rows.append(("frames a second", f"{self.fps:.1f}"))
        if cloud := self.cloud:
            rows.append(("Chamfer distance", f"{cloud.chamfer_m:.3f} m"))
            parts = f"precision {cloud.precision:.3f}, recall {cloud.recall:.3f}"
            rows.append((f"F-score at {cloud.threshold_m:g} m", f"{cloud.f_score:.3f} ({parts})"))
        return aligned_columns(rows)

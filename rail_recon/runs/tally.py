"""The summary's figures, kept up frame by frame in constant memory."""

from collections import Counter, deque
from statistics import median

from rail_recon.records import Mounting, Placement, Tracking
from rail_recon.runs.summary import Summary

GAP_IN_INTERVALS = 1.75
"""A pause this many times the usual interval means that frames are missing, not that a stamp is late."""
INTERVALS_REMEMBERED = 15


class Tally:
    def __init__(self) -> None:
        self.last: Placement | None = None
        self.metric = False
        self.chainage_range_m = (0.0, 0.0)
        self._first_stamp_ns = 0
        self._counts: Counter[str] = Counter()
        self._windows: Counter[int] = Counter()
        self._intervals_ns: deque[float] = deque(maxlen=INTERVALS_REMEMBERED)
        self._length_m = self._coasted_m = 0.0
        self._mounting: Mounting | None = None
        self._focal_known_from_frame: int | None = None

    def missing_before(self, placement: Placement) -> int:
        """How many frames are absent between the last placement and this one, by their numbers or by the clock."""
        if self.last is None:
            return 0
        steps = placement.index - self.last.index
        if self._intervals_ns:
            intervals = (placement.stamp_ns - self.last.stamp_ns) / median(self._intervals_ns)
            if intervals > GAP_IN_INTERVALS:
                steps = max(steps, round(intervals))
        return max(steps - 1, 0)

    def add(self, placement: Placement) -> None:
        counts = self._counts
        counts["frames"] += 1
        counts["missing"] += self.missing_before(placement)
        counts["keyframes"] += int(placement.decision.keyframe)
        counts["rails"] += placement.rails is not None
        counts["coasting"] += placement.tracking is Tracking.COASTING
        counts["unscaled"] += not placement.metric
        counts["focal_unknown"] += not placement.camera.focal_known
        self._windows[int(placement.decision.window)] += 1
        if self.last is None:
            self._first_stamp_ns = placement.stamp_ns
        else:
            self._intervals_ns.append(
                (placement.stamp_ns - self.last.stamp_ns) / max(placement.index - self.last.index, 1)
            )
            if placement.metric:
                step_m = abs(placement.chainage_m - self.last.chainage_m)
                self._length_m += step_m
                self._coasted_m += step_m * (placement.tracking is Tracking.COASTING)
        if not placement.camera.focal_known:
            self._focal_known_from_frame = None
        elif self._focal_known_from_frame is None:
            self._focal_known_from_frame = placement.index
        low, high = self.chainage_range_m if self.last else (placement.chainage_m, placement.chainage_m)
        self.chainage_range_m = min(low, placement.chainage_m), max(high, placement.chainage_m)
        self.metric |= placement.metric
        self._mounting = placement.mounting or self._mounting
        self.last = placement

    def fill(self, summary: Summary) -> Summary:
        if self.last is None:
            return summary
        counts, frames, mounting = self._counts, self._counts["frames"], self._mounting
        figures = {
            "frames": frames,
            "missing_frames": counts["missing"],
            "duration_s": (self.last.stamp_ns - self._first_stamp_ns) / 1e9,
            "keyframe_ratio": counts["keyframes"] / frames,
            "metric": self.metric,
            "length_m": self._length_m if self.metric else None,
            "coasted_m": self._coasted_m if self.metric else None,
            "focal_known": not counts["focal_unknown"],
            "focal_known_from_frame": self._focal_known_from_frame,
            "rails_share": counts["rails"] / frames,
            "tracked_share": 1 - counts["coasting"] / frames,
            "coasting_share": counts["coasting"] / frames,
            "unscaled_share": counts["unscaled"] / frames,
            "window_shares": {window: count / frames for window, count in sorted(self._windows.items())},
            "track_from_camera": mounting.track_from_camera.tolist() if mounting and self.metric else None,
            "camera": vars(self.last.camera),
        }
        return Summary.model_validate(dict(summary) | figures)

"""The ego rails along a video."""

from rail_recon.gauge.rails.detection import STANDARD_GAUGE_M, detect, drift, merit, picture_of
from rail_recon.gauge.rails.following import Trace, follow
from rail_recon.records import Frame, Rails


class RailTracker:
    def __init__(self, gauge_m: float = STANDARD_GAUGE_M) -> None:
        self._gauge_m = gauge_m
        self._trace: Trace | None = None
        self._frames = -1

    def track(self, frame: Frame) -> Rails | None:
        self._frames += 1
        picture, trace = picture_of(frame.image, frame.mask), self._trace
        if trace is not None:
            trace = follow(picture, trace.course, trace.polarity, drift(trace.course.bend, 0.2))
        if trace is None or merit(trace) < 5:
            trace = detect(picture, seeds=20) if self._frames % 10 == 0 else None
        if trace is None:
            return None
        self._trace = trace
        return trace.rails(self._gauge_m)

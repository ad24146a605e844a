"""The clearance along the line, seen from above: the left side on top, the direction of travel to the right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rail_recon.arrays import Array
from rail_recon.runs.clearance_table import CLEAR, INFRINGED, UNOBSERVED, ClearanceStrip
from rail_recon.runs.findings import StoredFinding
from rail_recon.survey.envelope import Envelope
from rail_recon.survey.report.drawing import Axis, boxes_path, multiples, round_step, runs_of, spans_path
from rail_recon.survey.report.journey import Gap
from rail_recon.survey.report.places import Places

LEFT, RIGHT, CENTRE, HALF_HEIGHT = 84, 984, 122, 108
BAND = (1, 13)
"""The state of each side is a band this far from the centre line."""
SHEET_M, MAX_SHEETS = 2000, 60
MAX_NUMBERED_MARKS = 60


@dataclass(frozen=True)
class StripChart:
    strip: ClearanceStrip
    findings: Sequence[StoredFinding]
    gaps: Sequence[Gap]
    envelope: Envelope
    places: Places

    def overview(self) -> dict[str, Any]:
        return self._sheet(0, self.strip.states.shape[1])

    def sheets(self) -> list[dict[str, Any]]:
        """A long line again, in pieces short enough to show single objects."""
        metres = self.strip.states.shape[1]
        length = max(SHEET_M, int(round_step(metres / MAX_SHEETS)))
        return [self._sheet(first, length) for first in range(0, metres, length)] if metres > 1.5 * length else []

    def _sheet(self, first: int, length: int) -> dict[str, Any]:
        states = self.strip.states[:, first : first + length]
        nearest = self.strip.min_lateral_m[:, first : first + length]
        start_m = self.strip.start_m + first
        end_m = start_m + states.shape[1]
        x = Axis(start_m, start_m + length, LEFT, RIGHT)
        reach_m = self.envelope.widest_m("margin") + 1.2
        ys = [Axis(0, reach_m, CENTRE, CENTRE + sign * HALF_HEIGHT) for sign in (-1, 1)]
        findings = [finding for finding in self.findings if start_m <= _middle_m(finding, self.strip) < end_m]
        gaps = [(gap.start_m, gap.end_m) for gap in self.gaps if start_m <= gap.end_m <= end_m]
        return {
            "title": self.places.text(start_m, end_m),
            "observed": float(np.mean(states != UNOBSERVED)),
            "left": LEFT,
            "right": x(end_m),
            "top": CENTRE - HALF_HEIGHT,
            "bottom": CENTRE + HALF_HEIGHT,
            "sides": [self._side(states[side], nearest[side], x, y) for side, y in enumerate(ys)],
            "gaps": spans_path(x(np.reshape(gaps, (-1, 2))), CENTRE + HALF_HEIGHT, CENTRE + HALF_HEIGHT + 7, 2),
            "ticks": self._ticks(x, end_m),
            "numbered": len(findings) <= MAX_NUMBERED_MARKS,
            "marks": [
                (finding, x(_middle_m(finding, self.strip)), ys[finding.side == "right"](finding.min_lateral_m))
                for finding in reversed(findings)
            ],
        }

    def _side(self, states: Array, nearest: Array, x: Axis, y: Axis) -> dict[str, Any]:
        inner, outer = (CENTRE + math.copysign(offset, y.end - CENTRE) for offset in BAND)
        # Where metres are narrower than the chart's columns, each column shows the nearest thing in it.
        edges = np.r_[np.arange(0, len(states), math.ceil((x.high - x.low) / (RIGHT - LEFT))), len(states)]
        xs, columns = x(x.low + edges).tolist(), np.fmin.reduceat(nearest, edges[:-1])
        tips = y(columns).tolist()
        clear = runs_of(states == CLEAR).ravel()  # One band from first to last: the other states are drawn over it.
        return {
            "profile_y": y(self.envelope.widest_m("profile")),
            "margin_y": y(self.envelope.widest_m("margin")),
            "things": boxes_path((xs[i], xs[i + 1], tips[i], y.end) for i in np.flatnonzero(columns < y.high)),
            "clear": spans_path(x(x.low + clear[[0, -1]][None]), inner, outer, 0) if len(clear) else "",
            "unobserved": spans_path(x(x.low + runs_of(states == UNOBSERVED)), inner, y.end, 0.3),
            "infringed": spans_path(x(x.low + runs_of(states == INFRINGED)), inner, outer, 1.5),
        }

    def _ticks(self, x: Axis, end_m: float) -> list[tuple[Array, str]]:
        chainages = np.linspace(x.low, end_m, 50)
        along = np.array([self.places.along(chainage) for chainage in chainages])
        order, unit = np.argsort(along), 1000 if self.places.has_kilometres else 1
        step = round_step(max((x.high - x.low) / 11, 1)) / unit
        decimals = max(0, -math.floor(math.log10(step)))
        return [
            (x(float(np.interp(value, along[order], chainages[order]))), f"{value + 0:,.{decimals}f}")
            for value in multiples(step, along.min(), along.max())
        ]


def _middle_m(finding: StoredFinding, strip: ClearanceStrip) -> float:
    return min(max((finding.start_m + finding.end_m) / 2, strip.start_m), strip.start_m + strip.states.shape[1] - 0.5)

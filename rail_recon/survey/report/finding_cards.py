"""What the list shows of each finding, with its cross-section as seen from the cab, in centimetres."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rail_recon.arrays import Array
from rail_recon.runs.findings import StoredFinding
from rail_recon.survey.envelope import Envelope, widening_m
from rail_recon.survey.report.drawing import line_path
from rail_recon.survey.report.journey import Journey
from rail_recon.survey.report.pictures import finding_pictures

MAX_LISTED = 4000
MAX_SECTION_POINTS = 160_000
"""Shared among all the findings."""
BUDGET_BYTES = 15_000_000
BYTES_WITHOUT_PICTURE = 2100


def by_gravity(findings: Sequence[StoredFinding]) -> list[StoredFinding]:
    return sorted(findings, key=lambda finding: (finding.zone != "profile", finding.min_lateral_m))


def finding_cards(findings: Sequence[StoredFinding], journey: Journey, envelope: Envelope) -> Iterator[dict[str, Any]]:
    """For findings in order of gravity. Made one at a time, as the page is written."""
    curvatures = journey.curvature(np.array([(finding.start_m + finding.end_m) / 2 for finding in findings]))
    pictures = finding_pictures(findings, BUDGET_BYTES - BYTES_WITHOUT_PICTURE * len(findings))
    for finding, curvature, (picture, embedded) in zip(findings, curvatures, pictures, strict=True):
        on_right = finding.side == "right"
        edge_m = envelope.half_width_m(finding.zone, np.array(finding.height_m)) + widening_m(curvature)[int(on_right)]
        section = finding.section[:: len(finding.section) * len(findings) // MAX_SECTION_POINTS + 1]
        yield {
            "finding": finding,
            "picture": picture,
            "embedded": embedded,
            "inside_m": float(edge_m) - finding.min_lateral_m,
            "profile": line_path(*_centimetres(envelope.outline("profile", curvature)).T) + "z",
            "margin": line_path(*_centimetres(envelope.outline("margin", curvature)).T) + "z",
            "points": "".join(f"M{x} {y}h0" for x, y in _centimetres(section).tolist()),
            "nearest": (round(finding.min_lateral_m * (100 if on_right else -100)), round(-100 * finding.height_m)),
        }


def section_frame(envelope: Envelope) -> dict[str, int]:
    """Whole metres that hold the envelope with room around it."""
    return {
        "half_width": int(np.ceil(envelope.widest_m("margin") + 0.7)),
        "height": int(np.ceil(envelope.heights_m("margin")[1] + 0.2)),
    }


def _centimetres(left_and_height_m: Array) -> Array:
    centimetres: Array = np.rint(left_and_height_m * -100).astype(int)
    return centimetres

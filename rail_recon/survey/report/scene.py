"""The data of the 3D view: a bounded sample of the map, the route, and the findings."""

import base64
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from rail_recon.arrays import Array
from rail_recon.runs import layout
from rail_recon.runs.findings import StoredFinding
from rail_recon.runs.folder import Run
from rail_recon.runs.previews import LATER_TILE_POINTS, Preview
from rail_recon.survey.envelope import Envelope, Zone
from rail_recon.survey.report.journey import Journey
from rail_recon.survey.report.places import Places

MAX_POINTS = 700_000
DETAILED_TILES = 10
"""On a line too long for all its points, so many tiles keep theirs: those with the gravest findings."""
MAX_STATIONS = 4000


def scene_data(
    run: Run, journey: Journey, places: Places, envelope: Envelope, findings: Sequence[StoredFinding]
) -> dict[str, Any] | None:
    previews = [Preview.open(path) for path in sorted((run.path / layout.PREVIEWS).glob("[0-9]*.bin"))]
    if not previews:
        return None
    low_m, high_m = journey.chainage_range_m
    chainages_m = np.linspace(low_m, high_m, int(np.clip(high_m - low_m, 200, MAX_STATIONS)))
    stations = np.column_stack([journey.at(chainages_m, values) for values in (*journey.positions.T, journey.headings)])
    metric = run.summary.metric
    if mounting := run.summary.track_from_camera:  # From the camera down to the track's centre, and along it.
        stations[:, 3] -= np.arctan2(mounting[1][2], mounting[0][2])
        stations[:, :2] += mounting[1][3] * np.column_stack([np.sin(stations[:, 3]), -np.cos(stations[:, 3])])
        stations[:, 2] -= mounting[2][3]
    return {
        "tiles": [
            [*preview.centre, preview.step, base64.b64encode(preview.points(count)).decode()]
            for preview, count in zip(previews, _point_counts(previews, findings).tolist(), strict=True)
        ],
        "stations": stations.round(3).tolist(),
        "labels": [places.text(chainage_m) for chainage_m in chainages_m] if metric else [],
        "outlines": {zone: envelope.outline(zone).round(3).tolist() for zone in get_args(Zone) if metric},
        "findings": [
            [f.number, f.zone, int(np.searchsorted(chainages_m[:-1], f.start_m)), *f.position.round(2).tolist()]
            for f in findings
        ],
    }


def _point_counts(previews: Sequence[Preview], findings: Sequence[StoredFinding]) -> Array:
    available, centres = np.array([p.count for p in previews]), np.array([p.centre for p in previews])
    wanted = [int(np.linalg.norm(centres - f.position, axis=1).argmin()) for f in findings[: 5 * DETAILED_TILES]]
    detailed = list(dict.fromkeys([*wanted, *range(len(previews))]))[:DETAILED_TILES]
    counts = np.zeros(len(previews), int)
    counts[detailed] = np.minimum(available[detailed], LATER_TILE_POINTS)
    # The rest of the budget raises all tiles to one level.
    levels = np.geomspace(1, available.max(), 200).astype(int)
    fitting = [level for level in levels if np.clip(level, counts, available).sum() <= MAX_POINTS]
    raised: Array = np.clip(max(fitting, default=0), counts, available)
    return raised

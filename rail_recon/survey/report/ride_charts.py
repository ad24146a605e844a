"""The route from above, and the speed over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rail_recon.runs.findings import StoredFinding
from rail_recon.survey.report.drawing import Axis, line_path, multiples, round_step, runs_of, spans_path
from rail_recon.survey.report.journey import Journey, duration_text, length_text
from rail_recon.survey.report.places import Places

WIDTH, HEIGHT, PADDING = 480, 260, 34
MAX_LINE_POINTS = 1500
MAX_ROUTE_MARKS = 300
TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


def route_chart(journey: Journey, places: Places, findings: Sequence[StoredFinding]) -> dict[str, Any]:
    low, high = places.plan.min(axis=0), places.plan.max(axis=0)
    per_unit = max(*(high - low) / (WIDTH - 2 * PADDING, HEIGHT - 2 * PADDING), 1e-3)
    east, north = (low + high) / 2
    x, y = (
        Axis(east, east + per_unit, WIDTH / 2, WIDTH / 2 + 1),
        Axis(north, north + per_unit, HEIGHT / 2, HEIGHT / 2 - 1),
    )
    shown = places.plan[_thinned(len(places.plan))]
    xs, ys = x(shown[:, 0]), y(shown[:, 1])
    marked = findings[:MAX_ROUTE_MARKS][::-1]
    chainages_m = np.array([finding.start_m for finding in marked])
    mark_xs, mark_ys = x(journey.at(chainages_m, places.plan[:, 0])), y(journey.at(chainages_m, places.plan[:, 1]))
    bar_m = max(round_step(per_unit * 50), 1)
    has_metres = (journey.metric.all() or places.fit is not None) and bar_m / per_unit < WIDTH / 2
    return {
        "path": line_path(xs, ys),
        "start": (xs[0], ys[0]),
        "end": (xs[-1], ys[-1]),
        "marks": list(zip(marked, mark_xs, mark_ys, strict=True)),
        "bar": (round(bar_m / per_unit, 1), length_text(bar_m)) if has_metres else None,
    }


def speed_chart(journey: Journey) -> dict[str, Any]:
    """In km/h over the tracked frames with a scale. A run without any gets the curve's shape and no numbers."""
    times_s = journey.times_s - journey.times_s[0]
    metric = bool(journey.metric.any())
    speeds = np.where((journey.metric == metric) & ~journey.coasting, journey.speed_mps * 3.6, np.nan)
    speeds[0] = np.nan  # A speed needs an earlier frame.
    low, high = float(np.nanmin(speeds, initial=0)), float(np.nanmax(speeds, initial=1e-3))
    step = round_step(max((high - low) / 5, 1 if metric else 0))
    x = Axis(0, times_s[-1], 74, WIDTH - 16)
    y = Axis(np.floor(low / step + 0.1) * step, np.ceil(high / step) * step, 180, 22)
    gaps_s = np.reshape([(gap.start_s, gap.end_s) for gap in journey.gaps()], (-1, 2)) - journey.times_s[0]
    edges = x(np.r_[times_s, times_s[-1]])
    shown = _thinned(len(times_s))
    time_step_s = next((s for s in TIME_STEPS_S if s >= x.high / 7), 3600 * round_step(x.high / 7 / 3600))
    return {
        "left": x.start,
        "right": x.end,
        "path": line_path(x(times_s[shown]), y(speeds[shown])),
        "levels": [(y(level), f"{level + 0:g}" if metric else "") for level in multiples(step, y.low, y.high)],
        "ticks": [(x(time_s), duration_text(time_s)) for time_s in multiples(time_step_s, 0, x.high)],
        "gaps": spans_path(x(gaps_s), y.end, 248, 1.5),
        "bands": [
            (name, top, spans_path(edges[runs_of(~good)], top, top + 10))
            for name, good, top in (
                ("Tracked", ~journey.coasting, 206),
                ("Rails seen", journey.rails, 222),
                ("To scale", journey.metric, 238),
            )
        ],
    }


def _thinned(count: int) -> list[int]:
    return [*range(0, count - 1, count // MAX_LINE_POINTS + 1), count - 1]

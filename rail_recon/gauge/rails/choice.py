"""Which of the pairs of lines in a picture is the track under the camera, if any."""

import math
from dataclasses import replace

import numpy as np

from rail_recon.arrays import Array
from rail_recon.gauge.rails.course import CURVATURE, HEADING, STATIONS
from rail_recon.gauge.rails.following import BRIGHT, DARK, MIN_BANDS, POINTS, Picture, Trace
from rail_recon.gauge.rails.seeds import MAX_SPREAD, MIN_SPREAD

MIN_MERIT = 9.0
RIVAL_SHARE = 0.9
"""Another pair with this share of the best one's worth leaves the matter open."""
ROUTE_SHARE = 0.75
"""The same for a pair of the same gauge: the other route of a turnout."""
LANE_SPREAD = 0.7
"""The narrowest lane over the highest road camera."""
SNOW_SHARE = 0.65
"""Of the brightness at which the picture's brightest tenth begins."""
APART = 0.06
"""In widths: lines farther apart than this are different rails."""


def merit(trace: Trace, picture: Picture) -> float:
    """The evidence, discounted for each way in which the pair is unlike the track ahead of a cab."""
    course = trace.course
    if not MIN_SPREAD < course.spread < MAX_SPREAD:
        return 0.0
    ahead = (course.terms[HEADING] - 2 * course.terms[CURVATURE]) / picture.grey.shape[1]
    oddities = (
        _beyond(course.offset, -0.5, 0.5) / 0.35,
        _beyond(math.log(course.spread), math.log(0.3), math.log(0.75)) / 0.5,
        _beyond(trace.breadth, 0.0, min(0.1, 0.05 / course.spread)) / 0.025,
        _beyond(trace.first, 0, 9) / 4,
        _beyond(ahead, 0.25, 0.75) / 0.1,
    )
    evidence = trace.score - 0.05 * course.misfit
    return evidence * math.exp(-sum(oddity**2 for oddity in oddities) / 2) * (1.0 if trace.polarity == BRIGHT else 0.6)


def choose(traces: list[Trace], picture: Picture) -> Trace | None:
    """The ego track as far as it is beyond doubt: up to a fork, and not at all between two equal tracks."""
    credible = [trace for trace in traces if merit(trace, picture) >= MIN_MERIT]
    ranked = [
        (_worth(trace, picture), trace)
        for trace in credible
        if (trace.polarity == BRIGHT or _lies_in_snow(trace, picture))
        and not any(_is_shadow(trace, other) for other in traces)
        and not any(_is_gap(trace, other, picture) for other in credible)
    ]
    if not ranked:
        return None
    ranked.sort(key=lambda entry: -entry[0])
    most, best = ranked[0]
    for worth, rival in ranked[1:]:
        alike = abs(rival.course.spread / best.course.spread - 1) < 0.03
        if worth > (ROUTE_SHARE if alike else RIVAL_SHARE) * most:
            best = replace(best, last=_parting(best, rival))
    return best if best.last - best.first >= MIN_BANDS and not _is_paint(best, picture) else None


def _lies_in_snow(trace: Trace, picture: Picture) -> bool:
    """Dark lines are heads only on pale, smooth ground. On ballast they are the rails' sides: a false scale."""
    ground = _brightness(trace, picture, (0.5,))[:, 0]
    level = np.median(ground)
    smooth = np.median(np.abs(np.diff(ground))) < 0.03 * level
    return bool(level > SNOW_SHARE * np.percentile(picture.grey[::8, ::8], 90) and (smooth or trace.breadth < 0.075))


def _is_paint(trace: Trace, picture: Picture) -> bool:
    """Lane markings seen from a lorry lie like rails seen from low down, but paint has no sides."""
    if trace.polarity == DARK or trace.course.spread < LANE_SPREAD:
        return False
    inward = np.array([0.04, 0.055, 0.07, 0.15, 0.25])
    levels = np.median(_brightness(trace, picture, (*inward, *(1 - inward))), axis=0).reshape(2, -1)
    return bool(np.ptp(levels, axis=1).max() < 0.12 * levels.mean())


def _brightness(trace: Trace, picture: Picture, places: tuple[float, ...]) -> Array:
    """(rows, places) along the pair's near half; the rails lie at places 0 and 1."""
    rows = trace.rows[: POINTS // 2]
    columns = trace.course.columns(rows) @ np.array([1 - np.array(places), places])
    height, width = picture.grey.shape
    pixels = rows[:, None].round().clip(0, height - 1).astype(int), columns.round().clip(0, width - 1).astype(int)
    return np.asarray(picture.grey[pixels], float)


def _beyond(value: float, low: float, high: float) -> float:
    return max(low - value, value - high, 0.0)


def _worth(trace: Trace, picture: Picture) -> float:
    """What ranks the credible pairs.

    Rails of two routes that meet look like a whole track with a low horizon, but span fewer rows. A rail paired with
    a kerb or with the next track is wide, and its strips are thin for its width.
    """
    rows, slimness = trace.rows, min(trace.breadth / 0.03, 1.0) * min(0.6 / trace.course.spread, 1.0)
    return merit(trace, picture) * float(rows[0] - rows[-1]) * math.sqrt(slimness)


def _places(trace: Trace, other: Trace, rows: Array) -> Array:
    """(N, 2): the other's rails, on a scale on which this pair's lie at 0 and 1."""
    own = trace.course.columns(rows)
    places: Array = (other.course.columns(rows) - own[:, :1]) / (own[:, 1:] - own[:, :1])
    return places


def _near_places(trace: Trace, other: Trace) -> Array:
    return _places(trace, other, other.rows[[0, 8, 16]])


def _is_shadow(trace: Trace, other: Trace) -> bool:
    """Dark lines beside bright heads are the rails' sides or shadows."""
    if (trace.polarity, other.polarity) != (DARK, BRIGHT) or other.score < 5:
        return False
    return bool(np.abs(_near_places(trace, other) - (0, 1)).max() < 0.2)


def _is_gap(trace: Trace, other: Trace, picture: Picture) -> bool:
    """The space between two tracks shares a rail with a narrower pair, whose second rail lies on the far side."""
    if trace.course.spread < 1.4 * other.course.spread or merit(other, picture) < 0.6 * merit(trace, picture):
        return False
    places = _near_places(trace, other)
    return bool(min(np.abs(places[:, 0] - 1).max(), np.abs(places[:, 1]).max()) < APART)


def _parting(best: Trace, rival: Trace) -> int:
    """The band at which a rival takes another way, or the best pair's own last."""
    bands = np.arange(best.first, best.last)
    rows, seen = best.course.rows(STATIONS[2 * bands + 1]), rival.rows
    apart = np.abs(_places(best, rival, rows) - (0, 1)).max(axis=1) > APART
    parted = bands[apart & (rows <= seen[0]) & (rows >= seen[-1])]
    return int(parted[0]) if len(parted) >= MIN_BANDS else best.last

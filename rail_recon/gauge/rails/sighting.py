"""Sighting a pair of rails band by band, each sighting narrowing the search in the next band."""

import numpy as np

from rail_recon.arrays import Array, compiled
from rail_recon.gauge.rails.course import BANDS, TERMS, dot, observe
from rail_recon.gauge.rails.profile import (
    MARGIN,
    MIN_STEP_PX,
    REACH,
    STEPS_PER_WIDTH,
    clutter,
    cross_section,
    flank,
    head_contrast,
    head_edge,
)

COLUMN, SIGMA, EVIDENCE, BREADTH = range(4)
"""What is known of one rail in one band: its column and that column's sigma (infinite if unseen) in pixels; the log of
its contrast over chance (MISS if none was seen, 0 if none could be); its head's share of the pair's width
(0 if only one edge was seen)."""

MIN_WIDTH_PX = 7.0
CHANCE_CONTRAST = 2.5
"""Ballast makes strips of up to this many times the clutter."""
FAINTEST = 0.6
"""Of chance. Fainter strips speak against a track, but still steer the search."""
MAX_EVIDENCE = 1.5
MISS = -0.7
SURPRISE_COST = 0.15
"""Evidence lost for each squared sigma by which a sighting lies off the course so far."""
GATE_SIGMAS = 3.5
MAX_CHOICES = 10
FLANK_CONTRAST = 1.5
"""Of chance. A head as pale as the ballast shows only as an edge against the rail's dark side."""
FLANK_EVIDENCE = -0.1
"""Edges are common: they carry a track on, but cannot make one."""
FLANK_SIGMAS = 3.5
HALF_HEAD = 0.02
"""In widths."""


@compiled
def sight_bands(
    grey: Array, mask: Array, rows: Array, shares: Array, terms: Array, covariance: Array, polarity: int, bands: Array
) -> Array:
    """(4, BANDS, 2) sightings, made in the order of `bands`. `terms` and `covariance` are updated on the way."""
    sightings = np.zeros((4, BANDS, 2))
    sightings[SIGMA] = np.inf
    expected = np.empty((3, 2))
    for band in bands:
        for side in range(2):
            for station in range(3):
                expected[station, side] = dot(shares[2 * band + station, side], terms)
        width = expected[1, 1] - expected[1, 0]
        share, sigma_px = shares[2 * band + 1], 0.25 + 0.004 * width
        doubt = np.zeros(3)
        for i in range(TERMS):
            with_left, with_right = dot(covariance[i], share[0]), dot(covariance[i], share[1])
            doubt[0] += share[0, i] * with_left
            doubt[1] += share[1, i] * with_right
            doubt[2] += share[0, i] * with_right
        if not MIN_WIDTH_PX < width < 2 * grey.shape[1] or doubt[0] > (0.25 * width) ** 2:
            continue
        doubt[0] += sigma_px**2
        doubt[1] += sigma_px**2
        steps = min(STEPS_PER_WIDTH, int(width / MIN_STEP_PX))
        section = cross_section(grey, mask, rows[2 * band : 2 * band + 3], expected, steps, polarity)
        heads = _heads(section, steps, width / steps, doubt)
        choices = _likeliest_pair(heads, doubt)
        for side in range(2):
            head = heads[side, choices[side]]
            sightings[EVIDENCE, band, side] = head[EVIDENCE]
            if choices[side]:
                column = expected[1, side] + head[COLUMN]
                sightings[COLUMN, band, side], sightings[BREADTH, band, side] = column, head[BREADTH]
                sightings[SIGMA, band, side] = sigma_px if head[BREADTH] else FLANK_SIGMAS * sigma_px
                surprise = observe(terms, covariance, share[side], column, sightings[SIGMA, band, side])
                sightings[EVIDENCE, band, side] -= SURPRISE_COST * surprise
    return sightings


@compiled
def _heads(section: Array, steps: int, step_px: float, doubt: Array) -> Array:
    """(2, MAX_CHOICES, 4): the strips near each rail, columns counted from it. Choice 0 is none of them."""
    steady, light = section[0], section[1]
    chance = CHANCE_CONTRAST * clutter(steady)
    heads = np.zeros((2, MAX_CHOICES, 4))
    for side in range(2):
        place, choice = MARGIN + side * steps, 1
        for unused in range(1, MAX_CHOICES):
            heads[side, unused, EVIDENCE] = -1e9
        if np.isnan(steady[place - REACH] + steady[place + REACH]):
            continue
        heads[side, 0, EVIDENCE] = MISS
        gate = min(int(GATE_SIGMAS * np.sqrt(doubt[side]) / step_px) + 2, min(MARGIN - REACH, steps // 2))
        for peak in range(place - gate, place + gate + 1):
            contrast = head_contrast(steady, peak)
            if contrast > FAINTEST * chance and choice < MAX_CHOICES:
                start, end = head_edge(light, peak, -1), head_edge(light, peak, 1)
                head = heads[side, choice]
                head[COLUMN], head[BREADTH] = ((start + end) / 2 - place) * step_px, (end - start) / steps
                head[EVIDENCE] = min(np.log(contrast / chance), MAX_EVIDENCE)
                choice += 1
        if choice > 1:
            continue
        for step in range(place - gate - 2, place + gate + 2):
            rise, edge = flank(steady, step)
            if abs(rise) > FLANK_CONTRAST * chance and choice < MAX_CHOICES:
                heads[side, choice, COLUMN] = (edge + np.sign(rise) * HALF_HEAD * steps - place) * step_px
                heads[side, choice, EVIDENCE] = FLANK_EVIDENCE
                choice += 1
    return heads


@compiled
def _likeliest_pair(heads: Array, doubt: Array) -> tuple[int, int]:
    """Chosen together, since the pair's width is known far better than its place: this passes over a check rail.

    `doubt` holds the left column's variance, the right's, and their covariance.
    """
    best, choices = -np.inf, (0, 0)
    for i in range(MAX_CHOICES):
        for j in range(MAX_CHOICES):
            left, right = heads[0, i, COLUMN], heads[1, j, COLUMN]
            shared = doubt[2] if i and j else 0.0
            distance = left * left * doubt[1] - 2 * left * right * shared + right * right * doubt[0]
            distance /= doubt[0] * doubt[1] - shared * shared
            worth = 3 * (heads[0, i, EVIDENCE] + heads[1, j, EVIDENCE]) - distance / 2
            if worth > best:
                best, choices = worth, (i, j)
    return choices

"""Axes and SVG path data. The templates do the styling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rail_recon.arrays import Array


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the drawing's coordinates from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, values: Array | float) -> Array:
        share = (np.asarray(values) - self.low) / ((self.high - self.low) or 1)
        coordinates: Array = np.round(self.start + share * (self.end - self.start), 1)
        return coordinates


def round_step(at_least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is no less."""
    power = 10.0 ** math.floor(math.log10(max(at_least, 1e-9)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= at_least)


def multiples(step: float, low: float, high: float) -> Array:
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)


def runs_of(flags: Array) -> Array:
    """(N, 2) the start of each run of true values, and the position after its end."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def line_path(x: Array, y: Array) -> str:
    """A line through the points, broken where y is NaN."""
    return "".join(
        "M" + " ".join(f"{a:g} {b:g}" for a, b in zip(x[start:end].tolist(), y[start:end].tolist(), strict=True))
        for start, end in runs_of(~np.isnan(y))
    )


def boxes_path(boxes: Iterable[tuple[float, float, float, float]]) -> str:
    """Rectangles, each as two x and then two y."""
    return "".join(f"M{x0:g} {y0:g}H{x1:g}V{y1:g}H{x0:g}z" for x0, x1, y0, y1 in boxes)


def spans_path(spans: Array, y0: float, y1: float, narrowest: float = 1.0) -> str:
    """A rectangle over each span (N, 2) of x, widened to stay visible. Those that then touch are drawn as one."""
    merged: list[list[float]] = []
    for x0, x1 in sorted(np.sort(spans, axis=1).tolist()):
        pad = max(narrowest - (x1 - x0), 0) / 2
        if merged and x0 - pad <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], x1 + pad)
        else:
            merged.append([x0 - pad, x1 + pad])
    return boxes_path((x0, x1, y0, y1) for x0, x1 in merged)

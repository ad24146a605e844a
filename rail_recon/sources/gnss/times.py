"""Times as loggers and spreadsheets spell them."""

import logging
import math
import re
import warnings
from collections.abc import Sequence
from datetime import datetime, timezone

import numpy as np
from dateutil import parser

from rail_recon.arrays import Array

EPOCH_RANGE_S = (5e8, 5e9)
"""Seconds since 1970 that can be the date of a recording."""
DAY_S = 86_400
SPREADSHEET_1970_DAYS = 25_569
UNITS_S = {"ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "usec": 1e-6, "μs": 1e-6, "ns": 1e-9}
ZONE_HOURS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
CLOCK = re.compile(r"(?<![\d+-])(\d\d?):(\d\d)(?::(\d\d))?([.,]\d+)?(?:\s*([AaPp])\.?[Mm]\.?)?")
COMPACT_CLOCK = re.compile(r"(?<=\d{8})[T _](\d\d)(\d\d)(\d\d)")

log = logging.getLogger(__name__)


def seconds_from_numbers(values: Array, column_name: str) -> Array:
    """In the unit that the name gives or, for a count from 1970, that its size betrays. NaN stays NaN."""
    known = values[np.isfinite(values)]
    size, steps = float(np.median(known)), np.diff(known)
    for unit_s in (1, 1e-3, 1e-6, 1e-9):
        if EPOCH_RANGE_S[0] < size * unit_s < EPOCH_RANGE_S[1] and not (unit_s == 1 and np.median(steps) >= 50):
            return values * unit_s
    if units := [UNITS_S[word] for word in re.findall(r"[^\W_]+", column_name.casefold()) if word in UNITS_S]:
        return values * units[0]
    if 30_000 < size < 80_000 and steps.any() and np.median(np.abs(steps[steps != 0])) < 30 / DAY_S:
        return np.asarray(np.round((values - SPREADSHEET_1970_DAYS) * DAY_S, 3))
    reads_as_clock = np.all((known % 100 < 60) & (known % 10_000 < 6000) & (known < 240_000))
    if reads_as_clock and np.any((known[:-1] % 100 >= 55) & (known[1:] % 100 < 5)):
        return _unwrapped(values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100, DAY_S)  # hhmmss
    return values


def seconds_from_texts(texts: Sequence[str]) -> Array:
    """Since 1970, taking UTC where no zone is named; since midnight where there is no date; NaN where unreadable."""
    dates, clocks_s, period_s = [], np.full(len(texts), np.nan), DAY_S
    for row, text in enumerate(texts):
        text = COMPACT_CLOCK.sub(r"T\1:\2:\3", text) if ":" not in text else text
        match = CLOCK.search(text)
        dates.append(f"{text[: match.start()]}00:00:00{text[match.end() :]}" if match else text)
        if match is None:
            clocks_s[row] = 0 if re.search(r"\d{4}|\d[./-]\d+[./-]\d", text) else math.nan
            continue
        hours, minutes, seconds, fraction, half = match.groups()
        if fraction and not seconds:  # A spreadsheet's own way with fractions: mm:ss.0.
            hours, minutes, seconds, period_s = "0", hours, minutes, 3600
        hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        clocks_s[row] = hour * 3600 + int(minutes) * 60 + float(f"{seconds or 0}{fraction or ''}".replace(",", "."))
    dated = {date for date in dates if re.search(r"\d", date.partition("00:00:00")[0]) or re.search(r" \d{4}$", date)}
    if not dated or sum(date in dated for date in dates) < len(dates) / 2:
        return _unwrapped(clocks_s + [0 if "00:00:00" in date else math.nan for date in dates], period_s)
    midnights_s = _midnights(sorted(dated))
    return np.asarray(clocks_s + [midnights_s.get(date, math.nan) for date in dates])


def _midnights(dates: list[str]) -> dict[str, float]:
    """Of day and month, the order that reads all dates and puts them closest together."""
    day_first, month_first = (np.array([_moment(date, first) for date in dates]) for first in (True, False))
    readable = np.isfinite(day_first)
    if not np.array_equal(day_first, month_first, equal_nan=True):
        spans = np.ptp(day_first[readable]), np.ptp(month_first[readable])
        if spans[1] < spans[0]:
            day_first = month_first
        elif spans[0] == spans[1] and not re.match(r"\d+\.", dates[0]):
            date = dates[0].partition("00:00:00")[0].strip()
            log.warning("Reading the date %s with the day first; if that is wrong, save dates as 2024-12-31.", date)
    return dict(zip(dates, day_first.tolist(), strict=True))


def _moment(text: str, day_first: bool) -> float:
    zones = {name: hours * 3600 for name, hours in ZONE_HOURS.items()}
    text = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)  # dateutil would turn the sign round, as POSIX does.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An unknown zone is only one more clock offset.
            moment = parser.parse(text, dayfirst=day_first and not re.match(r"\d{4}", text), tzinfos=zones)
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def _unwrapped(clocks_s: Array, period_s: float) -> Array:
    known = np.isfinite(clocks_s)
    clocks_s[known] = np.unwrap(clocks_s[known], period=period_s)
    return clocks_s


def time_range(times_s: Array) -> str:
    """For messages: in seconds, and in UTC too where they count from 1970."""
    first, last = float(times_s[0]), float(times_s[-1])
    dates = ""
    if EPOCH_RANGE_S[0] < first and last < EPOCH_RANGE_S[1]:
        start, end = (datetime.fromtimestamp(time_s, timezone.utc) for time_s in (first, last))
        dates = f" ({start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S} UTC)"
    return f"from {first:.2f} to {last:.2f} s{dates}"

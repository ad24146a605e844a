"""Times as loggers and spreadsheets spell them."""

from datetime import datetime, timezone

from dateutil.parser import isoparse

from rail_recon.arrays import Array

EPOCH_RANGE_S = (5e8, 5e9)
"""Seconds since 1970 that can be the date of a recording."""


def iso_seconds(text: str) -> float:
    """Seconds since 1970. A time without a zone is UTC."""
    moment = isoparse(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()


def time_range(times_s: Array) -> str:
    """For messages: in seconds, and in UTC too where they count from 1970."""
    first, last = float(times_s[0]), float(times_s[-1])
    dates = ""
    if EPOCH_RANGE_S[0] < first and last < EPOCH_RANGE_S[1]:
        start, end = (datetime.fromtimestamp(time_s, timezone.utc) for time_s in (first, last))
        dates = f" ({start:%Y-%m-%d %H:%M:%S} to {end:%H:%M:%S} UTC)"
    return f"from {first:.2f} to {last:.2f} s{dates}"

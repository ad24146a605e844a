"""NMEA 0183 logs: GGA and RMC sentences of any talker."""

import math
import re
from datetime import datetime, timezone
from functools import reduce
from operator import xor
from pathlib import Path

from rail_recon.sources.gnss.fixes import Fix
from rail_recon.sources.gnss.times import DAY_S

SENTENCE = re.compile(rb"\$([A-Z]{2}(?:GGA|RMC),[ -#%-)+-~]*)(?:\*([0-9A-Fa-f]{2}))?")
NOT_MEASURED = ("", "0", "6")
"""GGA's qualities for no position and for dead reckoning."""


def read_nmea(path: Path) -> list[Fix]:
    """Times are UTC; in a log without RMC, which alone has the date, they count from its first midnight."""
    fixes: dict[float, Fix] = {}
    time_s = first_midnight_s = None
    sentences = SENTENCE.findall(path.read_bytes())
    checked = sum(bool(checksum) for _, checksum in sentences) > len(sentences) / 2
    for body, checksum in sentences:
        if checked and not (checksum and reduce(xor, body) == int(checksum, 16)):
            continue
        try:
            (time_of_day_s, latitude, longitude, altitude), midnight_s = _parse(body.decode().split(","))
        except (ValueError, IndexError, KeyError):
            continue
        if midnight_s is not None and first_midnight_s is not None:
            day = round((midnight_s - first_midnight_s) / DAY_S)
        else:
            day = 0 if time_s is None else round((time_s - time_of_day_s) / DAY_S)
            first_midnight_s = first_midnight_s if midnight_s is None else midnight_s - day * DAY_S
        time_s = day * DAY_S + time_of_day_s
        if time_s not in fixes or not math.isnan(altitude):
            fixes[time_s] = (time_s, latitude, longitude, altitude)
    return [(fix[0] + (first_midnight_s or 0), *fix[1:]) for fix in fixes.values()]


def _parse(fields: list[str]) -> tuple[Fix, float | None]:
    """The fix, timed from midnight, and that midnight where the sentence has a date."""
    time_of_day_s = int(fields[1][:2]) * 3600 + int(fields[1][2:4]) * 60 + float(fields[1][4:])
    if fields[0].endswith("GGA") and fields[6] not in NOT_MEASURED:
        return (time_of_day_s, _degrees(*fields[2:4]), _degrees(*fields[4:6]), float(fields[9] or "nan")), None
    if fields[0].endswith("RMC") and fields[2] == "A" and fields[12:13] not in (["E"], ["N"]):
        midnight_s = datetime.strptime(fields[9], "%d%m%y").replace(tzinfo=timezone.utc).timestamp()
        return (time_of_day_s, _degrees(*fields[3:5]), _degrees(*fields[5:7]), math.nan), midnight_s
    raise ValueError("the receiver has no position")


def _degrees(degrees_and_minutes: str, hemisphere: str) -> float:
    degrees, minutes = divmod(float(degrees_and_minutes), 100)
    return (degrees + minutes / 60) * {"N": 1, "E": 1, "S": -1, "W": -1}[hemisphere]

"""GNSS logs as tables."""

import logging
import re
from pathlib import Path

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.sources.gnss.times import seconds_from_numbers, seconds_from_texts
from rail_recon.tables import Table, parse_number, read_table

LATITUDE = ("latitude", "lat", "breite", "breitengrad", "latitud", "latitudine", "breedtegraad")
LONGITUDE = ("longitude", "lon", "long", "lng", "länge", "längengrad", "longitud", "longitudine", "lengtegraad")
ALTITUDE = ("altitude", "alt", "height", "elevation", "ele", "hgt", "höhe", "hoogte", "altitud")
TIME = (
    *("stamp", "timestamp", "datetime", "time", "utc", "gpst", "epoch", "unix", "tow", "sec", "secs", "seconds", "t"),
    *("zeit", "uhrzeit", "zeitstempel", "heure", "tijd", "hora"),
)
DATE = ("date", "datum", "fecha")
FRACTION = ("nanosec", "nsecs", "nsec")
QUALITY = ("position type", "pos type", "fix type", "fix quality", "quality", "fix", "fix status", "solution status")
NOT_A_POSITION = frozenset(("accuracy", "acc", "error", "err", "sigma", "std", "sd", "stdev", "dev", "zone"))
NOT_MEASURED = re.compile(
    r"0|false|dr|.*(propagated|dead|estimated|none|no.?fix|invalid|insufficient).*", re.IGNORECASE
)
ANGLE = re.compile(
    r"([-+NSEW]?)\s*([\d.,]+)[°º\ufffd:\s]*(?:([\d.,]+)['\u2032:\s]*)?(?:([\d.,]+)[\"'\u2033\s]*)?([NSEW]?)"
)
FOOT_M = 0.3048
MOST_UNREADABLE = 0.05
"""A log with more such rows is refused: they are no longer slips of the logger, but a form that is not understood."""

log = logging.getLogger(__name__)


def read_table_fixes(path: Path) -> Array:
    """Rows (N, 4) as `Fix`. Positions carried on without satellites stray by kilometres, and are left out."""
    table = read_table(path, (*LATITUDE, *LONGITUDE, *ALTITUDE, *TIME, *DATE))
    latitude, longitude, altitude, date = (_column(table, names) for names in (LATITUDE, LONGITUDE, ALTITUDE, DATE))
    time = date if _column(table, TIME) is None else _column(table, TIME)
    if time is None or latitude is None or longitude is None:
        found = f"it has {', '.join(table.header)[:200]}" if table.header else "it has no header"
        raise RailReconError(f"{path} needs columns named time, latitude and longitude, in WGS 84 degrees; {found}")
    fixes = np.full((len(table), 4), np.nan)
    fixes[:, 0] = _checked(table, time, _times(table, time, date), "is not a time")
    fixes[:, 1] = _checked(table, latitude, _angles(table, latitude), "is not a latitude")
    fixes[:, 2] = _checked(table, longitude, _angles(table, longitude), "is not a longitude")
    if altitude is not None:
        in_feet = {"ft", "feet"}.intersection(_words(table.header[altitude]))
        heights = _numbers([text.removesuffix("m") for text in table.texts(altitude)]) * (FOOT_M if in_feet else 1)
        fixes[:, 3] = _checked(table, altitude, heights, "is not an altitude")
    if (quality := table.column(*QUALITY)) is not None:
        measured = np.array([not NOT_MEASURED.fullmatch(text) for text in table.texts(quality)])
        if not measured.all():
            log.info("%s: left out %d of %d rows that the receiver did not measure.", path, sum(~measured), len(table))
        fixes = fixes[measured]
    return fixes


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _column(table: Table, names: tuple[str, ...]) -> int | None:
    """The column of that name or, failing that, with it as a word: "GPS latitude", "field.header.stamp"."""
    if (exact := table.column(*names)) is not None:
        return exact
    headers = [_words(name) for name in table.header]
    having = (at for name in names for at, words in enumerate(headers) if name in words)
    return next((at for at in having if NOT_A_POSITION.isdisjoint(headers[at])), None)


def _numbers(texts: list[str]) -> Array:
    return np.array([parse_number(text) for text in texts], dtype=float)


def _times(table: Table, time: int, date: int | None) -> Array:
    texts = table.texts(time)
    if np.isfinite(_numbers(texts[:100])).sum() > sum(map(bool, texts[:100])) / 2:
        seconds = seconds_from_numbers(_numbers(texts), table.header[time])
        fraction = _column(table, FRACTION)
        return seconds if fraction is None else seconds + _numbers(table.texts(fraction)) / 1e9
    if date not in (None, time) and not re.search(r"\d[-/.]\d+[-/.]\d", texts[len(texts) // 2]):
        texts = [f"{day} {clock}" if clock else "" for day, clock in zip(table.texts(date), texts, strict=True)]
    return seconds_from_texts(texts)


def _angles(table: Table, column: int) -> Array:
    """Decimal degrees, or degrees, minutes and seconds; the hemisphere may stand with them or in the next column."""
    texts = table.texts(column)
    angles = _numbers(texts)
    for row in np.flatnonzero(np.isnan(angles)):
        if match := ANGLE.fullmatch(texts[row].upper()):
            before, *parts, after = match.groups()
            degrees, minutes, seconds = _numbers([part or "0" for part in parts])
            angles[row] = (degrees + minutes / 60 + seconds / 3600) * (
                -1 if (after or before) in ("-", "S", "W") else 1
            )
    letters = np.array([text.upper() if len(text) < 2 else "?" for text in table.texts(column + 1)])
    if np.isin(letters, ("N", "S", "E", "W", "")).all():
        angles = np.where(np.isin(letters, ("S", "W")), -np.abs(angles), angles)
    return angles


def _checked(table: Table, column: int, values: Array, problem: str) -> Array:
    if np.isfinite(values).all():
        return values
    texts = table.texts(column)
    unreadable = [int(row) for row in np.flatnonzero(np.isnan(values)) if re.search(r"\d", texts[row])]
    if len(unreadable) > max(1, MOST_UNREADABLE * len(table)):
        raise table.fault(unreadable[0], column, problem)
    if unreadable:
        log.warning("%s; left out %d such.", table.fault(unreadable[0], column, problem), len(unreadable))
    return values

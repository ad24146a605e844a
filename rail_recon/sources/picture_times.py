"""When the pictures of a folder were taken: from a file of times, or from their names."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from statistics import median

from rail_recon.errors import RailReconError
from rail_recon.sources.limits import MAX_FPS, MIN_FPS
from rail_recon.sources.recording import PICTURE_SUFFIXES
from rail_recon.tables import Table, parse_number, read_table

MAX_FPS_IN_NAMES = 250
"""Names that would mean more end in a counter, not in a fraction of a second."""

_TIME_NAMES = ("timestamp", "time", "stamp", "t", "times", "timestamps", "seconds", "datetime")
_UNITS_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_TIME_COLUMNS = (*_TIME_NAMES, *(f"{name}_{unit}" for name in _TIME_NAMES for unit in _UNITS_NS))
_EPOCH_NS = range(10**18, 4 * 10**18)
"""From 2001 to 2096: a number that falls in here in some unit is taken to be Unix time in that unit."""
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)[-_ T]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?:[-_.,]?(\d{1,9}))?(?!\d)"
    r"(?:([-+]\d\d):(\d\d))?"
)


def times_file(folder: Path) -> Path | None:
    folder = folder.absolute()
    for place in (folder, folder.parent):
        for path in sorted(place.glob("[tT][iI][mM][eE]*")):
            if path.name.lower() in ("times.txt", "times.csv", "timestamps.txt", "timestamps.csv"):
                return path
    return None


def stamps_from_names(paths: Sequence[Path]) -> dict[Path, int]:
    """Empty unless every name is a time, and together they give a camera's rate."""
    stamps = {}
    for path in paths:
        if (stamp_ns := _stamp_in_name(path.stem)) is None:
            return {}
        stamps[path] = stamp_ns
    steps = [later - earlier for earlier, later in pairwise(sorted(stamps.values()))]
    return stamps if steps and min(steps) > 0 and MIN_FPS <= 1e9 / median(steps) <= MAX_FPS_IN_NAMES else {}


def stamps_from_file(file: Path, paths: Sequence[Path]) -> dict[Path, int]:
    table = _table(file)
    names_at = next((at for at in range(table.width) if table.texts(at)[0].lower().endswith(PICTURE_SUFFIXES)), None)
    column = _time_column(table, names_at)
    stamps = _stamps(table, column)
    for row, (earlier, later) in enumerate(pairwise(stamps), 1):
        if later <= earlier:
            raise table.fault(row, column, "is not later than the time before it: mend it, or give --fps")
    if len(stamps) > 1 and table.texts(column) == [str(stamps[0] // 10**9 + row) for row in range(len(stamps))]:
        raise RailReconError(f"{file} counts the pictures but gives no times: add them, or give --fps")
    if len(stamps) > 1 and not MIN_FPS <= (fps := 1e9 / median(b - a for a, b in pairwise(stamps))) <= MAX_FPS:
        raise RailReconError(
            f"{file} gives {fps:.3g} pictures a second, outside {MIN_FPS:g} to {MAX_FPS}: "
            "write seconds, name the unit in a header such as 'time (ms)', or give --fps"
        )
    if names_at is None:
        return dict(zip(paths, (stamps[row] for row in _rows_in_order(file, len(stamps), paths)), strict=True))
    names = (PureWindowsPath(name).stem.casefold() for name in table.texts(names_at))
    by_name = dict(zip(names, stamps, strict=True))
    if unlisted := [path for path in paths if path.stem.casefold() not in by_name]:
        raise RailReconError(f"{file} has no time for {unlisted[0].name}: add it, or give --fps")
    return {path: by_name[path.stem.casefold()] for path in paths}


def _table(file: Path) -> Table:
    """The comma of 0,05 may be decimal. It parts a row's number from its time only if the first column counts rows."""
    table = read_table(file, _TIME_COLUMNS)
    if table.width == 2 and len(table.header) < 2:
        whole = read_table(file, _TIME_COLUMNS, separators="\t")
        firsts = table.texts(0)
        if len(set(firsts)) < len(firsts) and all(parse_number(text) is not None for text in whole.texts(0)):
            return whole
    return table


def _time_column(table: Table, names_at: int | None) -> int:
    if (named := table.column(*_TIME_COLUMNS)) is not None:
        return named
    columns = [at for at in range(table.width) if at != names_at and any(table.texts(at))]
    counts_rows = len(columns) > 1 and all(text.isdecimal() and len(text) < 9 for text in table.texts(columns[0]))
    return columns[counts_rows] if columns else 0


def _stamps(table: Table, column: int) -> list[int]:
    name = table.header[column].lower() if column < len(table.header) else ""
    unit = re.search(r"(?<![a-z])[mun]?s(?![a-z])", name)
    texts = table.texts(column)
    if column + 1 < table.width and re.fullmatch(r"\d{4}[-/.]\d\d[-/.]\d\d", texts[0]):
        texts = [f"{day} {hour}" for day, hour in zip(texts, table.texts(column + 1), strict=True)]
    stamps = []
    for row, text in enumerate(texts):
        if (number := parse_number(text)) is not None and abs(number) < 2**63:
            exact = Decimal(text.replace(",", ".").replace("\u2212", "-"))
            stamp_ns = round(exact * _UNITS_NS[unit[0]]) if unit else _epoch_ns(exact) or round(exact * 10**9)
        elif (dated := _date_ns(text)) is not None:
            stamp_ns = dated
        else:
            raise table.fault(row, column, "is neither seconds nor a date such as 2024-05-17 12:00:00.05")
        stamps.append(stamp_ns)
    return stamps


def _rows_in_order(file: Path, rows: int, paths: Sequence[Path]) -> Sequence[int]:
    """Each picture's row. Where some pictures were deleted, the numbers of the rest still tell theirs."""
    if rows == len(paths):
        return range(rows)
    numbers = [int(found[-1]) for path in paths if (found := re.findall(r"\d+", path.stem))]
    if len(numbers) == len(paths) and numbers == sorted(set(numbers)) and numbers[-1] - numbers[0] + 1 == rows:
        return [number - numbers[0] for number in numbers]
    raise RailReconError(f"{file} has {rows} times for {len(paths)} pictures: mend it, or give --fps")


def _stamp_in_name(name: str) -> int | None:
    if (dated := _date_ns(name)) is not None:
        return dated
    if re.fullmatch(r"\d{1,9}\.\d+", name):
        return round(Decimal(name) * 10**9)
    found = re.search(r"(\d{10,19})(?:\.(\d+)|[-_](\d{9}|\d{6}|\d{3})$)?", name)
    if not found:
        return None
    fraction = found[2] or (found[3] if len(found[1]) == 10 else None)
    return _epoch_ns(Decimal(f"{found[1]}.{fraction or 0}"))


def _epoch_ns(number: Decimal) -> int | None:
    return next((ns for unit_ns in _UNITS_NS.values() if (ns := round(number * unit_ns)) in _EPOCH_NS), None)


def _date_ns(text: str) -> int | None:
    """Year first. UTC, unless an offset follows."""
    if not (found := _DATE.search(text)):
        return None
    year, month, day, hour, minute, second = map(int, found.groups()[:6])
    try:
        seconds = round(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
    except ValueError:
        return None
    if found[8]:
        seconds -= int(found[8]) * 3600 + int(found[8][0] + found[9]) * 60
    return seconds * 10**9 + int((found[7] or "").ljust(9, "0"))

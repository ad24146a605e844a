"""GNSS logs: CSV, GPX, NMEA and a bag's NavSatFix."""

from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.sources.gnss.bag import NAV_SAT_FIX, fix_from_message, is_bag, position_messages
from rail_recon.sources.gnss.fixes import Fixes
from rail_recon.sources.gnss.gpx import read_gpx
from rail_recon.sources.gnss.nmea import SENTENCE, read_nmea

__all__ = ["Fixes", "read_fixes"]

MAX_LOG_BYTES = 500 * 2**20
"""A day at 20 fixes a second, in the wordiest of the formats, stays under this."""


def read_fixes(path: Path, topic: str | None = None) -> Fixes:
    """A log's kind is told by its content, since loggers name them all .txt or .log. `topic` is for a bag."""
    if is_bag(path):
        messages = position_messages(path, [NAV_SAT_FIX], topic)
        return Fixes.gather(
            [fix for message, time_s in messages if (fix := fix_from_message(message, time_s))], str(path)
        )
    if path.stat().st_size > MAX_LOG_BYTES:
        raise RailReconError(
            f"{path} is larger than {MAX_LOG_BYTES >> 20} MiB; cut the log down to the day of the ride"
        )
    with path.open("rb") as file:
        start = file.read(2**16)
    if path.suffix.lower() == ".gpx" or b"<gpx" in start:
        return Fixes.gather(read_gpx(path), str(path))
    if SENTENCE.search(start):
        return Fixes.gather(read_nmea(path), str(path))
    from rail_recon.sources.gnss.table import read_table_fixes

    return Fixes.gather(read_table_fixes(path), str(path))

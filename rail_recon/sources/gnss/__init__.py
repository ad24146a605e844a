"""GNSS logs: CSV, GPX, NMEA and a bag's NavSatFix."""

from pathlib import Path

from rail_recon.files import check_file
from rail_recon.sources.gnss.bag import is_bag, read_bag_fixes
from rail_recon.sources.gnss.fixes import Fixes
from rail_recon.sources.gnss.gpx import read_gpx
from rail_recon.sources.gnss.nmea import SENTENCE, read_nmea
from rail_recon.sources.gnss.table import read_table_fixes
from rail_recon.tables import MAX_TABLE_BYTES

__all__ = ["Fixes", "read_fixes"]


def read_fixes(path: Path, topic: str | None = None) -> Fixes:
    """A log's kind is told by its content, since loggers name them all .txt or .log. `topic` is for a bag."""
    if is_bag(path):
        return Fixes.gather(read_bag_fixes(path, topic), str(path))
    check_file(path, MAX_TABLE_BYTES)
    with path.open("rb") as file:
        start = file.read(2**16)
    if path.suffix.lower() == ".gpx" or b"<gpx" in start:
        return Fixes.gather(read_gpx(path), str(path))
    return Fixes.gather(read_nmea(path) if SENTENCE.search(start) else read_table_fixes(path), str(path))

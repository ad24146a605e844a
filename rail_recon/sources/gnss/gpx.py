"""GPX 1.0 and 1.1 tracks."""

import logging
from pathlib import Path
from xml.etree import ElementTree

from rail_recon.errors import RailReconError
from rail_recon.sources.gnss.fixes import Fix
from rail_recon.sources.gnss.times import iso_seconds

log = logging.getLogger(__name__)


def read_gpx(path: Path) -> list[Fix]:
    """The timed points of all its tracks. A file cut off by a power loss gives those before the cut."""
    fixes: list[Fix] = []
    try:
        for _, point in ElementTree.iterparse(path):
            if point.tag.rpartition("}")[2] != "trkpt":
                continue
            time = (point.findtext("{*}time") or "").strip()
            if time and point.findtext("{*}fix") != "none":
                altitude_m = float(point.findtext("{*}ele") or "nan")
                fixes.append((iso_seconds(time), float(point.attrib["lat"]), float(point.attrib["lon"]), altitude_m))
            point.clear()
    except ElementTree.ParseError as error:
        if not fixes:
            raise RailReconError(f"{path} is not readable GPX: {error}") from None
        log.warning("%s is broken (%s); using the %d fixes before that.", path, error, len(fixes))
    except (ValueError, LookupError) as error:
        raise RailReconError(f"{path}: cannot read track point {len(fixes) + 1}: {error}") from None
    return fixes

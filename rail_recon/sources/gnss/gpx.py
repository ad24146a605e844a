"""GPX 1.0 and 1.1 tracks."""

import logging
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.sources.gnss.times import seconds_from_texts

log = logging.getLogger(__name__)


def read_gpx(path: Path) -> Array:
    """Rows (N, 4) as `Fix`, for the points of all its tracks. A file cut off gives those before the cut."""
    times, places = [], []
    try:
        for _, point in ElementTree.iterparse(path):
            if point.tag.rpartition("}")[2] == "trkpt":
                if point.findtext("{*}fix") != "none":
                    altitude_m = float(point.findtext("{*}ele") or "nan")
                    places.append((float(point.attrib["lat"]), float(point.attrib["lon"]), altitude_m))
                    times.append(point.findtext("{*}time", "").strip())
                point.clear()
    except ElementTree.ParseError as error:
        if not places:
            raise RailReconError(f"{path} is not readable GPX: {error}") from None
        log.warning("%s is broken (%s); using the %d fixes before that.", path, error, len(places))
    except (ValueError, LookupError) as error:
        raise RailReconError(f"{path}: cannot read track point {len(places) + 1}: {error}") from None
    return np.column_stack([seconds_from_texts(times), np.reshape(places, (-1, 3))])

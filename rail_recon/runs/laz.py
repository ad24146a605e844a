"""Coloured clouds as LAZ files: LAS 1.4, point format 7, in steps of a millimetre."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rail_recon.errors import RailReconError
from rail_recon.runs.staging import write_whole
from rail_recon.survey.results import Cloud

if TYPE_CHECKING:
    import pyproj

STEP_M = 0.001
EIGHT_TO_SIXTEEN_BITS = 257


def write_laz(path: Path, cloud: Cloud, crs: "pyproj.CRS | int | None" = None) -> None:
    """`crs` is a coordinate system or its EPSG code. The offset follows the cloud, so far ones lose no precision."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7)
    header.generating_software = "rail_recon"
    header.global_encoding.wkt = True  # LAS 1.4 demands it of point formats 6 to 10.
    header.scales = np.full(3, STEP_M)
    header.offsets = np.round(cloud.points[0]) if len(cloud.points) else np.zeros(3)
    if crs is not None:
        import pyproj

        wkt = pyproj.CRS.from_user_input(crs).to_wkt("WKT1_GDAL")  # The dialect that LAS 1.4 names.
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud.points), header=header))
    data.x, data.y, data.z = cloud.points.T
    data.red, data.green, data.blue = cloud.colours.T.astype(np.uint16) * EIGHT_TO_SIXTEEN_BITS
    data.points.array["bit_fields"] = 0x11  # The first return of one.
    # Through memory, because the compressor hides a full disk behind an error of its own.
    packed = io.BytesIO()
    data.write(packed, do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
    write_whole(path, packed.getvalue())


def read_laz(path: Path) -> Cloud:
    import laspy
    import lazrs

    try:
        data = laspy.read(path)
    except (laspy.LaspyException, lazrs.LazrsError, ValueError) as error:
        raise RailReconError(f"{path} is not a readable LAZ file: {error}") from error
    colours = np.column_stack([data.red, data.green, data.blue]) // EIGHT_TO_SIXTEEN_BITS
    return Cloud(np.asarray(data.xyz), colours.astype(np.uint8))

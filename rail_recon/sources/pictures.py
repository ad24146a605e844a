"""Single pictures, from a file or a message, as 8-bit blue-green-red."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.files import check_file
from rail_recon.sources.limits import MAX_PICTURE_BYTES, MAX_SIDE_PX, check_size

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")


def read_picture(path: Path) -> Array:
    """(height, width, 3) uint8, turned upright as its EXIF data asks."""
    check_file(path, MAX_PICTURE_BYTES)
    picture = decode_picture(path.read_bytes(), path)
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)


def decode_picture(data: bytes, what: object) -> Array:
    """uint8, grey or blue-green-red as it was stored."""
    check_size(*_stated_size(data, what), what)
    try:
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        picture = None
    if picture is None:
        raise RailReconError(f"{what} is damaged")
    if picture.dtype not in (np.uint8, np.uint16):
        raise RailReconError(f"{what} holds {picture.dtype} values, not a picture of 8 or 16 bits")
    return to_8_bits(picture)


def to_8_bits(picture: Array) -> Array:
    """Sensors of 10 and 12 bits often leave the top of 16 unused, which would make their pictures black."""
    if picture.dtype == np.uint8:
        return picture
    brightest = int(picture.max())
    white = next(white for white in (2**10 - 1, 2**12 - 1, 2**16 - 1) if brightest <= white)
    return cv2.convertScaleAbs(picture, alpha=255 / white)


def _stated_size(data: bytes, what: object) -> tuple[int, int]:
    """From the header alone, which OpenCV cannot read without decoding all that follows."""
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Image.open(io.BytesIO(data), formats=_FORMATS).size
    except Image.DecompressionBombError:
        raise RailReconError(f"{what} is larger than the limit of {MAX_SIDE_PX} pixels a side") from None
    except (OSError, ValueError):
        raise RailReconError(f"{what} is damaged, or not a JPEG, PNG, BMP, TIFF, WebP or PGM picture") from None

"""What is refused before any work is spent on it."""

from rail_recon.errors import RailReconError

MIN_SIDE_PX = 16
MAX_SIDE_PX = 8192
MAX_PICTURE_BYTES = 2**29
MIN_FPS = 0.2
MAX_FPS = 1000


def check_size(width: int, height: int, what: object) -> None:
    if not (MIN_SIDE_PX <= width <= MAX_SIDE_PX and MIN_SIDE_PX <= height <= MAX_SIDE_PX):
        raise RailReconError(
            f"{what} is {width} x {height} pixels: each side must be from {MIN_SIDE_PX} to {MAX_SIDE_PX}"
        )

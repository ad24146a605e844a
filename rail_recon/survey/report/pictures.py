"""Pictures inside the page, within a budget of bytes."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.runs import layout
from rail_recon.runs.findings import StoredFinding
from rail_recon.runs.folder import Run
from rail_recon.runs.keyframe_codec import decode_picture, encode_jpeg
from rail_recon.survey.report.journey import Journey

SMALL_WIDTH_PX, SMALL_QUALITY = 480, 65
RAIL_FRAMES = 6
RAIL_BGR = (0, 220, 255)


def finding_pictures(findings: Sequence[StoredFinding], budget_bytes: int) -> Iterator[tuple[str, bool]]:
    """For findings in order of gravity, each picture's address and whether it lies in the page itself.

    If not all fit, the gravest keep their size, the next are reduced, and the rest are left in the run folder.
    """
    all_bytes = sum(f.picture_path.stat().st_size for f in findings if f.picture_path.is_file()) * 4 // 3
    full_size_bytes = budget_bytes if all_bytes < budget_bytes else budget_bytes // 5
    for finding in findings:
        address = None
        if budget_bytes > 0 and finding.picture_path.is_file():
            jpeg = finding.picture_path.read_bytes()
            address = _address(jpeg if full_size_bytes > 0 else _small(decode_picture(jpeg)))
            budget_bytes -= len(address)
            full_size_bytes -= len(address)
        yield address or f"{layout.FINDING_DETAILS}/{finding.picture_path.name}", address is not None


def rail_frames(run: Run, journey: Journey) -> Iterator[dict[str, Any]]:
    """Keyframes evenly spread over the distance, not picked for showing rails, with those that were found drawn in."""
    travelled = np.r_[0, np.cumsum(np.abs(np.diff(journey.chainage_m)))]
    frames = journey.frames[np.searchsorted(travelled, (np.arange(RAIL_FRAMES) + 0.5) / RAIL_FRAMES * travelled[-1])]
    for index in sorted({i for frame in frames if (i := run.keyframe_store.nearest_index(frame)) is not None}):
        try:
            keyframe = run.keyframe(index)
        except RailReconError:  # One damaged picture is no reason to go without a report.
            continue
        image, rails = keyframe.image, keyframe.placement.rails
        if rails:
            lines = [np.rint(rail * 16).astype(np.int32) for rail in (rails.left, rails.right)]
            cv2.polylines(image, lines, False, RAIL_BGR, max(image.shape[1] // 400, 1), cv2.LINE_AA, shift=4)
        yield {"address": _address(_small(image, quality=80)), "placement": keyframe.placement}


def _small(image: Array, quality: int = SMALL_QUALITY) -> bytes:
    if (factor := SMALL_WIDTH_PX / image.shape[1]) < 1:
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return encode_jpeg(image, quality)


def _address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

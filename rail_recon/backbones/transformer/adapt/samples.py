"""Pictures with depth to learn from: a folder of them, or the keyframes of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.runs import layout
from rail_recon.runs.folder import Run
from rail_recon.sources.calibration import fit_calibration, read_calibration
from rail_recon.sources.pictures import read_picture

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
MIN_KEYFRAME_CONFIDENCE = 0.5
MAX_POINTS = 50_000


@dataclass(frozen=True)
class Sample:
    """Depth as a list of points, which suits a lidar's few and a teacher's many alike."""

    image: Array
    places: Array
    """(N, 2): shares of the picture's width and height."""
    points: Array
    """(N, 3) in the camera's frame, in any unit."""


Samples = dict[str, Callable[[], Sample]]
"""By name and in order; each is read when it is called."""


def find_samples(folder: Path, camera_file: Path | None = None) -> Samples:
    if (folder / "summary.json").is_file():
        run = Run(folder / layout.REFINED if (folder / layout.REFINED).is_dir() else folder)
        return {str(index): partial(_from_keyframe, run, index) for index in run.keyframe_indices()}
    if not (folder / "images").is_dir() or not (folder / "depth").is_dir():
        raise RailReconError(f"{folder} is neither a run folder nor a folder with images/ and depth/ in it")
    pictures = {path.stem: path for path in (folder / "images").iterdir()}
    depths = [path for path in (folder / "depth").iterdir() if path.suffix.lower() in DEPTH_SUFFIXES]
    depths = sorted((path for path in depths if not path.name.startswith(".")), key=lambda path: (len(path.stem), path))
    if lonely := [path for path in depths if path.stem not in pictures]:
        raise RailReconError(f"{lonely[0]} has no picture of the same name in {folder / 'images'}")
    camera = read_calibration(camera_file) if camera_file else None
    return {path.stem: partial(_from_files, pictures[path.stem], path, camera) for path in depths}


def _from_keyframe(run: Run, index: int) -> Sample:
    keyframe = run.keyframe(index)
    depth = np.where(keyframe.confidence >= MIN_KEYFRAME_CONFIDENCE, keyframe.depth_m, 0)
    return _sample(keyframe.image, depth, keyframe.placement.camera)


def _from_files(picture_path: Path, depth_path: Path, calibration: Camera | None) -> Sample:
    image, depth = read_picture(picture_path), _read_depth(depth_path)
    height, width = image.shape[:2]
    if abs(depth.shape[1] / depth.shape[0] * height / width - 1) > 0.05:
        raise RailReconError(f"{depth_path} does not have the shape of its picture, {width} x {height}")
    return _sample(
        image, depth, fit_calibration(calibration, width, height) if calibration else Camera.guess(width, height)
    )


def _read_depth(path: Path) -> Array:
    try:
        depth = np.load(path) if path.suffix.lower() == ".npy" else cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    except (ValueError, EOFError) as error:
        raise RailReconError(f"{path} is damaged") from error
    depth = np.squeeze(np.asarray(depth))
    if depth.ndim != 2 or not depth.size or depth.dtype.kind not in "uif" or depth.itemsize == 1:
        raise RailReconError(f"{path} is no depth image: that has one channel, of 16-bit or floating-point numbers")
    return depth


def _sample(image: Array, depth: Array, camera: Camera) -> Sample:
    height, width = depth.shape
    pixels = np.argwhere(np.isfinite(depth) & (depth > 0))[:, ::-1]
    if len(pixels) > MAX_POINTS:
        pixels = np.random.default_rng(0).choice(pixels, MAX_POINTS, replace=False)
    points = camera.resized(width, height).rays(pixels) * depth[pixels[:, 1], pixels[:, 0], None]
    return Sample(image, (pixels + 0.5) / (width, height), points)

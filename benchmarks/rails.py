"""How often, how precisely and at what cost the ego rails are found.

python benchmarks/rails.py DATA [--draw FOLDER]

DATA holds sim/*/ (video.mp4 and scene.json) and real/ (stills/, cab-ride.mp4, kitti04/ and kitti00-loop/).
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rail_recon.arrays import Array
from rail_recon.config import SourceSettings
from rail_recon.gauge.rails import RailTracker, find_rails
from rail_recon.records import Frame, Rails
from rail_recon.sources import open_source
from rail_recon.sources.pictures import read_picture

NEAR_M = 20.0
WRONG = 0.04
"""A point farther than this from its head, in rail spacings, is on something else."""
DRAW_PERIOD = 50


def frames(path: Path) -> Iterator[Frame]:
    return open_source([path], SourceSettings()).frames()


def draw(image: Array, rails: Rails | None, folder: Path | None, name: str) -> None:
    if folder is None:
        return
    image, radius = image.copy(), 16 * max(image.shape[1] // 640, 1)
    for x, y in np.vstack([rails.left, rails.right]) if rails else ():
        cv2.circle(image, (round(16 * x), round(16 * y)), radius, (0, 0, 255), cv2.FILLED, cv2.LINE_AA, shift=4)
    folder.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / f"{name}.png"), image)


def near_errors(rails: Rails, truth: dict[str, list[list[float]]], width_px_at_limit: float) -> tuple[float, float]:
    """The spacing's relative error, and the worst point's distance from its head in spacings, over the near field."""
    found = np.column_stack([rails.left[:, 0], rails.right[:, 0]])
    lines = [np.array(truth[side])[::-1].T for side in ("left", "right")]
    true = np.column_stack([np.interp(rails.left[:, 1], y, x, np.nan, np.nan) for x, y in lines])
    widths = np.diff(true)
    near = widths[:, 0] > width_px_at_limit
    slopes = np.gradient(found, rails.left[:, 1], axis=0)
    distances = np.abs(found - true) / np.hypot(1, slopes) / widths
    return np.diff(found)[near].sum() / widths[near].sum() - 1, distances[near].max()


def track(name: str, path: Path, gauge_m: float, folder: Path | None) -> Iterator[tuple[Frame, Rails | None]]:
    tracker, found, seconds = RailTracker(gauge_m), [], 0.0
    for frame in frames(path):
        start = time.thread_time()
        rails = tracker.track(frame)
        seconds += time.thread_time() - start
        found.append(rails is not None)
        if frame.index % DRAW_PERIOD == 0:
            draw(frame.image, rails, folder, f"{name}-{frame.index:04d}")
        yield frame, rails
    print(f"{name}: rails in {sum(found)} of {len(found)} frames, {1e3 * seconds / len(found):.2f} ms a frame")


def measure_scene(scene: Path, folder: Path | None) -> None:
    facts = json.loads((scene / "scene.json").read_text())
    truths, gauge_m = {truth["frame"]: truth for truth in facts["rails"]}, facts["gauge_m"]
    tracked, single = [], []
    for frame, rails in track(scene.name, scene / "video.mp4", gauge_m, folder):
        if truth := truths.get(frame.index):
            limit_px = frame.camera.fx * (gauge_m + facts["rail_head_width_m"]) / NEAR_M
            for errors, answer in ((tracked, rails), (single, find_rails(frame.image, gauge_m))):
                errors += [near_errors(answer, truth, limit_px)] if answer else []
    spacing, worst = 100 * np.array(tracked).T
    print(f"  spacing: mean {spacing.mean():+.2f}%, worst frame {spacing[np.abs(spacing).argmax()]:+.2f}%")
    print(f"  worst point: {worst.max():.1f}% of the spacing")
    wrong = sum(error > WRONG for _, error in single)
    print(f"  as single pictures: {len(single) - wrong} right, {wrong} wrong, {len(truths) - len(single)} declined")


def measure_real(name: str, path: Path, folder: Path | None) -> None:
    """With no truth, each frame's answer as a single picture is held against the tracker's."""
    found = others = 0
    for frame, tracked in track(name, path, 1.435, folder):
        if single := find_rails(frame.image):
            found += 1
            lines = tracked and {"left": tracked.left.tolist(), "right": tracked.right.tolist()}
            others += not lines or near_errors(single, lines, (single.right - single.left)[0, 0] / 2)[1] > WRONG
    print(f"  as single pictures: rails in {found}, of which {others} are not the tracker's")


def measure_stills(paths: list[Path], folder: Path | None) -> None:
    found, seconds = 0, 0.0
    for path in paths:
        image, start = read_picture(path), time.thread_time()
        rails = find_rails(image)
        seconds += time.thread_time() - start
        found += rails is not None
        draw(image, rails, folder, f"still-{path.stem}")
    print(f"stills: rails in {found} of {len(paths)}, {1e3 * seconds / len(paths):.0f} ms each; draw them to judge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draw", type=Path, metavar="FOLDER", help="write pictures with the rails drawn in")
    arguments = parser.parse_args()
    real, folder = arguments.data / "real", arguments.draw
    stills = sorted((real / "stills").iterdir())
    cv2.setNumThreads(1)
    find_rails(read_picture(stills[0]))  # Loads the compiled code before anything is timed.
    measure_stills(stills, folder)
    for scene in sorted(arguments.data.glob("sim/*/scene.json")):
        measure_scene(scene.parent, folder)
    measure_real("cab-ride", real / "cab-ride.mp4", folder)
    measure_real("kitti04", real / "kitti04" / "image_0", folder)
    measure_real("kitti00-loop", real / "kitti00-loop" / "video.mp4", folder)


if __name__ == "__main__":
    main()

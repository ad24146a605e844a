"""Trajectory, mounting and map against the truth, on every scene and on variations of them.

    python benchmarks/accuracy.py DATA [CASE...] [--score PROGRAM] [--work DIR]

DATA holds `sim/` and `real/`. Each figure is printed beside its target, and a miss is marked with `!`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import variations

from rail_recon import pipeline
from rail_recon.config_file import load_settings
from rail_recon.runs.folder import Run

AT_LEAST = ("posed_pct", "covered_pct")
RAILWAY = {
    "posed_pct": 99.5,
    "ate_sim3_pct": 0.1,
    "ate_rigid_pct": 0.35,
    "length_pct": 1.0,
    "worst_100m_pct": 3,
    "creep_m": 0.05,
    "mount_m": 0.05,
    "mount_deg": 0.5,
    "chamfer_m": 0.12,
    "covered_pct": 88,
    "floating_pct": 2,
    "false_per_km": 1,
    "lateral_m": 0.15,
}
OPEN_LINE = RAILWAY | {"ate_sim3_pct": 0.05}
DOUBLED = {name: 2 * limit - 100 * (name in AT_LEAST) for name, limit in OPEN_LINE.items()}
NO_MAP = {name: limit for name, limit in DOUBLED.items() if name != "covered_pct"}
TRAM = {"gauge.gauge_m": 1.0}
CAR = {"gauge.camera_height_m": 1.65}


@dataclass
class Case:
    scene: str
    targets: dict
    settings: dict = field(default_factory=dict)
    variation: dict | None = None
    calibrated: bool = True


def cases(data: Path) -> dict[str, Case]:
    def mainline(**variation) -> Case:
        return Case("sim/mainline", DOUBLED, variation=variation)

    meeting = variations.meeting_a_train(data / "sim/yard", range(100, 220), range(430, 540))
    return {
        "mainline": Case("sim/mainline", OPEN_LINE),
        "yard": Case("sim/yard", OPEN_LINE),
        "tunnel": Case("sim/tunnel", RAILWAY),
        "loop": Case("sim/loop", RAILWAY | {"chamfer_m": 0.15, "covered_pct": 82, "floating_pct": 3}, TRAM),
        "yard-uncalibrated": Case("sim/yard", {"length_pct": 5}, calibrated=False),
        "loop-uncalibrated": Case("sim/loop", {"length_pct": 5}, TRAM, calibrated=False),
        "mainline-uncalibrated": Case("sim/mainline", {"length_pct": None}, calibrated=False),
        "mirrored": mainline(mirrored=True),
        "half-rate": mainline(keep=lambda index: index % 2 == 0),
        "640x360": mainline(size=(640, 360)),
        "long-lens": Case("sim/mainline", NO_MAP, variation={"aimed": (2, -2, 3, 1.7)}),
        "askew": Case("sim/tunnel", NO_MAP, variation={"aimed": (-5, 7, -6, 1.35)}),
        "dusk": mainline(paint=variations.at_dusk),
        "black-frames": mainline(paint=variations.black_for_two_seconds),
        "gaps": mainline(keep=lambda index: not 230 <= index < 270 and not 700 <= index < 720),
        "windscreen": mainline(paint=variations.behind_a_windscreen),
        "meeting-trains": Case("sim/yard", DOUBLED, variation={"paint": meeting}),
        "from-standstill": Case("sim/yard", DOUBLED, variation={"keep": lambda index: index >= 460}),
        "kitti04": Case("real/kitti04", {"ate_sim3_m": 0.5, "length_pct": 3}, CAR),
        "kitti00-loop": Case("real/kitti00-loop", {"ate_sim3_m": None, "length_pct": None}, CAR),
    }


def survey(source: Path, out: Path, settings: dict) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    pipeline.run(source, out, load_settings(None, settings | {"backbone.name": "geometric"}))
    return Run(out)


def show(name: str, figures: dict, targets: dict) -> None:
    def cell(key: str) -> str:
        value, limit = figures[key], targets[key]
        missed = limit is not None and (value < limit if key in AT_LEAST else value > limit)
        return f"{key} {value:.3g}" + ("" if limit is None else f" ({limit:g})") + ("!" if missed else "")

    print(f"{name}: " + ", ".join(cell(key) for key in targets if np.isfinite(figures.get(key, np.nan))), flush=True)


def scored_case(name: str, case: Case, data: Path, work: Path, score: Path) -> None:
    scene = data / case.scene
    if case.variation is not None:
        scene = work / "scenes" / name
        if not (scene / "truth.tum").exists():
            variations.vary(data / case.scene, scene, **case.variation)
    source = scene / "video.mp4" if (scene / "video.mp4").exists() else scene / "image_0"
    camera = {"source.camera": scene / "camera.yaml"} if case.calibrated else {}
    run = survey(source, work / name, case.settings | camera)
    figures = json.loads(subprocess.check_output([sys.executable, score, run.path, scene]))
    figures |= {"keyframe_ratio": run.summary.keyframe_ratio, "observed": run.summary.observed_share or 0}
    show(name, figures, case.targets | dict.fromkeys(("found", "keyframe_ratio", "observed")))


def cab_ride(data: Path, work: Path) -> None:
    """A real ride with no truth: it can only be checked against itself."""
    video = data / "real/cab-ride.mp4"
    run = survey(video, work / "cab-ride", {})
    heights_m = [placement.mounting.track_from_camera[2, 3] for placement in run.placements() if placement.mounting]
    lengths_m = []
    for first in (0, 1):
        half = work / f"cab-ride-{first}.mp4"
        frames = (
            (index / 24, picture) for index, picture in enumerate(variations.pictures(video)) if index % 2 == first
        )
        variations.write_video(half, frames, 12)
        lengths_m.append(survey(half, half.with_suffix(""), {}).summary.length_m)
    figures = {
        "posed_pct": 100 * run.summary.tracked_share,
        "rails_pct": 100 * run.summary.rails_share,
        "length_m": run.summary.length_m,
        "height_m": heights_m[-1],
        "height_range_pct": 100 * np.ptp(heights_m) / heights_m[-1],
        "even_odd_pct": 100 * abs(lengths_m[0] / lengths_m[1] - 1),
    }
    show("cab-ride", figures, dict.fromkeys(figures) | {"posed_pct": 99, "height_range_pct": 3, "even_odd_pct": 2})


@contextmanager
def options(description: str, parser: argparse.ArgumentParser | None = None) -> Iterator[argparse.Namespace]:
    """The command line that the scored benchmarks share, with a work folder that lasts as long as the block."""
    parser = parser or argparse.ArgumentParser()
    parser.description, parser.formatter_class = description, argparse.RawDescriptionHelpFormatter
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--score", type=Path, help="the scoring program [default: `score` beside DATA]")
    parser.add_argument("--work", type=Path, help="keeps the runs, replacing those of the same names")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given.score, given.work = given.score or given.data.parent / "score", given.work or Path(scratch)
        given.work.mkdir(parents=True, exist_ok=True)
        yield given


def run_cases(description: str, cases: Callable, scored_case: Callable, cab_ride: Callable) -> None:
    """Measure the cases named on the command line, or all of them and the cab ride."""
    with options(description) as given:
        known = cases(given.data)
        for name in given.names or [*known, "cab-ride"]:
            if name == "cab-ride":
                cab_ride(given.data, given.work)
            else:
                scored_case(name, known[name], given.data, given.work, given.score)


if __name__ == "__main__":
    run_cases(__doc__, cases, scored_case, cab_ride)

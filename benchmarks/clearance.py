"""The survey against planted intrusions: on every scene, on degraded rides, and on a real line in service.

    python benchmarks/clearance.py DATA [CASE...] [--score PROGRAM] [--work DIR]

DATA holds `sim/` and `real/`. Each figure is printed beside its target, and a miss is marked with `!`.
The real ride has no truth: keep its run with --work, and look at the pictures in its report.
"""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import variations
from accuracy import TRAM, Case, run_cases, survey

from rail_recon.runs.folder import Run

AT_LEAST = ("found", "open_observed_pct")
ANY_SCENE = {"false_per_km": 1, "open_observed_pct": 90}
DEGRADED = {"called_clear": 0} | dict.fromkeys(("found", "lateral_m", "lateral_sigmas", *ANY_SCENE))


def cases(data: Path) -> dict[str, Case]:
    scene = data / "sim/mainline"
    planted = json.loads((scene / "scene.json").read_text())["intrusions"]
    chainages = true_chainages(np.loadtxt(scene / "truth.tum"))

    def before_one(index: int, nearest_m: float, farthest_m: float) -> bool:
        return any(nearest_m < intrusion["start_m"] - chainages[index] < farthest_m for intrusion in planted)

    def degraded(**variation) -> Case:
        return Case("sim/mainline", DEGRADED, variation=variation)

    def blurred(index: int, picture: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(picture, (0, 0), 3)

    def grey(index: int, picture: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)

    meeting = variations.meeting_a_train(data / "sim/yard", range(100, 220), range(700, 820))
    return {
        "mainline": Case("sim/mainline", DEGRADED | ANY_SCENE | {"found": len(planted), "lateral_m": 0.15}),
        "yard": Case("sim/yard", ANY_SCENE),
        "tunnel": Case("sim/tunnel", ANY_SCENE),
        "loop": Case("sim/loop", ANY_SCENE, TRAM),
        "dusk": degraded(paint=variations.at_dusk),
        "night": degraded(paint=lambda index, picture: picture // 20 if before_one(index, -5, 30) else picture),
        "blurred": degraded(paint=blurred),
        "grey": degraded(paint=grey),
        "frames-missing": degraded(keep=lambda index: not before_one(index, -3, 12)),
        "black-frames": degraded(paint=lambda index, picture: picture * (not before_one(index, 0, 18))),
        "half-rate": degraded(keep=lambda index: index % 2 == 0),
        "windscreen": degraded(paint=variations.behind_a_windscreen),
        "meeting-trains": Case("sim/yard", ANY_SCENE | {"open_observed_pct": None}, variation={"paint": meeting}),
    }


def true_chainages(truth: np.ndarray) -> np.ndarray:
    """Of a ride that does not reverse."""
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(truth[:, 1:4], axis=0), axis=1))]


def survey_figures(run: Run, scene: Path) -> dict:
    facts, rows = json.loads((scene / "scene.json").read_text()), run.clearance()
    in_the_open = [row for row in rows if not any(start <= row.chainage_m < end for start, end in facts["tunnels"])]
    figures = {"open_observed_pct": 100 * np.mean([row.state != "unobserved" for row in in_the_open])}
    truth = np.loadtxt(scene / "truth.tum")
    times_s, chainages_m = np.array([(placement.time_s, placement.chainage_m) for placement in run.placements()]).T
    called_clear, sigmas = 0, []
    for planted in facts["intrusions"]:
        passed_s = np.interp([planted["start_m"], planted["end_m"]], true_chainages(truth), truth[:, 0])
        start_m, end_m = np.interp(passed_s, times_s, chainages_m)
        own = [row for row in rows if row.side == planted["side"] and start_m - 1 < row.chainage_m < end_m]
        called_clear += any(row.state == "clear" for row in own)
        sigmas += [
            abs(finding.min_lateral_m - planted["min_lateral_m"]) / finding.sigma_m
            for finding in run.findings()
            if finding.side == planted["side"] and finding.start_m < end_m and start_m < finding.end_m
        ]
    return figures | {"called_clear": called_clear} | ({"lateral_sigmas": max(sigmas)} if sigmas else {})


def show(name: str, figures: dict, targets: dict) -> None:
    def cell(key: str) -> str:
        value, limit = figures[key], targets[key]
        missed = limit is not None and (value < limit if key in AT_LEAST else value > limit)
        return f"{key} {value:.3g}" + ("" if limit is None else f" ({limit:g})") + ("!" if missed else "")

    print(f"{name}: " + ", ".join(cell(key) for key in targets if key in figures), flush=True)


def scored_case(name: str, case: Case, data: Path, work: Path, score: Path) -> None:
    scene = data / case.scene
    if case.variation is not None:
        scene = work / "degraded-scenes" / name
        if not (scene / "truth.tum").exists():
            variations.vary(data / case.scene, scene, **case.variation)
    run = survey(scene / "video.mp4", work / name, case.settings | {"source.camera": scene / "camera.yaml"})
    figures = json.loads(subprocess.check_output([sys.executable, score, run.path, scene]))
    show(name, figures | survey_figures(run, scene), case.targets)


def cab_ride(data: Path, work: Path) -> None:
    run = survey(data / "real/cab-ride.mp4", work / "cab-ride", {})
    zones = [finding.zone for finding in run.findings()]
    figures = {
        "in_profile": zones.count("profile"),
        "in_margin": zones.count("margin"),
        "open_observed_pct": 100 * np.mean([row.state != "unobserved" for row in run.clearance()]),
    }
    show("cab-ride", figures, dict.fromkeys(figures) | {"in_profile": 0})


if __name__ == "__main__":
    run_cases(__doc__, cases, scored_case, cab_ride)

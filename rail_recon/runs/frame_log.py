"""`frames.csv` and `trajectory.tum`: a line in each for every frame. Together they hold a whole Placement."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import Trajectory
from rail_recon.records import Decision, Mounting, Placement, Rails, ScaleSource, Tracking
from rail_recon.runs import layout
from rail_recon.runs.journal import Journal, whole_lines
from rail_recon.runs.pose_text import parse_stamp, pose_fields, poses_from_fields, stamp_text

CUES = ("score", "flow", "turn", "viewpoint", "displacement")
INTRINSICS = ("fx", "fy", "cx", "cy", "focal_sigma")
TRACK_POSE = tuple(f"track_{name}" for name in ("x", "y", "z", "qx", "qy", "qz", "qw"))
MOUNTING_POSE = tuple(name.replace("track", "mounting") for name in TRACK_POSE)
COLUMNS = (
    *("frame", "time_s", "missing_before", "tracking", "keyframe", *CUES, "window"),
    *("chainage_m", "speed_mps", "chainage_unscaled", "speed_unscaled", "scale", "scale_sigma", "scale_source"),
    *("rails", "width", "height", *INTRINSICS, *TRACK_POSE, *MOUNTING_POSE, "mounting_sigma_m", "mounting_sigma_deg"),
)
HEADER = ",".join(COLUMNS) + "\n"
RAILS_WERE_FOUND = Rails(np.empty((0, 2)), np.empty((0, 2)))
"""Only keyframes keep the rails' pixels."""
LINES_AT_ONCE = 1024


class FrameLog:
    """Appends to the two files, after cutting both back to their last common whole line."""

    def __init__(self, folder: Path) -> None:
        frames, trajectory = folder / layout.FRAMES, folder / layout.TRAJECTORY
        frames_size, trajectory_size = len(HEADER), 0
        for row, pose_line in _line_pairs(folder):
            frames_size += len(row)
            trajectory_size += len(pose_line)
        if not trajectory_size:
            frames.write_text(HEADER)
            trajectory.touch()
        os.truncate(frames, frames_size)
        os.truncate(trajectory, trajectory_size)
        self._frames, self._trajectory = Journal(frames), Journal(trajectory)

    def append(self, placement: Placement, missing_before: int) -> None:
        pose_line = " ".join([stamp_text(placement.stamp_ns), *pose_fields(placement.world_from_camera)])
        self._trajectory.append(f"{pose_line}\n".encode())
        self._frames.append(f"{','.join(_row(placement, missing_before))}\n".encode())

    def sync(self) -> None:
        self._trajectory.sync()
        self._frames.sync()

    def close(self) -> None:
        self._trajectory.close()
        self._frames.close()


def read_rows(folder: Path) -> Iterator[dict[str, str]]:
    """The rows of `frames.csv` that have a pose, as text by column."""
    return (_cells(row) for row, _ in _line_pairs(folder))


def read_trajectory(folder: Path) -> Trajectory:
    return _trajectory([pose_line for _, pose_line in _line_pairs(folder)])


def read_placements(folder: Path) -> Iterator[Placement]:
    pairs = _line_pairs(folder)
    while batch := list(islice(pairs, LINES_AT_ONCE)):
        rows = [_cells(row) for row, _ in batch]
        poses = _trajectory([pose_line for _, pose_line in batch]).world_from_camera
        yield from map(_placement, rows, poses, _poses(rows, TRACK_POSE), _poses(rows, MOUNTING_POSE))


def _line_pairs(folder: Path) -> Iterator[tuple[str, str]]:
    rows = whole_lines(folder / layout.FRAMES)
    if next(rows, HEADER) != HEADER:
        raise RailReconError(f"{folder / layout.FRAMES} was changed since the run wrote it: put the original back.")
    for row, pose_line in zip(rows, whole_lines(folder / layout.TRAJECTORY), strict=False):
        if row.count(",") != len(COLUMNS) - 1 or not pose_line.startswith(row.split(",", 2)[1] + " "):
            raise RailReconError(
                f"{layout.FRAMES} and {layout.TRAJECTORY} in {folder} disagree at frame {row.split(',')[0].strip()}: "
                "put the originals back."
            )
        yield row, pose_line


def _cells(row: str) -> dict[str, str]:
    return dict(zip(COLUMNS, row[:-1].split(","), strict=True))


def _trajectory(pose_lines: list[str]) -> Trajectory:
    table = np.loadtxt(pose_lines, ndmin=2) if pose_lines else np.empty((0, 8))
    return Trajectory(table[:, 0], poses_from_fields(table[:, 1:]))


def _poses(rows: list[dict[str, str]], columns: tuple[str, ...]) -> Array:
    return poses_from_fields(np.array([[float(row[name] or "nan") for name in columns] for row in rows]))


def _row(placement: Placement, missing_before: int) -> list[str]:
    decision, camera, mounting = placement.decision, placement.camera, placement.mounting
    progress = [f"{placement.chainage_m:.6f}", f"{placement.speed_mps:.6f}"]
    return [
        str(placement.index),
        stamp_text(placement.stamp_ns),
        str(missing_before),
        placement.tracking.value,
        str(int(decision.keyframe)),
        *(f"{getattr(decision, cue):.4f}" for cue in CUES),
        str(decision.window),
        *([*progress, "", ""] if placement.metric else ["", "", *progress]),
        f"{placement.metres_per_unit:.9g}",
        f"{placement.scale_sigma:.6g}",
        placement.scale_source.value,
        str(int(placement.rails is not None)),
        str(camera.width),
        str(camera.height),
        *(f"{getattr(camera, name):.9g}" for name in INTRINSICS),
        *pose_fields(placement.track_from_camera),
        *(
            [*pose_fields(mounting.track_from_camera), f"{mounting.sigma_m:.6g}", f"{mounting.sigma_deg:.6g}"]
            if mounting
            else [""] * (len(MOUNTING_POSE) + 2)
        ),
    ]


def _placement(row: dict[str, str], world_from_camera: Array, track_from_camera: Array, mounted: Array) -> Placement:
    fx, fy, cx, cy, focal_sigma = (float(row[name]) for name in INTRINSICS)
    mounting = None
    if row["mounting_sigma_m"]:
        mounting = Mounting(mounted, float(row["mounting_sigma_m"]), float(row["mounting_sigma_deg"]))
    return Placement(
        index=int(row["frame"]),
        stamp_ns=parse_stamp(row["time_s"]),
        camera=Camera(int(row["width"]), int(row["height"]), fx, fy, cx, cy, focal_sigma=focal_sigma),
        world_from_camera=world_from_camera,
        track_from_camera=track_from_camera,
        mounting=mounting,
        chainage_m=float(row["chainage_m"] or row["chainage_unscaled"]),
        speed_mps=float(row["speed_mps"] or row["speed_unscaled"]),
        metres_per_unit=float(row["scale"]),
        scale_sigma=float(row["scale_sigma"]),
        scale_source=ScaleSource(row["scale_source"]),
        tracking=Tracking(row["tracking"]),
        decision=Decision(row["keyframe"] == "1", int(row["window"]), *(float(row[cue]) for cue in CUES)),
        rails=RAILS_WERE_FOUND if row["rails"] == "1" else None,
    )

"""Rides with exact truth, as a drifting odometry and a noisy receiver would record them."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from pyproj import Geod, Transformer
from scipy.spatial.transform import Rotation

from rail_recon.config import GeoreferenceSettings, Settings
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import Trajectory, inverse, pose
from rail_recon.records import Decision, Mounting, Placement, ScaleSource, Tracking
from rail_recon.runs.folder import Run
from rail_recon.runs.recorder import Recorder
from rail_recon.runs.summary import write_summary
from rail_recon.runs.survey_files import SurveyFiles
from rail_recon.sources.gnss import Fixes
from rail_recon.survey.georeference import georeference
from rail_recon.survey.results import Clearance, Cloud, Finding, SurveyUpdate

GROUND = "+proj=tmerc +lat_0=50.9 +lon_0=4.5 +datum=WGS84"
TO_DEGREES = Transformer.from_crs(GROUND, "EPSG:4326", always_xy=True)
OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
TRACK_FROM_CAMERA = pose(Rotation.from_euler("y", 5, degrees=True).as_matrix() @ OPTICAL, np.array([0, -0.35, 2.6]))
UTC_S = 1_700_000_000.0


@dataclass(frozen=True)
class TrueRide:
    times_s: np.ndarray
    chainage_m: np.ndarray
    ground_from_track: np.ndarray

    @property
    def cameras(self):
        return self.ground_from_track @ TRACK_FROM_CAMERA

    @property
    def trajectory(self):
        return Trajectory(self.times_s, self.cameras)

    def part(self, start_s, end_s):
        """With its clock and chainage started anew."""
        kept = (self.times_s >= start_s) & (self.times_s <= end_s)
        times_s, chainage_m = self.times_s[kept], self.chainage_m[kept]
        return TrueRide(times_s - times_s[0], chainage_m - chainage_m[0], self.ground_from_track[kept])

    def opposite(self):
        """The same track from its far end."""
        turned = self.ground_from_track[::-1] @ np.diag([-1.0, -1, 1, 1])
        return TrueRide(self.times_s, self.chainage_m[-1] - self.chainage_m[::-1], turned)

    def beside(self, left_m):
        return replace(self, ground_from_track=self.ground_from_track @ pose(np.eye(3), np.array([0, left_m, 0])))


def true_ride(duration_s=120, *, seed=0, fps=10, speed=None, curvature=None):
    """A line with canted curves and gradients, run at a changing speed. `speed` is a function of time in place of
    that, and `curvature` one of chainage."""
    rng = np.random.default_rng(seed)

    def waves(x, shortest, longest):
        return np.sin(np.outer(x, 2 * np.pi / rng.uniform(shortest, longest, 4)) + rng.uniform(0, 7, 4)).sum(1) / 2

    times_s = np.arange(round(duration_s * fps)) / fps
    speeds = 20 + 5 * waves(times_s, 100, 400) if speed is None else speed(times_s) + 0 * times_s
    chainage_m = np.r_[0, np.cumsum((speeds[1:] + speeds[:-1]) / 2 / fps)]
    if curvature is None:
        bends = waves(chainage_m, 900, 3000)
        bends, grade = np.sign(bends) * (np.abs(bends) - 0.3).clip(0, 0.6) / 500, 0.008 * waves(chainage_m, 2000, 9000)
    else:
        bends, grade = curvature(chainage_m) + 0 * times_s, np.full(len(times_s), 0.005)
    steps_m = np.diff(chainage_m)
    heading = rng.uniform(0, 7) + np.r_[0, np.cumsum(steps_m * (bends[1:] + bends[:-1]) / 2)]
    axes = Rotation.from_euler("ZYX", np.c_[heading, -grade, (-70 * bends).clip(-0.1, 0.1)]).as_matrix()
    origins = np.r_[[(0, 0, 0)], np.cumsum(steps_m[:, None] * (axes[1:, :, 0] + axes[:-1, :, 0]) / 2, axis=0)]
    return TrueRide(times_s, chainage_m, pose(axes, origins + np.array([0, 0, 60])))


def drifted(truth, *, seed=0, drift=1.0, along=1.0, unit=None, start_s=0.0):
    """Placements. At `drift` 1, heading wanders by 1.5 mrad and scale by 1.5% in a kilometre. `along` is a wrong focal
    length's factor on distances along the track, and `unit` makes the run unscaled."""
    rng = np.random.default_rng(seed)
    steps = inverse(truth.ground_from_track[:-1]) @ truth.ground_from_track[1:]
    roots = drift * np.sqrt(np.abs(np.diff(truth.chainage_m)))
    wander = np.cumsum(5e-4 * roots * rng.standard_normal(len(roots)))
    scales = along * (unit or 1) * np.exp(0.03 * np.sin(wander / 0.03))
    turns = Rotation.from_matrix(steps[:, :3, :3]).as_rotvec() * (1, 1 / along, 1 / along)
    turns += 5e-5 * roots[:, None] * rng.standard_normal(turns.shape)
    poses = [np.eye(4)]
    for step in pose(Rotation.from_rotvec(turns).as_matrix(), steps[:, :3, 3] * scales[:, None]):
        poses.append(poses[-1] @ step)
    mount = pose(TRACK_FROM_CAMERA[:3, :3], TRACK_FROM_CAMERA[:3, 3] * (unit or 1))
    cameras = np.array(poses) @ mount
    cameras[:, :3, 3] += 0.003 * drift * (unit or 1) * rng.standard_normal((len(cameras), 3))
    chainage_m = np.r_[0, np.cumsum(np.diff(truth.chainage_m) * scales)]
    camera = replace(Camera.guess(960, 540), focal_sigma=0.0 if along == 1 else 0.25)
    source, mounting = (ScaleSource.NONE, None) if unit else (ScaleSource.RAILS, Mounting(mount, 0.01, 0.1))
    return [
        Placement(
            *(index, round((start_s + time_s) * 1e9), camera, cameras[index], mount, mounting, chainage_m[index]),
            *(speed, 1.0, 0.01, source, Tracking.TRACKING, Decision(index % 4 == 0, (16, 40, 64, 64)[index % 4]), None),
        )
        for index, (time_s, speed) in enumerate(zip(truth.times_s, np.gradient(chainage_m, truth.times_s), strict=True))
    ]


def logged(truth, *, seed=0, offset_s=0.0, every=1, noise_m=0.03, thrown=0.0, gap_s=(0, 0), lever_arm_m=(0, 0, 0)):
    """Fixes at every so many frames, a share of them `thrown` 30 m off."""
    rng = np.random.default_rng(seed)
    kept = ((truth.times_s <= gap_s[0]) | (truth.times_s >= gap_s[1])) & (np.arange(len(truth.times_s)) % every == 0)
    points = (truth.cameras[:, :3, 3] + truth.ground_from_track[:, :3, :3] @ lever_arm_m)[kept]
    points += noise_m * rng.standard_normal(points.shape)
    throws = 30 * np.exp(1j * rng.uniform(0, 7, len(points))) * (rng.random(len(points)) < thrown)
    longitude, latitude = TO_DEGREES.transform(points[:, 0] + throws.real, points[:, 1] + throws.imag)
    return Fixes(truth.times_s[kept] + offset_s, latitude, longitude, points[:, 2])


def write_log(path, fixes):
    rows = np.column_stack(list(vars(fixes).values()))
    np.savetxt(path, rows, "%.9f", ",", header="time,latitude,longitude,altitude", comments="")
    return path


def write_tum(path, trajectory):
    quaternions = Rotation.from_matrix(trajectory.world_from_camera[:, :3, :3]).as_quat()
    np.savetxt(path, np.c_[trajectory.times_s, trajectory.positions, quaternions], "%.9f")
    return path


def metres_apart(longitude, latitude, points):
    """In plan, between places in degrees and points of the true ground frame."""
    return Geod(ellps="WGS84").inv(longitude, latitude, *TO_DEGREES.transform(points[..., 0], points[..., 1]))[2]


def beside_track(world_from_track, left_m, height_m):
    return world_from_track[..., :3, :3] @ (0, left_m, height_m) + world_from_track[..., :3, 3]


def surveyed_run(folder, truth, placements, objects=(), *, unobserved_m=(0, 0), settings=None):
    """A finished run folder. `objects` are (true chainage, metres to the left), 2 m long and 2 m up. The map is a
    point 5 m left of and 1 m above each frame's track frame, and the track is clear outside `unobserved_m`."""
    settings = settings or Settings()
    recorder = Recorder(folder, settings, backbone="made", source="made")
    for placement in placements:
        recorder.add_placement(placement)
    summary = recorder.finish(30.0)

    chainage_m = np.array([placement.chainage_m for placement in placements])
    tracks = np.array([placement.world_from_track for placement in placements])
    findings, infringed = [], set()
    for true_m, left_m in objects:
        frame, side = np.abs(truth.chainage_m - true_m).argmin(), "left" if left_m > 0 else "right"
        at_m, zone = chainage_m[frame], "profile" if abs(left_m) < 1.6 else "margin"
        seen = placements[max(frame - 5, 0)].stamp_ns, beside_track(tracks[frame], left_m, 2)
        pictures = np.zeros((8, 8, 3), np.uint8), np.array([[left_m, 2.0]])
        findings.append(Finding(at_m - 1, at_m + 1, side, abs(left_m), 0.03, 2.0, zone, "vegetation", *seen, *pictures))
        infringed |= {(int(at_m) + step, side) for step in (-1, 0, 1)}
    clearance = [
        Clearance(metre, side, "infringed" if (metre, side) in infringed else "clear", None, None)
        for metre in range(int(chainage_m.min()), int(chainage_m.max()))
        for side in ("left", "right")
        if not unobserved_m[0] <= metre < unobserved_m[1]
    ]
    travelled_m = np.r_[0, np.cumsum(np.abs(np.diff(truth.chainage_m)))]
    pieces = np.split(beside_track(tracks, 5, 1), np.flatnonzero(np.diff(travelled_m // 50)) + 1)
    tiles = [Cloud(points, np.full(points.shape, (200, 100, 50), np.uint8)) for points in pieces]
    with closing(SurveyFiles(folder, settings.georeference)) as files:
        files.add(SurveyUpdate(tiles, clearance, findings))
    zones = [finding.zone for finding in findings]
    write_summary(folder, summary.model_copy(update={f"{zone}_findings": zones.count(zone) for zone in set(zones)}))
    return Run(folder)


def georeferenced_run(folder, truth, objects=(), *, seed=0, **survey):
    run = surveyed_run(folder, truth, drifted(truth, seed=seed), objects, **survey)
    log = write_log(folder.with_suffix(".csv"), logged(truth, seed=seed))
    georeference(run, GeoreferenceSettings(gnss=log, clock_offset_s=0))
    return run

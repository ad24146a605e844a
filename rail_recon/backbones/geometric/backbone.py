"""The geometric backbone: starts the tracker, coasts when it is blind, and starts it again in the same world."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.geometric import matching
from rail_recon.backbones.geometric.corridor import UNKNOWN_HEIGHT, height_over_ground
from rail_recon.backbones.geometric.depth_worker import DepthWorker
from rail_recon.backbones.geometric.first_motion import MIN_MATCHES, first_motion, is_moving
from rail_recon.backbones.geometric.focal import FocalLength
from rail_recon.backbones.geometric.landmarks import CANDIDATE
from rail_recon.backbones.geometric.motion_model import MotionModel
from rail_recon.backbones.geometric.patches import RING, empty_pictures, load_picture
from rail_recon.backbones.geometric.tracker import MIN_INLIERS, Sightings, Tracker
from rail_recon.config import ContextSettings
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse
from rail_recon.records import Decision, DepthMap, Frame, Solution, Tracking

GROUND_UNITS = 2.5
"""The first unit puts the ground this far below the camera, so that it is of the order of a metre."""
UNIT_PULL = 0.001
VIEW_STEP = 0.08
"""In heights over the ground. A frame nearer than this to the last view adds nothing to the window."""
STANDING_SPEED = 0.004
"""In heights over the ground a second: about a centimetre."""
STANDING_BASELINE_S = 0.5
PATIENCE_S = 3.0
"""How long lost landmarks are still looked for."""
NO_POINTS = np.empty((0, 3))


class GeometricBackbone:
    name = "geometric"

    def __init__(self, settings: ContextSettings, *, live: bool = False) -> None:
        self._depth = DepthWorker(live=live)
        self._motion = MotionModel()
        self._keep_due = False
        self._given: Camera | None = None
        self._ground = GROUND_UNITS
        self._positions: deque[tuple[float, Array]] = deque()
        self._starts = 0

    def _adopt(self, camera: Camera) -> None:
        """Begin with a camera: the first, or another, as when its calibration comes late."""
        self._given, self._focal = camera, FocalLength(camera)
        self._pictures, self._slot = empty_pictures(camera.width, camera.height), 0
        self._tracker: Tracker | None = None
        self._fresh: Tracker | None = None
        """A tracker that has one view, and waits for motion."""
        self._fresh_s = self._tracked_s = 0.0
        self._is_view = False

    def estimate(self, frame: Frame) -> Iterator[Solution]:
        if frame.camera != self._given:
            self._adopt(frame.camera)
        load_picture(self._pictures, self._slot, frame.image)
        self._pictures.poses[self._slot] = self._motion.predict(frame.time_s)
        self._is_view = False
        solution = self._follow(frame) or self._start(frame)
        solution = replace(
            solution,
            frame=replace(frame, camera=self._focal.camera),
            points=solution.points.astype(np.float32).astype(np.float64),  # as a point cloud message carries them
        )
        self._depth.offer(solution)
        yield solution

    def commit(self, decision: Decision) -> None:
        self._keep_due |= decision.keyframe  # a frame that made no view passes the honour on to the next
        if self._tracker is not None:
            self._tracker.window.size = decision.window
            if self._keep_due and self._is_view:
                self._tracker.window.keep_newest()
                self._keep_due = False

    def finish(self) -> Iterator[Solution]:
        return iter(())

    def depth_maps(self, *, wait: bool = False) -> list[DepthMap]:
        return self._depth.completed(wait=wait)

    def _follow(self, frame: Frame) -> Solution | None:
        tracker, motion = self._tracker, self._motion
        if tracker is None:
            return None
        sightings = tracker.locate(self._slot, self._focal.intrinsics, motion.axes)
        if sightings is None:
            if frame.time_s - self._tracked_s > PATIENCE_S:
                self._tracker = None
            return None
        self._fresh, self._tracked_s = None, frame.time_s
        travel = (inverse(tracker.window.poses[tracker.window.views[0]]) @ self._pictures.poses[self._slot])[:3, 3]
        ids = sightings.ids
        if np.linalg.norm(travel) > VIEW_STEP * self._ground:
            motion.steer(travel, 0.2)
            tracker.absorb(self._slot, sightings, self._focal.intrinsics, motion.axes, self._ground, 2)
            self._focal.refine(tracker, self._ground)
            self._hold_unit(tracker)
            ids = tracker.live
        pose = self._pictures.poses[self._slot].copy()
        points = tracker.points(ids, pose)
        if ids is not sightings.ids:
            self._ground += 0.05 * ((height_over_ground(points, motion.axes) or self._ground) - self._ground)
            self._close_view(tracker, frame)
        motion.update(frame.time_s, pose)
        return Solution(frame, pose, points, Tracking.STANDING if self._stands(frame, pose) else Tracking.TRACKING)

    def _hold_unit(self, tracker: Tracker) -> None:
        """Lean gently against scale drift, which over a day would leave the range of floating point."""
        factor = (GROUND_UNITS / self._ground) ** UNIT_PULL
        tracker.window.rescale(factor, about=self._pictures.poses[self._slot, :3, 3])

    def _close_view(self, tracker: Tracker, frame: Frame) -> None:
        tracker.add_candidates(self._slot, self._focal.intrinsics, frame.mask)
        self._slot, self._is_view = (self._slot + 1) % RING, True

    def _stands(self, frame: Frame, pose: Array) -> bool:
        positions = self._positions
        positions.append((frame.time_s, pose[:3, 3]))
        while len(positions) > 2 and frame.time_s - positions[1][0] >= STANDING_BASELINE_S:
            positions.popleft()
        reach = STANDING_SPEED * self._ground * STANDING_BASELINE_S
        return len(positions) > 1 and all(np.linalg.norm(position - pose[:3, 3]) < reach for _, position in positions)

    def _start(self, frame: Frame) -> Solution:
        """With no landmarks to go by: start from the waiting view if the train has moved, else stand or coast."""
        fresh, motion, camera = self._fresh, self._motion, self._focal.camera
        if fresh is not None:
            landmarks = fresh.window.landmarks
            ids = np.flatnonzero(landmarks.state == CANDIDATE)
            pixels = landmarks.patch_pixel[ids]
            found, matches = matching.flow(pixels, self._pictures, (self._slot - 1) % RING, self._slot)
            before, after = camera.rays(pixels[found]), camera.rays(matches[found, :2])
            step = first_motion(before, after, motion.axes[0])
            if step is not None and (solution := self._begin(fresh, frame, step)):
                return solution
            if step is None and found.sum() > max(MIN_MATCHES, 0.3 * len(ids)):
                motion.stop()
                return Solution(frame, motion.coast(frame.time_s), NO_POINTS, Tracking.STANDING)

        pose = motion.coast(frame.time_s)
        self._fresh, self._fresh_s = Tracker(self._pictures), frame.time_s
        self._fresh.window.add_view(pose)
        self._fresh.window.keep_newest()
        self._pictures.poses[self._slot] = pose
        self._close_view(self._fresh, frame)
        self._is_view = False
        return Solution(frame, pose, NO_POINTS, Tracking.COASTING)

    def _begin(self, tracker: Tracker, frame: Frame, step: Array) -> Solution | None:
        window, motion, slot = tracker.window, self._motion, self._slot
        origin = window.poses[window.views[0]].copy()
        motion.steer(step[:3, 3], 0.2 if self._starts else 1.0)
        self._pictures.poses[slot] = origin @ step
        nothing = Sightings(np.empty(0, np.int64), np.empty((0, 5)), np.empty(0, np.bool_))
        tracker.absorb(slot, nothing, self._focal.intrinsics, motion.axes, UNKNOWN_HEIGHT, 4)
        if len(tracker.live) < 2 * MIN_INLIERS:
            return None
        points = tracker.points(tracker.live, self._pictures.poses[slot])
        factor = self._ground / (height_over_ground(points, motion.axes) or float(np.median(points[:, 2])) / 8)
        window.rescale(factor, about=origin[:3, 3])
        pose = window.poses[window.views[0]].copy()
        self._pictures.poses[slot] = pose
        motion.restart(inverse(origin) @ pose, min(frame.time_s - self._fresh_s, 1.0))
        motion.jump(frame.time_s, pose)
        self._tracker, self._fresh, self._tracked_s = tracker, None, frame.time_s
        self._close_view(tracker, frame)
        self._starts += 1
        return Solution(frame, pose, points * factor, Tracking.TRACKING, new_scale=self._starts > 1)

"""The geometric backbone: starts the tracker, coasts when it is blind, and starts it again in the same world."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.geometric.corridor import UNKNOWN_HEIGHT, height_over_ground
from rail_recon.backbones.geometric.depth_worker import DepthWorker
from rail_recon.backbones.geometric.first_motion import first_motion, shows_rest
from rail_recon.backbones.geometric.focal import FocalLength
from rail_recon.backbones.geometric.freezing import FreezeWatch
from rail_recon.backbones.geometric.motion_model import MotionModel
from rail_recon.backbones.geometric.patches import RING, empty_pictures, level_view, load_picture
from rail_recon.backbones.geometric.tracker import MIN_INLIERS, NO_SIGHTINGS, Sightings, Tracker
from rail_recon.config import ContextSettings
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse
from rail_recon.records import Decision, DepthMap, Frame, Solution, Tracking

GROUND_UNITS = 2.5
"""The unit puts the ground about this far below the camera, so that it is of the order of a metre."""
UNIT_PULL = 0.001
VIEW_STEP = 0.2
"""A frame nearer than this to the last view adds nothing to the window."""
MAX_BLIND_TRAVEL = 8.0
"""After this far, whatever still matches is too distant to tell how far the train has come."""
HICCUP_S = 0.3
"""A picture may be missing or frozen for this long without counting as blindness."""
NO_POINTS = np.empty((0, 3))


class GeometricBackbone:
    name = "geometric"

    def __init__(self, settings: ContextSettings, *, live: bool = False) -> None:
        self._depth = DepthWorker(live=live)
        self._motion = MotionModel()
        self._given: Camera | None = None
        self._ground = GROUND_UNITS
        self._window_size = settings.max_window
        self._has_started = self._is_view = self._keep_due = False

    def _adopt(self, camera: Camera) -> None:
        """Begin with a camera: the first, or another, as when its calibration comes late."""
        self._given, self._focal, self._freezing = camera, FocalLength(camera), FreezeWatch()
        self._pictures, self._slot = empty_pictures(camera.width, camera.height), 0
        self._tracker: Tracker | None = None
        self._waiting: Tracker | None = None
        """A tracker that has one view, and waits for motion."""
        self._waiting_since_s = 0.0

    def estimate(self, frame: Frame) -> Iterator[Solution]:
        if frame.camera != self._given:
            self._adopt(frame.camera)
        load_picture(self._pictures, self._slot, frame.image)
        self._pictures.poses[self._slot] = self._motion.predict(frame.time_s)
        self._is_view = False
        grey = level_view(self._pictures, self._slot, 1)
        if self._freezing.is_frozen(grey, could_stand=self._motion.could_stand(frame.time_s)):
            solution = self._repeat(frame)
        else:
            solution = self._follow(frame) or self._start(frame) or self._coast(frame)
        solution = replace(
            solution,
            frame=replace(frame, camera=self._focal.camera),
            points=solution.points.astype(np.float32).astype(np.float64),  # as a point cloud message carries them
        )
        self._depth.offer(solution)
        yield solution

    def commit(self, decision: Decision) -> None:
        self._window_size = decision.window
        self._keep_due |= decision.keyframe  # where the frame made no view, the next view is kept in its place
        if self._tracker and self._keep_due and self._is_view:
            self._tracker.window.keep_newest()
            self._keep_due = False

    def finish(self) -> Iterator[Solution]:
        return iter(())

    def depth_maps(self, *, wait: bool = False) -> list[DepthMap]:
        return self._depth.completed(wait=wait)

    def _repeat(self, frame: Frame) -> Solution:
        """A repeated picture has its original's pose. If it goes on, it is as good as no picture."""
        if not self._motion.is_coasting and self._motion.unseen_s(frame.time_s) <= HICCUP_S:
            return Solution(frame, self._motion.world_from_camera, NO_POINTS, Tracking.TRACKING)
        self._waiting = None
        return Solution(frame, self._motion.coast(frame.time_s), NO_POINTS, Tracking.COASTING)

    def _follow(self, frame: Frame) -> Solution | None:
        tracker, motion, view = self._tracker, self._motion, self._pictures.poses[self._slot]
        is_late = motion.unseen_s(frame.time_s) > HICCUP_S
        if tracker is None or (is_late and np.linalg.norm(tracker.travel_to(view)) > MAX_BLIND_TRAVEL):
            self._tracker = None
            return None
        sightings = tracker.locate(self._slot, self._focal.intrinsics, motion.axes)
        if sightings is None:
            return None
        travel = tracker.travel_to(view)
        if np.linalg.norm(travel) > VIEW_STEP:
            motion.steer(travel, 0.2)
            points = self._add_view(tracker, sightings)
            if not np.isfinite(view).all():
                self._tracker = None
                return None
            self._close_view(tracker, frame)
        else:
            points = tracker.points(sightings.ids, view)
        self._waiting = None
        motion.update(frame.time_s, view.copy())
        return Solution(frame, view.copy(), points, Tracking.STANDING if motion.stands else Tracking.TRACKING)

    def _add_view(self, tracker: Tracker, sightings: Sightings) -> Array:
        """Adjust the window with this picture in it, and give the points that it sees."""
        view, axes = self._pictures.poses[self._slot], self._motion.axes
        tracker.window.size = self._window_size
        tracker.absorb(self._slot, sightings, self._focal.intrinsics, axes, self._ground, steps=2)
        self._focal.refine(tracker, self._ground)
        # Lean gently against scale drift, which over a day would leave the range of floating point.
        tracker.window.rescale((GROUND_UNITS / self._ground) ** UNIT_PULL, about=view[:3, 3])
        points = tracker.points(tracker.live, view)
        self._ground += 0.05 * ((height_over_ground(points, axes) or self._ground) - self._ground)
        return points

    def _close_view(self, tracker: Tracker, frame: Frame) -> None:
        tracker.add_candidates(self._slot, self._focal.intrinsics, frame.mask)
        self._slot, self._is_view = (self._slot + 1) % RING, True

    def _start(self, frame: Frame) -> Solution | None:
        """Compare with the waiting view: start from it if the train has moved, or stand if it plainly has not."""
        motion, camera = self._motion, self._focal.camera
        if self._waiting is None or motion.speed * motion.elapsed_s(frame.time_s) > MAX_BLIND_TRAVEL:
            return None
        before, after = map(camera.rays, self._waiting.follow_candidates(self._slot))
        step = first_motion(before, after, motion.axes[0])
        if step is not None:
            return self._begin(self._waiting, frame, step)
        if not shows_rest(before, after, len(self._waiting.candidates), motion.axes[0]) or not motion.could_stand(
            frame.time_s
        ):
            return None
        motion.restart(frame.time_s, motion.world_from_camera, np.eye(4), 1.0)
        return Solution(frame, motion.world_from_camera, NO_POINTS, Tracking.STANDING)

    def _begin(self, tracker: Tracker, frame: Frame, step: Array) -> Solution | None:
        window, motion, view = tracker.window, self._motion, self._pictures.poses[self._slot]
        origin = window.newest.copy()
        motion.steer(step[:3, 3], 0.2 if self._has_started else 1.0)
        view[:] = origin @ step
        tracker.absorb(self._slot, NO_SIGHTINGS, self._focal.intrinsics, motion.axes, UNKNOWN_HEIGHT, steps=4)
        points = tracker.points(tracker.live, view)
        if len(points) < 2 * MIN_INLIERS:
            return None
        factor = self._ground / (height_over_ground(points, motion.axes) or float(np.median(points[:, 2])) / 8)
        window.rescale(factor, about=origin[:3, 3])
        view[:] = window.newest
        motion.restart(frame.time_s, view.copy(), inverse(origin) @ view, frame.time_s - self._waiting_since_s)
        self._close_view(tracker, frame)
        self._tracker, self._waiting = tracker, None
        new_scale, self._has_started = self._has_started, True
        return Solution(frame, view.copy(), points * factor, Tracking.TRACKING, new_scale)

    def _coast(self, frame: Frame) -> Solution:
        """Carry the last motion on, and let this picture be the view to start from."""
        is_origin = not self._motion.elapsed_s(frame.time_s)  # the first pose is right by definition
        pose = self._pictures.poses[self._slot] = self._motion.coast(frame.time_s)
        self._waiting, self._waiting_since_s = Tracker(self._pictures), frame.time_s
        self._waiting.window.add_view(pose)
        self._waiting.window.keep_newest()
        self._close_view(self._waiting, frame)
        self._is_view = False
        if self._tracker and not self._tracker.retire_patches_in(self._slot):
            self._tracker = None
        is_known = is_origin and len(self._waiting.candidates) >= MIN_INLIERS
        return Solution(frame, pose, NO_POINTS, Tracking.TRACKING if is_known else Tracking.COASTING)

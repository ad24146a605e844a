"""A network as a backbone: anchors that differ, no context spent at rest, and a fresh context before it is full."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Generic

import numpy as np

from rail_recon.arrays import Array
from rail_recon.backbones.transformer.stream.chain import Chain, Link
from rail_recon.backbones.transformer.stream.depth import depth_map, sample_points
from rail_recon.backbones.transformer.stream.motion import Motion, MotionWatch
from rail_recon.backbones.transformer.stream.network import SEAM_FRAMES, Features, Network, Prediction
from rail_recon.errors import RailReconError
from rail_recon.records import Decision, DepthMap, Frame, Solution, Tracking

MAX_HELD_FRAMES = 48
"""A vehicle too slow to give all anchors within this many frames starts with fewer, until it has enough keyframes."""
MAX_GAP_S, MAX_GAP_INTERVALS = 1.0, 4
"""After a gap longer than both, the picture is not trusted to have anything in common with the context."""


class NetworkBackbone(Generic[Features]):
    def __init__(self, network: Network[Features], window: int) -> None:
        self.name = network.name
        self._network, self._window = network, window
        self._watch, self._chain = MotionWatch(), Chain(network.metric)
        self._shape: tuple[int, ...] = ()
        self._seen_s: deque[float] = deque(maxlen=9)
        """The times of the last frames that showed something."""
        self._held: list[tuple[Frame, bool]] = []
        """Frames that wait for the first context, and whether each is to be an anchor."""
        self._kept = 0
        """The frames in the context: 0 while there is none."""
        self._capacity = math.inf
        self._keyframes: deque[Features] = deque(maxlen=network.anchors - 1)
        self._encode_early = True
        """While moving; and on the very first frame, so that the network gets ready before the departure."""
        self._solved: Link | None = None
        self._keepable: Features | None = None
        self._points = np.empty((0, 3))
        self._worker = ThreadPoolExecutor(1, "depth")
        self._depth_maps: deque[Future[DepthMap]] = deque()

    def estimate(self, frame: Frame) -> Iterator[Solution]:
        self._shape = self._shape or frame.image.shape
        if frame.image.shape != self._shape:
            raise RailReconError(f"frame {frame.index} differs in size from the first, which {self.name} cannot follow")
        # Started first, the encoder runs on the GPU while the host looks at the picture.
        features = self._network.encode(frame) if self._encode_early else None
        motion = self._watch.look(frame)
        self._encode_early = False
        if motion is Motion.BLIND:
            yield from self.finish()
            yield self._unsolved(frame, self._chain.coast(frame.time_s), Tracking.COASTING)
            return
        if self._ends_gap(frame.time_s) and motion is Motion.MOVED:
            yield from self.finish()
            self._kept = 0
        if motion is Motion.STANDING:
            yield from self._stand(frame)
        elif self._kept:
            self._encode_early = True
            yield self._follow(frame, self._network.encode(frame) if features is None else features)
        else:
            self._held.append((frame, motion is Motion.MOVED or not self._held))
            if self._held_anchors == self._network.anchors or len(self._held) == MAX_HELD_FRAMES:
                yield from self.finish()

    def commit(self, decision: Decision) -> None:
        self._window = decision.window
        link, features = self._solved, self._keepable
        self._solved = self._keepable = None
        if link and decision.keyframe:
            self._depth_maps.append(self._worker.submit(depth_map, link.frame, link.prediction, link.depth_factor))
            if features is not None:
                self._network.keep()
                self._note_keyframe(link, features)

    def finish(self) -> Iterator[Solution]:
        """Start a context from the frames that wait for one."""
        held, self._held = self._held, []
        if not held:
            return
        features = [self._network.encode(frame) for frame, is_anchor in held if is_anchor]
        predictions = self._start(features, skip=0)
        is_restart = hasattr(self._chain, "keyframe")
        self._chain.begin(held[0][0], predictions)
        anchors = zip(features, predictions, strict=True)
        for frame, is_anchor in held:
            if is_anchor:
                solution = self._anchored(frame, *next(anchors))
            else:
                solution = self._solution(frame, self._network.step(self._network.encode(frame), 0))
            if is_restart and frame is held[0][0]:
                solution = replace(solution, tracking=Tracking.COASTING, new_scale=not self._network.metric)
            yield solution

    def depth_maps(self, *, wait: bool = False) -> list[DepthMap]:
        ready = []
        while self._depth_maps and (wait or self._depth_maps[0].done()):
            ready.append(self._depth_maps.popleft().result())
        return ready

    @property
    def _held_anchors(self) -> int:
        return sum(is_anchor for _, is_anchor in self._held)

    def _ends_gap(self, time_s: float) -> bool:
        self._seen_s.append(time_s)
        if len(self._seen_s) < 3:
            return False
        *earlier, latest = np.diff(self._seen_s).tolist()
        return bool(latest > max(MAX_GAP_S, MAX_GAP_INTERVALS * sorted(earlier)[len(earlier) // 2]))

    def _stand(self, frame: Frame) -> Iterator[Solution]:
        waiting = []
        if self._held_anchors == 1:  # Nothing has moved yet: the anchors can wait for the departure.
            waiting, self._held = [held for held, _ in self._held], []
        yield from self.finish()
        for still in (*waiting, frame):
            world_from_camera = self._chain.rest(still.time_s, coasted=not self._kept)
            yield self._unsolved(still, world_from_camera, Tracking.STANDING)

    def _follow(self, frame: Frame, features: Features) -> Solution:
        if self._kept < self._capacity:
            self._keepable = features
            return self._solution(frame, self._network.step(features, self._window))
        # The frame is solved as the new context's last anchor, so a refresh costs one pass and holds nothing back.
        seam = self._start([*self._keyframes, features], skip=self._network.anchors - SEAM_FRAMES)
        self._chain.rejoin(seam)
        self._kept = self._network.anchors - 1
        return self._anchored(frame, features, seam[-1])

    def _start(self, anchors: list[Features], skip: int) -> list[Prediction]:
        network = self._network
        self._kept = 0
        self._capacity = (network.capacity or math.inf) if len(anchors) == network.anchors else network.anchors - 1
        return network.start(anchors, skip)

    def _anchored(self, frame: Frame, features: Features, prediction: Prediction) -> Solution:
        solution = self._solution(frame, prediction)
        assert self._solved
        self._note_keyframe(self._solved, features)
        return solution

    def _note_keyframe(self, link: Link, features: Features) -> None:
        self._kept += 1
        self._keyframes.append(features)
        self._chain.keyframe = link

    def _solution(self, frame: Frame, prediction: Prediction) -> Solution:
        self._solved = link = self._chain.place(frame, prediction)
        self._points = sample_points(link.frame, prediction, link.depth_factor)
        return Solution(link.frame, link.world_from_camera, self._points, Tracking.TRACKING, False, self._guess)

    def _unsolved(self, frame: Frame, world_from_camera: Array, tracking: Tracking) -> Solution:
        points = self._points if tracking is Tracking.STANDING and self._kept else np.empty((0, 3))
        frame = replace(frame, camera=self._chain.camera(frame.camera))
        return Solution(frame, world_from_camera, points, tracking, False, self._guess)

    @property
    def _guess(self) -> float | None:
        return 1.0 if self._network.metric else None

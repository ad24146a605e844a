"""Finds where the ride comes back over its own track. A false loop is worse than none, so each passes four tests.

It lies within the drift that the way between could have caused. Geometry proves it. No other place passes that proof.
And the keyframes that follow prove the same.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from rail_recon.arrays import Array
from rail_recon.errors import RailReconError
from rail_recon.geometry.poses import inverse, rotation_vector
from rail_recon.records import Keyframe
from rail_recon.refine.descriptors import Describer
from rail_recon.refine.factors import Fit
from rail_recon.refine.proof import Sight, prove
from rail_recon.refine.ride import Ride

DRIFT_SHARE, MAX_DRIFT_M = 0.03, 300.0
DRIFT_RAD_PER_M = 2e-4
SLACK_M, SLACK_RAD = 0.3, 0.02
NEAR_M, NEAR_RAD = 6.0, 0.5
"""Two views further apart than this share too little."""
MIN_APART = 8
"""Keyframes. Nearer ones are neighbours, and two proposals are one place."""
PROPOSALS = 3
MIN_PROOFS, ENOUGH_PROOFS = 3, 10
STRIDE, LONG_STRIDE = 2, 16
"""Keyframes from one attempt to the next, and the same once a revisit has enough proofs."""
PATIENCE = 2 * LONG_STRIDE


class LoopFinder:
    def __init__(self, ride: Ride, keyframe: Callable[[int], Keyframe], describer: Callable[[], Describer]) -> None:
        """`describer` is called once, and only if the ride comes near its own track."""
        self._poses, self._paths_m = ride.keyframe_poses, ride.keyframe_paths_m
        self._tree = KDTree(self._poses[:, :3, 3])
        self._focal_sigma = ride.camera.focal_sigma
        self._blind_m = np.r_[0, np.cumsum(np.diff(self._paths_m) * (ride.between_keyframes(ride.blind) > 0))]
        self._first_visit = np.ones(len(self._poses), bool)
        self._sight = lru_cache(24)(lambda node: Sight(keyframe(node), ride.camera))
        describer = cache(describer)
        self._descriptor = cache(lambda node: describer()(keyframe(node)))

    def revisits(self, on_keyframe: Callable[[int], None] = lambda done: None) -> Iterator[list[Fit]]:
        """The proofs of each stretch that was passed before."""
        streak: list[Fit] = []
        host = MIN_APART
        while host < len(self._poses):
            with suppress(RailReconError):  # A damaged keyframe proves nothing; the ray field has reported it.
                if fit := self._attempt(host):
                    if streak and not (host - streak[-1].host <= PATIENCE and self._agree(streak[-1], fit)):
                        yield from self._closed(streak)
                        streak = []
                    streak.append(fit)
                    if len(streak) >= MIN_PROOFS:
                        self._first_visit[streak[0].host : host] = False
            going_well = len(streak) >= ENOUGH_PROOFS and streak[-1].host == host
            host += LONG_STRIDE if going_well else STRIDE
            on_keyframe(min(host, len(self._poses)))
        yield from self._closed(streak)

    @staticmethod
    def _closed(streak: list[Fit]) -> list[list[Fit]]:
        return [streak] if len(streak) >= MIN_PROOFS else []

    def _attempt(self, host: int) -> Fit | None:
        proofs = [fit for place in self._proposals(host) if (fit := prove(host, place, self._sight, self._poses))]
        if not proofs or not all(self._agree(*pair) for pair in combinations(proofs, 2)):
            return None
        fit = proofs[0]
        live = inverse(self._poses[host]) @ self._poses[fit.targets[1]]
        return fit if self._within_drift(inverse(live) @ fit.poses[1], (host, fit.targets[1])) else None

    def _proposals(self, host: int) -> list[int]:
        """The likest few places among those that the train could be at."""
        here = self._poses[host]
        near = np.array(self._tree.query_ball_point(here[:3, 3], NEAR_M + self._drift(host, 0)[0]), np.int64)
        near = near[(near <= host - MIN_APART) & self._first_visit[near]]
        drift_m, drift_rad = self._drift(host, near)
        reachable = np.linalg.norm(self._poses[near, :3, 3] - here[:3, 3], axis=1) < NEAR_M + drift_m
        facing = self._poses[near, :3, 2] @ here[:3, 2] > np.cos(np.minimum(NEAR_RAD + drift_rad, math.pi / 2))
        near = near[reachable & facing]
        if not len(near):
            return []
        unlike = np.linalg.norm([self._descriptor(int(node)) - self._descriptor(host) for node in near], axis=1)
        places, ranked = list[int](), near[np.argsort(unlike)]
        while len(ranked) and len(places) < PROPOSALS:
            places.append(int(ranked[0]))
            ranked = ranked[np.abs(ranked - ranked[0]) >= MIN_APART // 2]
        return places

    def _drift(self, a: int, b: Array | int) -> tuple[Array, Array]:
        """How far the live estimate may be off from one keyframe to another, in metres and radians."""
        path_m, blind_m = np.abs(self._paths_m[a] - self._paths_m[b]), np.abs(self._blind_m[a] - self._blind_m[b])
        drift_m = (DRIFT_SHARE + 2 * self._focal_sigma) * path_m + blind_m / 2
        return np.minimum(drift_m, MAX_DRIFT_M), DRIFT_RAD_PER_M * (1 + 50 * self._focal_sigma) * path_m + blind_m / 100

    def _agree(self, a: Fit, b: Fit) -> bool:
        """Whether the cycle through both proofs and the live steps between their ends closes."""
        hosts, places = (a.host, b.host), (a.targets[1], b.targets[1])
        by_hosts = inverse(self._poses[a.host]) @ self._poses[b.host] @ b.poses[1]
        by_places = a.poses[1] @ inverse(self._poses[places[0]]) @ self._poses[places[1]]
        return self._within_drift(inverse(by_hosts) @ by_places, hosts, places)

    def _within_drift(self, miss: Array, *ways: tuple[int, int]) -> bool:
        drift_m, drift_rad = np.sum([self._drift(*way) for way in ways], axis=0)
        turn = np.linalg.norm(rotation_vector(miss[:3, :3]))
        return bool(np.linalg.norm(miss[:3, 3]) < SLACK_M + drift_m and turn < SLACK_RAD + drift_rad)

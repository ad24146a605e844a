"""Runs dense depth on a thread of its own, so that poses never wait for it."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from rail_recon.backbones.geometric.depth import DepthFromMotion
from rail_recon.records import DepthMap, Solution

BACKLOG = 6


class DepthWorker:
    def __init__(self, *, live: bool) -> None:
        """When the backlog is full, a `live` worker skips the frame; for a recording it holds the caller up."""
        self._live = live
        self._planner = DepthFromMotion()
        self._thread = ThreadPoolExecutor(1, "depth")
        self._jobs: deque[Future[DepthMap]] = deque()

    def offer(self, solution: Solution) -> None:
        job = self._planner.offer(solution)
        if job is None:
            return
        waiting = [future for future in self._jobs if not future.done()]
        if len(waiting) >= BACKLOG:
            if self._live:
                return
            waiting[0].result()
        self._jobs.append(self._thread.submit(job))

    def completed(self, *, wait: bool) -> list[DepthMap]:
        maps = []
        while self._jobs and (wait or self._jobs[0].done()):
            maps.append(self._jobs.popleft().result())
        return maps

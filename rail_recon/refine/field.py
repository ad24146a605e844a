"""The ray field along the ride: each keyframe's rays, fitted against some of the keyframes before it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import inverse
from rail_recon.refine.factors import Fit
from rail_recon.refine.rays import RayField
from rail_recon.refine.sightings import Sightings

THREADS = 2
WAITING = 8


def fit_neighbours(fields: Iterable[tuple[int, RayField]], poses: Array, offsets: Sequence[int]) -> Iterator[Fit]:
    """`fields` come in order, by their numbers in `poses`. Only as many are held as the largest offset reaches."""
    recent: dict[int, RayField] = {}
    jobs: deque[Future[Fit | None]] = deque()
    with ThreadPoolExecutor(THREADS) as threads:
        for host, field in fields:
            recent = {node: kept for node, kept in recent.items() if host - node <= offsets[-1]} | {host: field}
            targets = {host - offset: recent[host - offset] for offset in offsets if host - offset in recent}
            jobs.append(threads.submit(_fit, host, field, targets, poses))
            if len(jobs) > WAITING and (fit := jobs.popleft().result()):
                yield fit
        yield from filter(None, (job.result() for job in jobs))


def _fit(host: int, field: RayField, targets: dict[int, RayField], poses: Array) -> Fit | None:
    """From near to far, since each fit sharpens the depths and the pose that the next search starts from."""
    sightings, found = Sightings(field), list[int]()
    for node, target in targets.items():
        last, host_from_last = (found[-1], sightings.poses[-1]) if found else (host, np.eye(4))
        if sightings.add(target, host_from_last @ inverse(poses[last]) @ poses[node]):
            found.append(node)
        elif found:
            break
    return Fit(host, found, sightings.poses, sightings.system()) if found else None

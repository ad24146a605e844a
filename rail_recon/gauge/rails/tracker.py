"""The ego rails along a video."""

from rail_recon.gauge.rails.choice import MIN_MERIT, choose, merit
from rail_recon.gauge.rails.detection import STANDARD_GAUGE_M, find_pairs
from rail_recon.gauge.rails.following import Picture, Trace
from rail_recon.gauge.rails.lock import Lock
from rail_recon.records import Frame, Rails

SEEDS = 20
EAGER_SEARCHES = (0, 2, 5, 10)
"""Frames without rails after which the whole picture is searched; from then on, each SEARCH_PERIOD frames."""
SEARCH_PERIOD = 20
CHECK_PERIOD = 60
"""Frames between searches for a better pair while rails are held."""
SURE_MERIT = 20.0
"""A first pair as plain as this is reported at once."""
MIN_TRIAL, MAX_TRIAL = 3, 300
"""Any other must hold still and lead for as many frames as the pair before it was held, within these limits."""
LEAD = 1.2


class RailTracker:
    """Follows the rails from frame to frame. The same frames give the same rails."""

    def __init__(self, gauge_m: float = STANDARD_GAUGE_M) -> None:
        self._gauge_m = gauge_m
        self._shape: tuple[int, ...] = ()
        self._lock: Lock | None = None
        self._challenger: Lock | None = None
        self._frames_lost = 0
        self._frames_unchecked = 0

    def track(self, frame: Frame) -> Rails | None:
        picture = Picture.of(frame.image, frame.mask)
        if picture.grey.shape != self._shape:
            self._shape, self._lock, self._challenger = picture.grey.shape, None, None
        trace = self._lock.look(picture) if self._lock else None
        if self._challenger:
            trace = self._try(self._challenger, picture, trace)
        elif self._search_is_due(lost=trace is None):
            trace = self._search(picture, trace)
        self._frames_unchecked += 1
        if trace is None or self._lock is None:
            self._frames_lost += 1
            return None
        self._frames_lost = 0
        self._lock.keep(trace)
        return trace.rails(self._gauge_m)

    def _search_is_due(self, lost: bool) -> bool:
        if lost and self._lock is None and self._frames_lost in EAGER_SEARCHES:
            return True
        return self._frames_unchecked >= (SEARCH_PERIOD if lost else CHECK_PERIOD)

    def _search(self, picture: Picture, held: Trace | None) -> Trace | None:
        self._frames_unchecked = 0
        pairs = find_pairs(picture, SEEDS)
        if self._lock and held is None and (familiar := self._lock.best_of(pairs)):
            return familiar
        found = choose(pairs, picture)
        if found is None or (self._lock and self._lock.fits(found)) or not Lock.can_begin(found, picture):
            return held
        if self._lock is None and merit(found, picture) >= SURE_MERIT:
            self._lock = Lock(found)
            return found
        self._challenger = Lock(found)
        return held

    def _try(self, challenger: Lock, picture: Picture, held: Trace | None) -> Trace | None:
        """One more frame of a new pair's trial."""
        trace = challenger.look(picture)
        if trace is None or merit(trace, picture) < max(MIN_MERIT, LEAD * merit(held, picture) if held else 0):
            self._challenger = None
            return held
        if challenger.frames + 1 < min(max(self._lock.frames if self._lock else 0, MIN_TRIAL), MAX_TRIAL):
            challenger.keep(trace)
            return held
        self._lock, self._challenger = challenger, None
        return trace

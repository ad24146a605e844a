"""The ego rails along a video."""

from rail_recon.gauge.rails.choice import MIN_MERIT, choose, merit
from rail_recon.gauge.rails.detection import STANDARD_GAUGE_M, find_pairs
from rail_recon.gauge.rails.following import BRIGHT, Picture, Trace
from rail_recon.gauge.rails.lock import Lock
from rail_recon.records import Frame, Rails

SEEDS = 20
EAGER_SEARCHES = (0, 2, 5, 10)
"""Frames without rails after which the whole picture is searched; from then on, each SEARCH_PERIOD frames."""
SEARCH_PERIOD = 20
CHECK_PERIOD = 60
"""Frames between searches for a better pair while shiny heads are held."""
PROOF = 15.0
"""A new pair is on trial until its merit beyond the least, summed over frames, reaches this: a plain one at once."""
MAX_TRIAL_FRAMES = 300
"""To replace another it must also lead for as many frames as that one was held, up to this many."""
LEAD = 1.2
"""The ratio of merits that counts as leading."""


class RailTracker:
    """Follows the rails from frame to frame. The same frames give the same rails."""

    def __init__(self, gauge_m: float = STANDARD_GAUGE_M) -> None:
        self._gauge_m = gauge_m
        self._shape: tuple[int, ...] = ()
        self._lock: Lock | None = None
        self._challenger: Lock | None = None
        self._proof = 0.0
        self._frames_lost = 0
        self._frames_unchecked = 0

    def track(self, frame: Frame) -> Rails | None:
        """Call for every frame in order. None where the rails are not seen in this very frame."""
        picture = Picture.of(frame.image, frame.mask)
        if picture.grey.shape != self._shape:
            self._shape, self._lock, self._challenger = picture.grey.shape, None, None
        trace = self._lock.look(picture) if self._lock else None
        if self._challenger:
            trace = self._judge(self._challenger, self._challenger.look(picture), trace, picture)
        elif self._search_is_due(trace):
            trace = self._search(picture, trace)
        self._frames_unchecked += 1
        if trace is None or self._lock is None:
            self._frames_lost += 1
            return None
        self._frames_lost = 0
        self._lock.keep(trace)
        return trace.rails(self._gauge_m)

    def _search_is_due(self, held: Trace | None) -> bool:
        if self._lock is None and self._frames_lost in EAGER_SEARCHES:
            return True
        return self._frames_unchecked >= (CHECK_PERIOD if held and held.polarity == BRIGHT else SEARCH_PERIOD)

    def _search(self, picture: Picture, held: Trace | None) -> Trace | None:
        self._frames_unchecked = 0
        pairs = find_pairs(picture, SEEDS)
        if self._lock and held is None and (familiar := self._lock.best_of(pairs)):
            return familiar
        found = choose(pairs, picture)
        if found is None:
            return held
        if self._lock and self._lock.fits(found):
            return held if held and held.polarity in (BRIGHT, found.polarity) else found
        self._challenger, self._proof = Lock(found), 0.0
        return self._judge(self._challenger, found, held, picture)

    def _judge(self, challenger: Lock, trace: Trace | None, held: Trace | None, picture: Picture) -> Trace | None:
        """One more frame of a new pair's trial. Returns the pair that is to be reported."""
        needed = max(MIN_MERIT, LEAD * merit(held, picture) if held else 0.0)
        self._proof = min(self._proof, PROOF) + (merit(trace, picture) if trace else 0.0) - needed
        if self._proof < 0 or (trace and self._lock and self._lock.fits(trace)):
            self._challenger = None
        elif trace and self._proof >= PROOF and challenger.frames >= self._trial_frames():
            self._lock, self._challenger = challenger, None
            return trace
        elif trace:
            challenger.keep(trace)
        return held

    def _trial_frames(self) -> int:
        return min(self._lock.frames, MAX_TRIAL_FRAMES) if self._lock else 0

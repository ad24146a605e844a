"""Rising stamps from a camera whose own may be zero, repeat or jump."""

import logging

from rail_recon.sources.limits import MAX_FPS
from rail_recon.sources.recording import DEFAULT_PERIOD_NS

log = logging.getLogger(__name__)

MAX_JUMP_NS = 600 * 10**9
"""A step this much longer than the recorder's is the camera's clock being set, not a pause."""


class Clock:
    """Keeps each stated stamp that can be right, and bridges the others with the recorder's clock."""

    def __init__(self, name: str, *, starts_at_zero: bool = False) -> None:
        self._name, self._starts_at_zero = name, starts_at_zero
        self._last_ns: int | None = None
        self._last_recorded_ns = 0
        self._steps_ns = (DEFAULT_PERIOD_NS, DEFAULT_PERIOD_NS)
        self._offset_ns = 0
        self._warned = False

    def is_late(self, stated_ns: int) -> bool:
        """Whether this frame belongs in a gap that the one before it left."""
        earlier_ns, latest_ns = self._steps_ns
        if self._last_ns is None or not stated_ns or latest_ns < 1.5 * earlier_ns:
            return False
        return earlier_ns / 2 < self._last_ns - stated_ns - self._offset_ns < latest_ns - earlier_ns / 2

    def stamp(self, stated_ns: int | None, recorded_ns: int) -> int:
        """`stated_ns` is 0 or None where the camera stated no time."""
        if self._last_ns is None:
            stamp_ns = 0 if self._starts_at_zero else stated_ns or recorded_ns
        else:
            stamp_ns = self._following(self._last_ns, stated_ns, recorded_ns - self._last_recorded_ns)
            self._steps_ns = self._steps_ns[1], stamp_ns - self._last_ns
        self._last_ns, self._last_recorded_ns = stamp_ns, recorded_ns
        return stamp_ns

    def _following(self, last_ns: int, stated_ns: int | None, recorded_step_ns: int) -> int:
        if stated_ns:
            for offset_ns in (0, self._offset_ns):
                if 0 < stated_ns + offset_ns - last_ns < max(recorded_step_ns, 0) + MAX_JUMP_NS:
                    self._offset_ns = offset_ns
                    return stated_ns + offset_ns
        if stated_ns is not None and not self._warned:
            self._warned = True
            log.warning("%s: time stamps are zero, repeat or jump; the pace of the recording stands in.", self._name)
        stamp_ns = last_ns + (recorded_step_ns if recorded_step_ns * MAX_FPS >= 10**9 else self._steps_ns[1])
        if stated_ns:
            self._offset_ns = stamp_ns - stated_ns
        return stamp_ns

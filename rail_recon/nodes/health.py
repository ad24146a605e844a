"""What a node says of itself on /diagnostics."""

import logging
import socket
import time
from collections import deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from rail_recon.nodes.messages import header, record_message

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
RECENT_S = 5.0
"""Rate, latency and the warning about drops look back this far."""
SILENCE_S = 3.0
DROPS_TOLERATED = 0.01

log = logging.getLogger(__name__)


class Health:
    """Written by the stage's thread and read by ROS's, which copies before it iterates."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.values: dict[str, str] = {}
        self.frames = self.dropped = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=1000)
        self._drops: deque[tuple[float, int]] = deque(maxlen=1000)
        self._troubles: dict[str, tuple[bytes, str]] = {}
        self._started_s = time.monotonic()

    def count_frame(self, arrival_ns: int) -> None:
        """`arrival_ns` is when the camera node got the picture, by the system's clock."""
        self.frames += 1
        self._recent.append((time.monotonic(), (time.time_ns() - arrival_ns) / 1e6))

    def count_dropped(self, count: int) -> None:
        if count > 0:
            self.dropped += count
            self._drops.append((time.monotonic(), count))

    def report(self, subject: str, trouble: str | None, level: bytes = WARN, *, logged: bool = False) -> None:
        """Raise a trouble, or with None clear the one on that subject. If `logged`, each new one goes to the log."""
        if trouble is None:
            self._troubles.pop(subject, None)
            return
        if logged and self._troubles.get(subject) != (level, trouble):
            log.log(logging.ERROR if level == ERROR else logging.WARNING, "%s", trouble)
        self._troubles[subject] = level, trouble

    def message(self, stamp_ns: int) -> DiagnosticArray:
        now_s = time.monotonic()
        latencies_ms = [latency for at_s, latency in self._recent.copy() if at_s > now_s - RECENT_S]
        dropped = sum(count for at_s, count in self._drops.copy() if at_s > now_s - RECENT_S)
        troubles = list(self._troubles.copy().values())
        if dropped > DROPS_TOLERATED * len(latencies_ms):
            troubles.append((WARN, f"Dropped {dropped} frames in the last {RECENT_S:g} s."))
        troubles.sort(key=lambda trouble: trouble[0], reverse=True)
        values = {
            "rate_hz": f"{len(latencies_ms) / min(RECENT_S, now_s - self._started_s):.1f}",
            "latency_p95_ms": f"{np.percentile(latencies_ms, 95):.0f}" if latencies_ms else "",
            "frames": str(self.frames),
            "dropped_frames": str(self.dropped),
        }
        return record_message(
            header(stamp_ns, ""),
            self._name,
            values | self.values,
            level=troubles[0][0] if troubles else OK,
            message=" ".join(text for _, text in troubles) or "OK",
            hardware_id=socket.gethostname(),
        )

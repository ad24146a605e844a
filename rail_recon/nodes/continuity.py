"""When a live camera's next picture can no longer belong to the same run."""

from rail_recon.records import Frame

MAX_DISORDER_S = 0.5
"""A picture less than this out of order is a straggler, and is dropped."""
MAX_GAP_S = 60.0
MAX_FOCAL_CHANGE = 0.01


def break_between(first: Frame, last: Frame, frame: Frame) -> str | None:
    """Why `frame` needs a new run after the run from `first` to `last`, if it does."""
    elapsed_s = (frame.stamp_ns - last.stamp_ns) / 1e9
    old, new = first.camera, frame.camera
    if elapsed_s < -MAX_DISORDER_S:
        return f"time jumped back by {-elapsed_s:.1f} s"
    if elapsed_s > MAX_GAP_S:
        return f"time jumped ahead by {elapsed_s:.0f} s"
    if (new.width, new.height) != (old.width, old.height):
        return f"the pictures changed to {new.width} x {new.height}"
    if new.focal_known and not old.focal_known:
        return "a calibration arrived"
    if new.focal_known and abs(new.fx / old.fx - 1) > MAX_FOCAL_CHANGE:
        return "the calibration changed"
    return None

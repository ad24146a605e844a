"""Time stamps and poses as text, with nothing lost that matters."""

import math
from decimal import Decimal

import numpy as np

from rail_recon.arrays import Array
from rail_recon.geometry.poses import pose


def stamp_text(stamp_ns: int) -> str:
    """Seconds, exact to the nanosecond, which a float is not for times since 1970."""
    return f"{Decimal(int(stamp_ns)).scaleb(-9):.9f}"


def parse_stamp(text: str) -> int:
    return int(Decimal(text).scaleb(9))


def pose_fields(a_from_b: Array) -> list[str]:
    """x y z to the micrometre, then the quaternion x y z w."""
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = a_from_b[:3].tolist()
    # Row i is the quaternion times four times its element i; the row with the largest such element is the stable one.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    row = rows[max(range(4), key=lambda i: rows[i][i])]
    norm = math.copysign(math.hypot(*row), row[3])
    return [f"{x:.6f}", f"{y:.6f}", f"{z:.6f}", *(f"{element / norm:.9f}" for element in row)]


def poses_from_fields(fields: Array) -> Array:
    """Poses (N, 4, 4) from rows (N, 7) in the order of `pose_fields`."""
    x, y, z, w = (fields[:, 3:] / np.linalg.norm(fields[:, 3:], axis=1, keepdims=True)).T
    halved = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return pose(2 * np.moveaxis(np.array(halved), -1, 0), fields[:, :3])

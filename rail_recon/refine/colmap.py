"""A run as a COLMAP model, in the layout that Gaussian splatting starts from: `images/` and `sparse/0/`."""

import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from rail_recon.errors import RailReconError
from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse
from rail_recon.runs.folder import Run
from rail_recon.runs.keyframe_codec import encode_jpeg
from rail_recon.runs.staging import staged_folder

PINHOLE = 1
FIRST_PIXEL_CENTRE = 0.5
POINT = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track", "<u8")])


def export_colmap(run: Run, out: Path, on_step: Callable[[], None] = lambda: None) -> int:
    """Write keyframes, poses and the map into the new folder `out`, and give the number of points."""
    with staged_folder(out) as stage:
        pictures, model = stage / "images", stage / "sparse" / "0"
        pictures.mkdir()
        model.mkdir(parents=True)
        cameras: dict[Camera, int] = {}
        images: list[bytes] = []
        for keyframe in run.keyframes():
            placement = keyframe.placement
            name = f"{placement.index:08d}.jpg"
            (pictures / name).write_bytes(encode_jpeg(keyframe.image))
            camera_id = cameras.setdefault(placement.camera, len(cameras) + 1)
            camera_from_world = inverse(placement.world_from_camera)
            x, y, z, w = Rotation.from_matrix(camera_from_world[:3, :3]).as_quat()
            head = struct.pack("<I7dI", len(images) + 1, w, x, y, z, *camera_from_world[:3, 3], camera_id)
            images.append(head + name.encode() + b"\0" + struct.pack("<Q", 0))
            on_step()
        if not images:
            raise RailReconError(f"{run.path} has no keyframes to export")
        _write_records(model / "images.bin", images)
        _write_records(model / "cameras.bin", (_camera_record(*entry) for entry in cameras.items()))
        return _write_points(model / "points3D.bin", run, on_step)


def _camera_record(camera: Camera, camera_id: int) -> bytes:
    centre = camera.cx + FIRST_PIXEL_CENTRE, camera.cy + FIRST_PIXEL_CENTRE
    return struct.pack("<IiQQ4d", camera_id, PINHOLE, camera.width, camera.height, camera.fx, camera.fy, *centre)


def _write_records(path: Path, records: Iterable[bytes]) -> None:
    listed = list(records)
    path.write_bytes(struct.pack("<Q", len(listed)) + b"".join(listed))


def _write_points(path: Path, run: Run, on_tile: Callable[[], None]) -> int:
    count = 0
    with path.open("wb") as file:
        file.write(struct.pack("<Q", count))
        for tile in run.tiles():
            points = np.zeros(len(tile.points), POINT)
            points["id"] = count + 1 + np.arange(len(points))
            points["position"], points["colour"] = tile.points, tile.colours
            file.write(points.tobytes())
            count += len(points)
            on_tile()
        file.seek(0)
        file.write(struct.pack("<Q", count))
    return count

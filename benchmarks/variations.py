"""Scenes made from a scene: the same ride through another camera or under a mishap, with its truth changed to match."""

import json
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

FLIP_CAMERA, FLIP_TRACK = np.diag([-1, 1, 1, 1]), np.diag([1, -1, 1, 1])


def pictures(video: Path) -> Iterable[np.ndarray]:
    with av.open(video) as container:
        yield from (frame.to_ndarray(format="bgr24") for frame in container.decode(video=0))


def write_video(
    path: Path, frames: Iterable[tuple[float, np.ndarray]], rate: float, crf=16, preset="ultrafast"
) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", round(rate), options={"crf": str(crf), "preset": preset})
        stream.codec_context.time_base = stream.time_base = Fraction(1, 12000)
        for number, (time_s, picture) in enumerate(frames):
            if not number:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            frame.pts, frame.time_base = round(time_s * 12000), stream.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def vary(
    scene: Path,
    out: Path,
    *,
    keep: Callable[[int], bool] = lambda index: True,
    paint: Callable[[int, np.ndarray], np.ndarray] = lambda index, picture: picture,
    mirrored: bool = False,
    size: tuple[int, int] | None = None,
    aimed: tuple[float, float, float, float] | None = None,
) -> None:
    """`aimed` turns the camera about its x, y and z axes, in degrees, and zooms in. The true depth is then left out."""
    camera, facts = yaml.safe_load((scene / "camera.yaml").read_text()), json.loads((scene / "scene.json").read_text())
    truth = np.loadtxt(scene / "truth.tum")
    kept = [index for index in range(len(truth)) if keep(index)]
    size = size or (camera["image_width"], camera["image_height"])
    zoom, matrix = size[0] / camera["image_width"], np.reshape(camera["camera_matrix"]["data"], (3, 3))
    matrix[:2] *= zoom
    matrix[:2, 2] += (zoom - 1) / 2
    truth[:, 0] -= truth[kept[0], 0]
    skipped_m = np.linalg.norm(np.diff(truth[: kept[0] + 1, 1:4], axis=0), axis=1).sum()
    for built in ("platforms", "tunnels"):
        facts[built] = (np.array(facts[built]) - skipped_m).tolist()
    for intrusion in facts["intrusions"]:
        intrusion |= {end: intrusion[end] - skipped_m for end in ("start_m", "end_m")}
    if aimed:
        turn, before = Rotation.from_euler("xyz", aimed[:3], degrees=True), matrix.copy()
        matrix[:2, :2] *= aimed[3]
        homography = matrix @ turn.as_matrix().T @ np.linalg.inv(before)
        truth[:, 4:] = (Rotation.from_quat(truth[:, 4:]) * turn).as_quat()
        mount = np.array(facts["mount"]["track_from_camera"])
        mount[:3, :3] = mount[:3, :3] @ turn.as_matrix()
        facts["mount"]["track_from_camera"] = mount.tolist()
    if mirrored:
        matrix[0, 2] = size[0] - 1 - matrix[0, 2]
        truth[:, [1, 5, 6]] *= -1
        facts["mount"]["track_from_camera"] = (FLIP_TRACK @ facts["mount"]["track_from_camera"] @ FLIP_CAMERA).tolist()
        for intrusion in facts["intrusions"]:
            intrusion["side"] = "left" if intrusion["side"] == "right" else "right"

    def reshaped(picture: np.ndarray, interpolation: int) -> np.ndarray:
        picture = cv2.resize(picture, size, interpolation=interpolation)
        if aimed:
            picture = cv2.warpPerspective(picture, homography, size)
        return cv2.flip(picture, 1) if mirrored else picture

    (out / "depth").mkdir(parents=True, exist_ok=True)
    for path in scene.glob("depth/*.png"):
        if keep(int(path.stem)) and not aimed:
            depth = reshaped(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), cv2.INTER_NEAREST_EXACT)
            cv2.imwrite(str(out / "depth" / f"{kept.index(int(path.stem)):06}.png"), depth)
    camera |= {"image_width": size[0], "image_height": size[1]}
    camera["camera_matrix"]["data"] = matrix.ravel().tolist()
    del camera["projection_matrix"]
    (out / "camera.yaml").write_text(yaml.safe_dump(camera))
    (out / "scene.json").write_text(json.dumps(facts))
    frames = (
        (truth[index, 0], reshaped(paint(index, picture), cv2.INTER_AREA))
        for index, picture in enumerate(pictures(scene / "video.mp4"))
        if keep(index)
    )
    write_video(out / "video.mp4", frames, 1 / np.median(np.diff(truth[kept, 0])))
    np.savetxt(out / "truth.tum", truth[kept])


def black_for_two_seconds(index: int, picture: np.ndarray) -> np.ndarray:
    return picture * (not 200 <= index < 240 and not 600 <= index < 640)


def at_dusk(index: int, picture: np.ndarray) -> np.ndarray:
    """A fifth of the light, a soft lens and sensor noise."""
    noise = np.random.default_rng(index).standard_normal((*picture.shape[:2], 1), np.float32)
    return cv2.convertScaleAbs(0.2 * cv2.GaussianBlur(picture, (0, 0), 1.2).astype(np.float32) + 2 * noise + 4)


def behind_a_windscreen(index: int, picture: np.ndarray) -> np.ndarray:
    """A cab's frame and desk, a caption, and a wiper that sweeps every two seconds."""
    height, width = picture.shape[:2]
    angle = np.pi / 2 + 1.2 * np.sin(index * np.pi / 20)
    tip = (round(width / 2 + 0.9 * height * np.cos(angle)), round(height - 0.9 * height * np.sin(angle)))
    cv2.line(picture, (width // 2, height + 20), tip, (18, 18, 18), width // 50, cv2.LINE_AA)
    window = np.array([(0.1, 0.04), (0.9, 0.04), (0.97, 0.8), (0.6, 0.88), (0.03, 0.84)]) * (width, height)
    outside = cv2.fillPoly(np.ones((height, width), np.uint8), [window.astype(np.int32)], 0) > 0
    panels = cv2.resize(
        np.random.default_rng(0).integers(20, 90, (18, 32, 3), np.uint8), (width, height), interpolation=0
    )
    picture[outside] = panels[outside]
    cv2.putText(picture, f"CAB 1  12:04:{index // 20:02}", (width // 8, height // 6), 0, 1.0, (255, 255, 255), 2)
    return picture


def meeting_a_train(scene: Path, *spans: range) -> Callable[[int, np.ndarray], np.ndarray]:
    """A wall of coaches 2.6 m to the left of the camera, closing at 2 m a frame."""
    matrix = np.reshape(yaml.safe_load((scene / "camera.yaml").read_text())["camera_matrix"]["data"], (3, 3))
    axes = np.array(json.loads((scene / "scene.json").read_text())["mount"]["track_from_camera"])[:3, :3]
    livery = cv2.resize(np.random.default_rng(1).integers(30, 220, (8, 300, 3), np.uint8), (6000, 160), interpolation=0)

    def paint(index: int, picture: np.ndarray) -> np.ndarray:
        for span in (span for span in spans if index in span):
            rows, columns = np.indices(picture.shape[:2])
            ahead, left, up = np.moveaxis(
                np.dstack([columns, rows, rows * 0 + 1]) @ (axes @ np.linalg.inv(matrix)).T, -1, 0
            )
            reach = 2.6 / np.maximum(left, 1e-3)
            along = ahead * reach + 2.0 * (index - span.start) - 60
            covered = (
                (along > 0) & (along < 2.0 * len(span) - 60) & (np.abs(up * reach + 0.3) < 2) & (ahead * reach < 80)
            )
            place = np.dstack([along * 20, (1.7 - up * reach) * 40]).astype(np.float32)
            picture[covered] = cv2.remap(livery, place, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)[covered]
        return picture

    return paint

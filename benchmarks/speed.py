"""Frames a second as a whole process, beside ORB-SLAM3 on the same video. Run it on an idle machine.

    python benchmarks/speed.py DATA [CASE...] [--peer "PYTHON SCRIPT"] [--repeats N]

The cases are the scenes, `api`, `1080p` and `start`. The peer is called as `PEER SCENE OUT` and prints JSON with `fps`,
which leaves out its start-up; our figure includes ours, and the report.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import variations

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import recordings

SCENES = {
    "mainline": ("sim/mainline", []),
    "yard": ("sim/yard", []),
    "tunnel": ("sim/tunnel", []),
    "kitti00-loop": ("real/kitti00-loop", ["--camera-height", "1.65"]),
}
PROGRAM = [sys.executable, "-m", "rail_recon"]
THROUGH_THE_API = """
import sys
from pathlib import Path
from rail_recon import pipeline
from rail_recon.config import Settings, SourceSettings
video, camera, _, out = map(Path, sys.argv[1:])
pipeline.run(video, out, Settings(source=SourceSettings(camera=camera)))
"""
UNTIL_THE_FIRST_FRAME = THROUGH_THE_API.replace("camera)))", "camera)), on_frame=lambda *_: __import__('os')._exit(0))")


def seconds(command: list) -> tuple[float, float]:
    """Wall-clock and processor time."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def rate(command: list, repeats: int) -> str:
    timings = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            timings.append(seconds([*command, "--out", f"{scratch}/run"]))
            frames = json.loads(Path(scratch, "run/summary.json").read_text())["frames"]
    wall_s, cpu_s = map(median, zip(*timings, strict=True))
    return f"{frames / wall_s:.1f} frames a second, {1000 * cpu_s / frames:.1f} ms of processor time a frame"


def peer_rate(peer: str, scene: Path, repeats: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [subprocess.run([*shlex.split(peer), scene, scratch], capture_output=True) for _ in range(repeats)]
    return median(json.loads(run.stdout.splitlines()[-1])["fps"] for run in runs if not run.returncode)


def full_hd(scene: Path, repeats: int) -> None:
    def enlarged():
        return (cv2.resize(picture, (1920, 1080)) for picture in variations.pictures(scene / "video.mp4"))

    with tempfile.TemporaryDirectory() as scratch:
        video, bag = Path(scratch, "ride.mp4"), Path(scratch, "ride")
        variations.write_video(
            video, ((n / 30, picture) for n, picture in enumerate(enlarged())), 30, crf=23, preset="fast"
        )
        stamped = ((recordings.START_NS + n * 10**9 // 30, picture) for n, picture in enumerate(enlarged()))
        records = [
            ("/image/compressed", stamp, recordings.compressed_message(picture, stamp)) for stamp, picture in stamped
        ]
        recordings.write_bag(bag, records, "MCAP")
        for name, source in (("H.264 video", video), ("JPEG bag", bag)):
            print(f"1080p {name}:", rate([*PROGRAM, "run", source, "--camera", scene / "camera.yaml"], repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--peer")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    mainline, repeats = arguments.data / "sim/mainline", arguments.repeats
    inputs = [mainline / "video.mp4", mainline / "camera.yaml"]
    rate([*PROGRAM, "demo"], 1)  # so that everything is compiled
    for name in arguments.names or [*SCENES, "api", "1080p", "start"]:
        if name == "api":
            print("mainline through the API:", rate([sys.executable, "-c", THROUGH_THE_API, *inputs], repeats))
        elif name == "1080p":
            full_hd(mainline, repeats)
        elif name == "start":
            with tempfile.TemporaryDirectory() as scratch:
                first = [sys.executable, "-c", UNTIL_THE_FIRST_FRAME, *inputs, "--out", f"{scratch}/run"]
                for label, command in (("--help", [*PROGRAM, "--help"]), ("first frame", first)):
                    print(f"{label}: {median(seconds(command)[0] for _ in range(repeats)):.2f} s")
        else:
            scene, options = arguments.data / SCENES[name][0], SCENES[name][1]
            ours = rate([*PROGRAM, "run", scene / "video.mp4", "--camera", scene / "camera.yaml", *options], repeats)
            peer = f"; the peer: {peer_rate(arguments.peer, scene, repeats):.1f}" if arguments.peer else ""
            print(f"{name}: {ours}{peer}", flush=True)


if __name__ == "__main__":
    main()

"""Times a network on a GPU, from a frame in host memory to pose and depth in host memory, policy included.

python benchmarks/network_speed.py lingbot-map [--frames 20000]

The weights are random, so the network does all its work but the tests' oracle gives the answers: policy, refreshes
and the later stages then behave as on a ride. Run it twice: the first run compiles the kernels.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import torch

sys.path.append(str(Path(__file__).parents[1] / "test"))
import oracle
import stand_ins

from rail_recon.backbones.transformer.assembly import load_model, make_network
from rail_recon.backbones.transformer.stream.backbone import NetworkBackbone
from rail_recon.config import Settings
from rail_recon.pipeline import survey_frames
from rail_recon.reconstruction import Reconstruction
from rail_recon.records import Frame
from rail_recon.runs.recorder import Recorder

PICTURE_SIZE = 960, 700
"""LingBot-Map sees it as 518 x 378, and so does LongStream."""
FIRST_FRAME = """
import sys, numpy
from rail_recon.backbones.choice import make_backbone
from rail_recon.config import Settings
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame
backbone = make_backbone(Settings.model_validate_json(sys.argv[1]))
image = numpy.random.default_rng(0).integers(0, 256, (700, 960, 3), dtype=numpy.uint8)
assert [*backbone.estimate(Frame(0, 0, image, Camera.guess(960, 700))), *backbone.finish()]
"""


class Shadowed(oracle.Oracle):
    """The oracle, with the network doing the same work beside it."""

    def __init__(self, ride: oracle.Ride, network, window: Callable[[int], int]) -> None:
        super().__init__(
            ride, anchors=network.anchors, capacity=network.capacity, metric=network.metric, depth_width=518
        )
        self._network, self._window = network, window

    def encode(self, frame):
        return frame.index, self._network.encode(frame)

    def start(self, anchors, skip=0):
        self._network.start([features for _, features in anchors], skip)
        return super().start([index for index, _ in anchors], skip)

    def step(self, features, window):
        self._network.step(features[1], self._window(features[0]))
        return super().step(features[0], window)

    def keep(self):
        self._network.keep()
        super().keep()


def frames_of(ride: oracle.Ride, count: int) -> Iterator[Frame]:
    """The made track repeats every 120 frames, so that many pictures are drawn ahead."""
    lap = cycle([ride.frame(index) for index in range(min(count, 120))])
    return (replace(next(lap), index=index, stamp_ns=index * 10**9 // oracle.FPS) for index in range(count))


def frame_times_ms(shadowed: Shadowed, frames: Iterator[Frame], settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's time, and how many frames the context had kept by then."""
    stage, rows = Reconstruction(NetworkBackbone(shadowed, 64), settings.context), []
    for frame in frames:
        began = time.perf_counter()
        stage.process(frame)
        rows.append((1000 * (time.perf_counter() - began), shadowed.kept))
    return tuple(np.array(rows[shadowed.anchors :]).T)


def memory() -> str:
    allocated, reserved = torch.cuda.max_memory_allocated() / 2**30, torch.cuda.max_memory_reserved() / 2**30
    host = psutil.Process().memory_info().rss / 2**30
    return f"GPU peak {allocated:.2f} GiB allocated, {reserved:.2f} GiB reserved; host {host:.2f} GiB"


def measure(settings: Settings, count: int, folder: Path) -> None:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_FRAME, settings.model_dump_json()], check=True)
    print(f"from a new process to the first pose: {time.perf_counter() - began:.1f} s")

    model = load_model(settings.backbone.name, settings.backbone)
    network, short = make_network(model, settings), min(count, 500)
    ride = oracle.Ride(np.full(count, 20.0), size=PICTURE_SIZE)
    network.encode(ride.frame(0))
    for window in (64, 16) if network.capacity else ():
        times_ms, kept = frame_times_ms(
            Shadowed(ride, network, lambda _, w=window: w), frames_of(ride, short), settings
        )
        print(f"window {window}, full: median {np.median(times_ms[kept >= network.anchors + window]):.1f} ms")
    print(f"at the start: {memory()}")

    shadowed = Shadowed(ride, network, lambda index: 16 + index % 49)
    times_ms, _ = frame_times_ms(shadowed, frames_of(ride, count), settings)
    print(
        f"{count} frames, {len(shadowed.starts)} starts: mean {times_ms.mean():.1f} ms, worst {times_ms.max():.1f} ms"
    )
    print(f"at the end: {memory()}")

    with closing(Recorder(folder / "run", settings, backbone=network.name, source="made")) as recorder:
        backbone = NetworkBackbone(Shadowed(ride, network, lambda index: 16 + index % 49), 64)
        fps = survey_frames(frames_of(ride, min(count, 2000)), backbone, recorder, settings)
    print(f"the whole chain: {fps:.1f} frames a second, {fps * times_ms.mean() / 1000:.0%} of the network's own rate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=stand_ins.MODELS)
    parser.add_argument("--frames", type=int, default=2000)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as temporary:
        weights = Path(temporary, "weights.pt")
        torch.save(stand_ins.tensors(options.network, stand_ins.FULL), weights)
        measure(Settings(backbone={"name": options.network, "weights": weights}), options.frames, Path(temporary))

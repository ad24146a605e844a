"""The whole chain behind the tests' oracle over a long ride: does memory grow, or the rate fall?

python benchmarks/network_long_run.py --km 100
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "test"))
import oracle

from rail_recon.backbones.transformer.stream.backbone import NetworkBackbone
from rail_recon.config import Settings
from rail_recon.pipeline import survey_frames
from rail_recon.runs.recorder import Recorder

SPEED_MPS = 30.0
REPORTS = 10


def measure(length_m: float, folder: Path) -> None:
    count = round(length_m / SPEED_MPS * oracle.FPS)
    ride, settings = oracle.Ride(np.full(count, SPEED_MPS), radius_m=max(length_m, 1500)), Settings()
    network, stretch = oracle.Oracle(ride, depth_width=480), count // REPORTS
    last = time.perf_counter(), time.process_time()

    def report(done: int) -> None:
        nonlocal last
        if done % stretch == 0:
            now, resident_mb = (time.perf_counter(), time.process_time()), psutil.Process().memory_info().rss / 1e6
            fps, cpu_ms = stretch / (now[0] - last[0]), 1000 * (now[1] - last[1]) / stretch
            print(f"{ride.chainage_m[done - 1] / 1000:7.1f} {done:7} {resident_mb:10.0f} {fps:8.0f} {cpu_ms:7.1f}")
            last = now

    print("     km  frames  memory MB  frames/s  CPU ms")
    with closing(Recorder(folder, settings, backbone=network.name, source="made")) as recorder:
        survey_frames(ride.frames(), NetworkBackbone(network, settings.context.max_window), recorder, settings, report)
        summary = recorder.finish()
    print(f"{len(network.starts)} contexts; length off by {summary.length_m / ride.chainage_m[-1] - 1:+.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--km", type=float, default=100)
    with tempfile.TemporaryDirectory() as temporary:
        measure(1000 * parser.parse_args().km, Path(temporary, "run"))

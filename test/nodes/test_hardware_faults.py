"""A cut cable and a disk that really fills up, on one set of processes spread over two hosts."""

import csv
import subprocess
from pathlib import Path

import pytest
from ros_probe import two_hosts
from ros_train import Train

from rail_recon.nodes import topics
from rail_recon.nodes.health import ERROR
from rail_recon.runs.folder import Run

pytestmark = [pytest.mark.ros, pytest.mark.privileged]

BACK = ("gauge", "mapper")


@pytest.fixture(scope="module")
def train(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    disk = folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], check=True)
    try:
        with two_hosts() as (there, set_link):
            setting = {"only": ("camera", "reconstruction", *BACK), "prefixes": dict.fromkeys(BACK, there)}
            parameters = {"source.max_width_px": 640, "min_free_mb": 0}
            with Train(folder, frames, "hosts", out=disk, parameters=parameters, **setting) as train:
                train.set_link = set_link
                train.probe.listen(topics.SOURCE.receipts)
                train.ride_into_new_run()
                yield train
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_after_a_cut_link_the_run_goes_on_and_the_gap_is_marked(train):
    run, taken = train.runs[-1], train.probe.heard[topics.SOURCE.receipts.name]
    train.set_link("down")
    goal = len(taken) + 40
    train.ride_until(lambda: len(taken) >= goal, "frames during the cut", receipts=topics.SOURCE.receipts)
    train.set_link("up")

    def gaps():
        with Path(run["folder"], "frames.csv").open() as file:
            return [row for row in csv.DictReader(file) if int(row["missing_before"] or 0) >= 20]

    train.ride_until(gaps, "the gap's mark")
    assert train.world == run["world"]


def test_a_full_disk_stops_the_writing_and_keeps_the_poses_coming(train):
    run = train.runs[-1]
    subprocess.run(["dd", "if=/dev/zero", f"of={train.out / 'filler'}", "bs=1M"], capture_output=True)
    train.ride_until(lambda: train.probe.status("mapper").get("level") == ERROR, "the diagnostic")
    train.ride_on(10)
    assert "full" in train.probe.status("mapper")["message"] or "No space" in train.probe.status("mapper")["message"]
    assert len(Run(Path(run["folder"])).trajectory().times_s) > 10

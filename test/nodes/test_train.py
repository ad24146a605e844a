"""The train's launch file, live. The tests share one set of processes, and all but the last leave a run open."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from ros_launch import REPOSITORY, wait_until
from ros_train import FRAME_NS, Train

from rail_recon.nodes import topics
from rail_recon.nodes.health import ERROR
from rail_recon.nodes.messages import image_pixels, stamp_of
from rail_recon.runs.folder import Run

pytestmark = pytest.mark.ros

NODES = ("camera", "reconstruction", "gauge", "mapper", "visualizer")
SMALL = {"source.max_width_px": 640}


@pytest.fixture(scope="module")
def train(network, frames, tmp_path_factory):
    with Train(tmp_path_factory.mktemp("train"), frames, "train", parameters=SMALL) as train:
        train.ride_into_new_run()
        wait_until(lambda: all(train.probe.status(node)["message"] for node in NODES), "diagnostics")
        yield train


def opened(run):
    return Run(Path(run["folder"]))


def restart(train, node, parameters=SMALL):
    train.launch.kill(node)
    train.launch.start(node, parameters)


def test_no_live_node_subscribes_to_gnss_or_imu(train):
    heard = set()
    for node in NODES:
        subscriptions = train.probe.node.get_subscriber_names_and_types_by_node(node, "/train")
        assert subscriptions
        heard |= {name for name, _ in subscriptions}
        kinds = {kind.rpartition("/")[2] for _, kinds in subscriptions for kind in kinds}
        assert kinds <= {"Image", "CameraInfo", "PointCloud2", "DiagnosticArray", "UInt64"}
    assert all(name.startswith("/train/") for name in heard)


def test_rviz_finds_each_of_its_topics_with_a_type_and_qos_that_match(train):
    manager = yaml.safe_load((REPOSITORY / "rviz" / "rail_recon.rviz").read_text())["Visualization Manager"]
    assert manager["Global Options"]["Fixed Frame"] == "map"
    assert len(manager["Displays"]) == 8
    for display in manager["Displays"]:
        topic = display["Topic"]
        (publisher,) = train.probe.node.get_publishers_info_by_topic(f"/train/{topic['Value']}")
        assert publisher.topic_type.rpartition("/")[2] == display["Class"].rpartition("/")[2]
        assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        assert latched == (topic["Durability Policy"] == "Transient Local")


def test_parameters_are_declared_with_descriptions_ranges_and_the_values_in_force(train):
    names = ["gauge.gauge_m", "source.max_width_px"]
    gauge, width = train.probe.call("gauge/describe_parameters", DescribeParameters, names=names).descriptors
    assert "inner faces" in gauge.description
    assert (gauge.floating_point_range[0].from_value, width.integer_range[0].to_value) == (0.6, 4096)
    gauge, width = train.probe.call("gauge/get_parameters", GetParameters, names=names).values
    assert (gauge.double_value, width.integer_value) == (1.435, 640)


def test_diagnostics_tell_how_it_goes(train):
    status = train.probe.status
    train.ride_until(
        lambda: status("gauge").get("scale_source") == "rails" and status("gauge")["latency_p95_ms"], "rails"
    )
    assert float(status("gauge")["rate_hz"]) > 0
    assert status("reconstruction")["tracking"] in ("tracking", "standing", "coasting")
    assert status("reconstruction")["gpu_memory_mb"] == "0"
    assert float(status("mapper")["free_disk_mb"]) > 0
    assert status("camera")["calibration"] == "given"


def test_the_picture_has_the_rails_drawn_in(train):
    train.probe.listen(topics.OVERLAY, keep=lambda message: (image_pixels(message) == (0, 255, 0)).all(axis=2).sum())
    train.ride_until(lambda: max(train.probe.heard[topics.OVERLAY.name], default=0) > 200, "green rails")


def test_save_puts_every_frame_so_far_on_the_disk(train):
    train.ride_on(3)
    latest_ns = stamp_of(train.placed[-1])
    train.ride_until(lambda: train.probe.status("mapper")["frames"] != "0", "the mapper")

    def saved():
        answer = train.probe.call("save")
        assert answer.success
        return max(placement.stamp_ns for placement in Run(Path(answer.message)).placements()) >= latest_ns

    wait_until(saved, "the latest frame")


def test_under_overload_the_newest_frame_wins_and_drops_are_counted(train):
    before, world = int(train.probe.status("camera")["dropped_frames"]), train.world

    def flood():
        train.show(move=False)
        train.stamp_ns -= FRAME_NS - 1000
        return int(train.probe.status("camera")["dropped_frames"]) > before

    with train.launch.frozen("reconstruction"):
        wait_until(flood, "a drop")
    train.show()
    wait_until(lambda: stamp_of(train.placed[-1]) == train.stamp_ns, "the newest frame")
    assert train.world == world


def test_the_service_finishes_the_run_and_starts_another(train):
    old = train.runs[-1]
    assert train.probe.call("new_run").success
    wait_until(lambda: train.is_finished(old), "the report")
    assert (Path(old["folder"]) / "report.html").is_file()
    train.rewind()
    assert train.ride_into_new_run()["world"] != old["world"]


def test_a_run_that_ends_without_a_scale_publishes_nothing_metric(train):
    train.probe.listen(topics.UNSCALED_PLACEMENTS.records, topics.POSE, topics.TF)
    train.ride_until(lambda: train.probe.heard[topics.POSE.name] and train.probe.heard[topics.TF.name], "poses")
    old = train.runs[-1]
    train.probe.call("new_run")
    wait_until(lambda: train.is_finished(old), "the report")
    start_ns = train.stamp_ns
    train.rewind([replace(train.frame, image=np.zeros_like(train.frame.image))])
    worlds = {run["world"] for run in train.runs}

    def held_back():
        status = train.probe.status("gauge")
        return status["world"] not in worlds and "No scale" in status["message"]

    train.ride_until(held_back, "the diagnostic")
    train.probe.call("new_run")
    wait_until(lambda: train.runs[-1]["folder"] != old["folder"] and train.is_finished(train.runs[-1]), "the report")
    assert not opened(train.runs[-1]).summary.metric
    assert wait_until(lambda: train.probe.records(topics.UNSCALED_PLACEMENTS.records), "unscaled records")
    assert max(map(stamp_of, (*train.placed, *train.probe.heard[topics.POSE.name]))) <= start_ns
    assert stamp_of(train.probe.heard[topics.TF.name][-1].transforms[0]) <= start_ns
    train.rewind()
    train.ride_into_new_run()


def test_time_that_jumps_back_starts_a_new_run(train):
    old = train.runs[-1]
    train.stamp_ns = next(opened(old).placements()).stamp_ns - 10**9
    train.rewind()
    assert train.ride_into_new_run()["world"] != old["world"]
    assert opened(old).summary.complete
    assert "time jumped back" in train.launch.log("camera")


@pytest.mark.parametrize("node", ["camera", "reconstruction", "gauge"])
def test_a_respawned_node_starts_a_new_world_in_a_new_folder(train, node):
    old = train.runs[-1]
    restart(train, node)
    train.rewind()
    new = train.ride_into_new_run()
    assert new["world"] != old["world"]
    assert opened(old).summary.complete
    first = next(record for record in train.probe.records(topics.PLACEMENTS.records) if record["world"] == new["world"])
    assert float(first["chainage_m"]) == pytest.approx(0, abs=1e-9)


def test_a_full_disk_is_an_error_that_stops_only_the_writing_and_a_respawned_mapper_goes_on(train):
    old, folders = train.runs[-1], set(train.out.iterdir())
    restart(train, "mapper", SMALL | {"min_free_mb": 1_000_000})
    train.ride_until(lambda: "is full" in train.probe.status("mapper")["message"], "the diagnostic")
    assert train.probe.status("mapper")["level"] == ERROR
    train.ride_on(5)
    assert set(train.out.iterdir()) == folders
    assert not train.probe.call("save").success

    restart(train, "mapper")
    assert train.ride_into_new_run()["world"] == old["world"]


def test_after_kill_9_the_folder_opens_and_a_command_completes_it(train):
    run = train.runs[-1]
    train.ride_on(20)
    latest_ns = stamp_of(train.placed[-1])
    wait_until(lambda: opened(run).trajectory().times_s.max(initial=0) >= latest_ns / 1e9 - 1e-3, "the idle flush")
    train.ride_on(5)
    restart(train, "mapper")
    assert not opened(run).summary.complete
    subprocess.run([sys.executable, "-m", "rail_recon", "report", run["folder"]], check=True)
    assert opened(run).summary.complete
    assert np.all(np.diff(opened(run).trajectory().times_s) > 0)
    train.ride_into_new_run()


def test_ctrl_c_finishes_the_run_folder(train):
    run = train.runs[-1]
    train.ride_on(5)
    assert train.launch.interrupt() == dict.fromkeys(NODES, 0)
    assert opened(run).summary.complete
    assert (Path(run["folder"]) / "report.html").is_file()
    assert not any("Traceback" in train.launch.log(node) for node in NODES)

"""One bag through the replay launch file, and what came of it."""

import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from ros_launch import Launch, wait_until
from ros_probe import Probe
from ros_ride import write_bag
from scipy.spatial.transform import Rotation

from rail_recon import demo
from rail_recon.geometry.poses import pose
from rail_recon.nodes import topics
from rail_recon.nodes.messages import cloud_colours, cloud_points, image_pixels, stamp_of
from rail_recon.runs.folder import Run

pytestmark = pytest.mark.ros

HEARD = (
    *(topics.UNSCALED_POSE, topics.POINTS, topics.UNSCALED_DEPTH, topics.KEYFRAMES, topics.CAMERA_INFO),
    *(topics.POSE, topics.ODOMETRY, topics.PATH, topics.TF, topics.TF_STATIC, topics.UNSCALED_PLACEMENTS.records),
    *(topics.DEPTH, topics.DEPTH_INFO, topics.CLOUD, topics.TILES, topics.FINDINGS, topics.UNSCALED_DEPTH_INFO),
    *(topics.MAP, topics.KEYFRAME_MARKERS, topics.ENVELOPE_MARKERS, topics.FINDING_MARKERS),
)
EXITING = ("camera", "reconstruction", "gauge", "mapper", "evaluator")


def run_directly(bag, out):
    subprocess.run([sys.executable, "-m", "rail_recon", "run", bag, "--out", out], check=True, capture_output=True)
    return Run(out)


@pytest.fixture(scope="module")
def replay(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    bag, out = write_bag(folder / "a ride"), folder / "a run"
    # Freshly compiled code rounds a little differently from the same code out of Numba's cache, so fill that first.
    run_directly(bag, folder / "first")
    with Probe("replay") as probe:
        probe.listen(*HEARD)
        later = ("visualizer", "evaluator", "mapper", "gauge", "reconstruction")
        with Launch("replay", folder, only=later, input=bag, out=out, namespace="replay", visualize=True) as launch:
            # The nodes need no order. The probe, whose topics are not latched, has to be known before the first frame.
            wait_until(
                lambda: launch.check_alive() or all(probe.status(node)["message"] for node in later), "the nodes"
            )
            launch.start("camera")
            statuses = launch.wait(*EXITING)
            assert set(statuses.values()) == {0}, statuses
            run = Run(out)
            due = dict.fromkeys((topics.UNSCALED_POSE, topics.POSE, topics.ODOMETRY), run.summary.frames)
            due[topics.KEYFRAMES] = sum(placement.decision.keyframe for placement in run.placements())
            due[topics.FINDINGS] = len(run.findings())
            wait_until(lambda: all(len(probe.heard[topic.name]) >= due[topic] for topic in due), "the last messages")
            wait_until(lambda: any(cloud.width for cloud in probe.heard[topics.MAP.name]), "the map")
            yield SimpleNamespace(
                bag=bag,
                run=run,
                placements={placement.stamp_ns: placement for placement in run.placements()},
                probe=probe,
                launch=launch,
                heard=lambda topic: probe.heard[topic.name][:],
            )


def matrix(translation, rotation):
    quaternion = rotation.x, rotation.y, rotation.z, rotation.w
    return pose(Rotation.from_quat(quaternion).as_matrix(), np.array([translation.x, translation.y, translation.z]))


def test_the_run_equals_the_command_lines(replay, tmp_path):
    direct = run_directly(replay.bag, tmp_path / "direct")
    assert replay.run.summary.complete
    assert replay.run.summary.frames == 120
    for ours, theirs in zip(replay.placements.values(), direct.placements(), strict=True):
        assert (ours.index, ours.stamp_ns, ours.decision) == (theirs.index, theirs.stamp_ns, theirs.decision)
        np.testing.assert_allclose(ours.world_from_camera, theirs.world_from_camera, atol=1e-5)
    assert replay.run.keyframe_indices() == direct.keyframe_indices()
    assert [(f.side, f.zone) for f in replay.run.findings()] == [(f.side, f.zone) for f in direct.findings()]


def test_the_evaluator_prints_the_error_against_the_bags_fixes(replay):
    errors_m = re.findall(r"ATE.*?(\d+\.\d+) m", replay.launch.log("evaluator"))
    assert errors_m
    assert float(errors_m[0]) < 1


def test_every_frame_has_a_pose_with_its_stamp(replay):
    for topic in (topics.UNSCALED_POSE, topics.POSE, topics.ODOMETRY):
        assert [stamp_of(message) for message in replay.heard(topic)] == list(replay.placements)
    for message in replay.heard(topics.POSE):
        assert message.header.frame_id == "map"
        expected = replay.placements[stamp_of(message)].world_from_camera
        np.testing.assert_allclose(matrix(message.pose.position, message.pose.orientation), expected, atol=1e-5)
    assert not replay.heard(topics.UNSCALED_PLACEMENTS.records)


def test_keyframe_events_are_those_of_the_run(replay):
    kept = [stamp for stamp, placement in replay.placements.items() if placement.decision.keyframe]
    assert [record["stamp_ns"] for record in replay.probe.records(topics.KEYFRAMES)] == kept


def test_tf_leads_from_map_to_the_optical_frame(replay):
    (fixed,) = replay.heard(topics.TF_STATIC)[0].transforms
    message = replay.heard(topics.TF)[-1]
    chain = [fixed, *message.transforms]
    names = [(link.header.frame_id, link.child_frame_id) for link in chain]
    assert names == [("map", "odom"), ("odom", "base_link"), ("base_link", "camera_optical")]
    links = [matrix(link.transform.translation, link.transform.rotation) for link in chain]
    expected = replay.placements[stamp_of(chain[-1])].world_from_camera
    np.testing.assert_allclose(np.linalg.multi_dot(links), expected, atol=1e-4)
    assert links[1][0, 3] > 100  # x is forward
    assert links[2][2, 3] > 1.5  # z is up
    assert links[2][0, 2] > 0.9  # the optical z looks along x


def test_odometry_has_the_speed_and_a_covariance_that_covers_the_truth(replay):
    truth = np.loadtxt(demo.TRUTH)
    reach_m = np.linalg.norm(truth[:, 1:4] - truth[0, 1:4], axis=1)
    odometry = replay.heard(topics.ODOMETRY)
    sigmas_m = np.sqrt([message.pose.covariance[0] for message in odometry])
    travelled_m = np.array([np.hypot(m.pose.pose.position.x, m.pose.pose.position.y) for m in odometry])
    assert np.all(np.abs(travelled_m - reach_m)[10:] < 3 * sigmas_m[10:])
    assert sigmas_m[10] < sigmas_m[-1] < 0.1 * reach_m[-1]
    last = odometry[-1]
    assert (last.header.frame_id, last.child_frame_id) == ("odom", "base_link")
    assert last.twist.twist.linear.x == pytest.approx((reach_m[-1] - reach_m[-11]) / 0.5, rel=0.1)
    assert replay.heard(topics.PATH)[-1].header.frame_id == "map"


def test_depth_is_in_metres_with_nan_for_unknown_and_has_its_camera_info(replay):
    message, infos = replay.heard(topics.DEPTH)[-1], {stamp_of(info): info for info in replay.heard(topics.DEPTH_INFO)}
    depth, info = image_pixels(message), infos[stamp_of(message)]
    assert (message.encoding, message.header.frame_id) == ("32FC1", "camera_optical")
    assert (info.height, info.width) == depth.shape
    assert not (depth == 0).any()
    stored = replay.run.keyframe(replay.placements[stamp_of(message)].index)
    np.testing.assert_allclose(np.nan_to_num(depth, posinf=np.inf), stored.depth_m, rtol=1e-3)
    np.testing.assert_allclose(info.k.reshape(3, 3), stored.depth_camera.matrix, rtol=1e-6)


def test_unscaled_outputs_lie_in_frames_that_tf_does_not_know(replay):
    for topic in (topics.UNSCALED_POSE, topics.POINTS, topics.UNSCALED_DEPTH, topics.UNSCALED_DEPTH_INFO):
        assert {message.header.frame_id for message in replay.heard(topic)} in ({"unscaled_world"}, {"unscaled_camera"})


@pytest.mark.parametrize("topic", [topics.CLOUD, topics.TILES, topics.MAP], ids=lambda topic: topic.name)
def test_clouds_are_coloured_and_hold_the_track_bed(replay, topic):
    cloud = max(replay.heard(topic), key=lambda message: message.width)
    assert cloud.header.frame_id == "map"
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb"]
    points = cloud_points(cloud)
    assert np.median(points[np.abs(points[:, 1]) < 1, 2]) == pytest.approx(-0.1, abs=0.6)
    assert cloud_colours(cloud).std() > 10


def test_findings_are_published_and_drawn(replay):
    published = replay.probe.records(topics.FINDINGS)
    assert published
    assert sorted(float(finding["min_lateral_m"]) for finding in published) == pytest.approx(
        sorted(finding.min_lateral_m for finding in replay.run.findings()), abs=0.01
    )
    wait_until(lambda: len(replay.heard(topics.FINDING_MARKERS)[-1].markers) == 1 + 2 * len(published), "the markers")


def test_the_envelope_stands_on_the_track_ahead(replay):
    ribs = [marker for marker in replay.heard(topics.ENVELOPE_MARKERS)[-1].markers if marker.ns == "profile"]
    track_from_world = np.linalg.inv(replay.placements[stamp_of(ribs[0])].world_from_track)
    ahead, left, up, _ = track_from_world @ np.array([(p.x, p.y, p.z, 1) for p in ribs[0].points]).T
    assert ahead == pytest.approx(10, abs=0.2)
    assert (left.min(), left.max(), up.max()) == pytest.approx((-1.7, 1.7, 4.7), abs=0.3)
    assert "window" in {marker.ns for marker in replay.heard(topics.KEYFRAME_MARKERS)[-1].markers}


def test_a_replay_that_cannot_start_ends_and_overwrites_nothing(replay, tmp_path):
    before = (replay.run.path / "trajectory.tum").read_bytes()
    arguments = {"input": replay.bag, "out": replay.run.path, "namespace": "refused"}
    with Probe("refused") as probe, Launch("replay", tmp_path, only=["evaluator"], **arguments) as launch:
        wait_until(lambda: probe.status("evaluator")["message"], "the evaluator")
        launch.start("mapper")
        assert launch.wait() == {"mapper": 1, "evaluator": 1}
        assert "is not empty" in launch.log("mapper")
        assert "cannot go on" in launch.log("evaluator")
        assert "Traceback" not in launch.log("mapper") + launch.log("evaluator")
    assert (replay.run.path / "trajectory.tum").read_bytes() == before

import shutil

import numpy as np
import pytest
from made_runs import CAMERA, feed, make_placement, make_recorder, make_run
from made_scenes import COURTYARD, Hall, along_x, drifted, lap, largest_miss_m, live_placements, record
from typer.testing import CliRunner

from rail_recon.cli.main import app
from rail_recon.errors import RailReconError
from rail_recon.records import ScaleSource, Tracking
from rail_recon.refine.rays import zoomed
from rail_recon.refine.refinement import refine
from rail_recon.runs.folder import Run

STREET = Hall((-20, 160), (-6, 7))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refined(run):
    found = refine(run)
    return found, Run(run.path / "refined")


@pytest.fixture(scope="module")
def street_run(tmp_path_factory):
    """With a stop, and steps as noisy as a network's."""
    truth = along_x(np.r_[np.arange(24), np.full(9, 23), np.arange(24, 45)])
    live = drifted(truth[np.r_[:24, 33:54]], turn_sigma=2e-3)[np.r_[:24, [23] * 9, 24:45]]
    standing = {"tracking": Tracking.STANDING}
    placements = live_placements(live, changes=lambda index: standing if 24 <= index < 33 else {})
    return record(tmp_path_factory.mktemp("street") / "run", STREET, truth, placements), truth


@pytest.fixture
def street(street_run, tmp_path):
    return Run(shutil.copytree(street_run[0].path, tmp_path / "run"))


def test_a_loop_takes_out_the_drift_of_heading_and_scale(tmp_path):
    truth = lap()
    scales = 1 + 0.02 * np.sin(np.arange(len(truth)) / 8)
    live = drifted(truth, scales=scales, turn_sigma=5e-4, yaw_bias=1e-4)
    found, run = refined(record(tmp_path, COURTYARD, truth, live_placements(live, scales)))

    (proofs,) = found.loops
    assert np.median([np.linalg.norm((truth[later] - truth[earlier])[:3, 3]) for later, earlier in proofs]) < 1.2
    assert largest_miss_m(run.trajectory().world_from_camera, truth) < largest_miss_m(live, truth) / 2.5
    travelled_m = np.r_[0, np.cumsum(np.linalg.norm(np.diff(run.trajectory().positions, axis=0), axis=1))]
    assert np.abs([placement.chainage_m for placement in run.placements()] - travelled_m).max() < 0.02
    keyframe = run.keyframe(13)
    assert np.median(keyframe.depth_m / COURTYARD.view(truth[13])[1]) == pytest.approx(1, abs=0.006)


def test_the_rays_correct_noisy_steps_and_a_stop_stays_a_stop(street, street_run):
    found, run = refined(street)
    truth, live, poses = street_run[1], street.trajectory().world_from_camera, run.trajectory().world_from_camera

    def turn_error(estimate):
        keyframes = estimate[run.keyframe_indices(), :3, :3]
        return np.abs(keyframes - keyframes[0]).mean()

    assert not found.loops
    assert turn_error(poses) < turn_error(live) / 3
    assert len(poses) == len(truth)
    assert poses[0] == pytest.approx(truth[0], abs=1e-6)
    assert np.ptp(poses[23:33, :3, 3], axis=0).max() < 0.005


def test_a_curve_gives_the_focal_length_for_the_whole_ride(tmp_path):
    truth = lap(0.4)
    guess, later = zoomed(CAMERA, np.log(1.12), 0.25), zoomed(CAMERA, np.log(1.06), 0.08)
    early, late = drifted(truth[:31], stretch=1.12), drifted(truth[30:], stretch=1.06)
    live = np.concatenate([early[:-1], early[-1] @ np.linalg.inv(late[0]) @ late])
    placements = live_placements(live, changes=lambda index: {"camera": guess if index <= 30 else later})
    found, run = refined(record(tmp_path, COURTYARD, truth, placements))

    assert found.focal_px == pytest.approx(CAMERA.fx, rel=0.015)
    assert run.summary.focal_known
    assert [placement.camera.fx for placement in run.placements()] == pytest.approx([found.focal_px] * len(truth))
    assert run.summary.length_m == pytest.approx(0.8 * (len(truth) - 1), rel=0.02)


def test_straight_track_leaves_the_focal_length_unknown(tmp_path):
    truth, guess = along_x(np.arange(30)), zoomed(CAMERA, np.log(1.12), 0.25)
    placements = live_placements(drifted(truth, stretch=1.12), changes=lambda index: {"camera": guess})
    found, run = refined(record(tmp_path, STREET, truth, placements))

    assert (found.focal_px, found.focal_sigma) == pytest.approx((guess.fx, 0.25))
    assert not run.summary.focal_known


def test_a_late_scale_is_carried_back_as_far_as_the_track_was_followed(tmp_path):
    truth = along_x(np.arange(70))
    scales = np.where(np.arange(70) < 35, 0.8, 1.0)

    def changes(index):
        unscaled = {"scale_source": ScaleSource.NONE, "scale_sigma": 1.0, "mounting": None}
        return (unscaled if index < 35 else {}) | ({"tracking": Tracking.COASTING} if index == 11 else {})

    _, run = refined(record(tmp_path, STREET, truth, live_placements(drifted(truth, scales=scales), scales, changes)))
    placements = list(run.placements())
    assert [placement.metric for placement in placements] == [index >= 13 for index in range(70)]
    assert placements[34].chainage_m - placements[13].chainage_m == pytest.approx(21, rel=0.01)
    assert placements[13].scale_sigma > placements[30].scale_sigma > placements[40].scale_sigma


def test_a_ride_without_texture_or_scale_stays_as_it_was(tmp_path):
    live = make_run(tmp_path, 20, scale_source=ScaleSource.NONE, scale_sigma=1.0, mounting=None)
    found, run = refined(live)

    assert found.matched_keyframes == 0
    assert not run.summary.metric
    assert run.trajectory().world_from_camera == pytest.approx(live.trajectory().world_from_camera, abs=1e-4)


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_an_interruption_loses_nothing_not_even_an_earlier_result(street, share):
    (street.path / "refined").mkdir()
    (street.path / "refined/notes.txt").write_text("mine")
    before = contents(street.path)

    def interrupt(done, total):
        if done > share * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        refine(street, overwrite=True, on_step=interrupt)
    assert contents(street.path) == before


def test_the_command_leaves_the_live_results_and_overwrites_only_when_told(street):
    before, command = contents(street.path), ["refine", str(street.path)]
    assert "Loops: 0" in CliRunner().invoke(app, command).output
    assert (street.path / "refined/report.html").is_file()
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--overwrite"]).exit_code == 0
    assert {path: content for path, content in contents(street.path).items() if "refined" not in path.parts} == before


def test_a_damaged_keyframe_is_left_out(street):
    archive = street.keyframe_store.archives[0]
    content = bytearray(archive.read_bytes())
    content[content.index(b"00000010.jpg") + 2000] ^= 255
    archive.write_bytes(content)
    _, run = refined(Run(street.path))

    assert 10 not in run.keyframe_indices()
    assert run.summary.frames == street.summary.frames


def test_unfinished_and_motionless_runs_are_refused(tmp_path):
    recorder = make_recorder(tmp_path / "cut")
    feed(recorder, map(make_placement, range(9)))
    recorder.close()
    with pytest.raises(RailReconError, match="not complete"):
        refine(Run(tmp_path / "cut"))
    with pytest.raises(RailReconError, match="fewer than two keyframes"):
        refine(make_run(tmp_path / "still", 2))

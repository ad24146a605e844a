"""Whole runs through the real mapper: recorded, cut off, completed, resumed and surveyed again."""

import csv
import os
import resource
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_runs import CAMERA, Box, feed, make_depth_map, make_keyframe, make_placement, make_recorder, make_run
from typer.testing import CliRunner

from rail_recon.cli.main import app
from rail_recon.config import Settings
from rail_recon.config_file import load_settings
from rail_recon.errors import RailReconError
from rail_recon.records import ScaleSource, Tracking
from rail_recon.runs import keyframe_store
from rail_recon.runs import recorder as recorder_module
from rail_recon.runs.folder import Run
from rail_recon.runs.frame_log import read_rows
from rail_recon.runs.recorder import WriteError
from rail_recon.runs.redo import complete_run

FRAMES = 60
BOXES = [Box((30, 33), (2.1, 3))]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("runs") / "Zürich <b> & 'ride'", FRAMES, boxes=BOXES)


def cut_off(out, frames=40, settings=None):
    with closing(make_recorder(out, settings)) as recorder:
        feed(recorder, map(make_placement, range(frames)), BOXES)
    return out


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_survey(run, expected):
    assert run.clearance() == expected.clearance()
    assert (run.path / "findings.csv").read_text() == (expected.path / "findings.csv").read_text()
    assert [len(tile.points) for tile in run.tiles()] == [len(tile.points) for tile in expected.tiles()]


def test_a_finished_run_has_all_its_parts(whole):
    summary = whole.summary
    assert (summary.complete, summary.interrupted, summary.metric, summary.focal_known) == (True, False, True, True)
    assert (summary.frames, summary.length_m, summary.keyframe_ratio, summary.fps) == (FRAMES, 59, 0.25, 50)
    assert (summary.profile_findings, summary.margin_findings) == (0, 1)
    assert summary.observed_share == pytest.approx(np.mean([row.state != "unobserved" for row in whole.clearance()]))
    assert whole.keyframe_indices() == list(range(0, FRAMES, 3))
    assert np.loadtxt(whole.path / "trajectory.tum")[:, 1].tolist() == list(range(FRAMES))
    assert (whole.path / "mounting.yaml").is_file() and (whole.path / "report.html").is_file()
    (row,), (finding,) = csv.DictReader((whole.path / "findings.csv").read_text().splitlines()), whole.findings()
    assert (row["id"], row["side"], row["zone"]) == ("1", "left", "margin")
    assert float(row["min_lateral_m"]) == pytest.approx(finding.min_lateral_m, abs=1e-3) == pytest.approx(2.1, abs=0.15)
    assert (whole.path / row["picture"]).is_file() and finding.picture.ndim == 3 and finding.section.shape[1] == 2


def test_the_summary_counts_reversing_gaps_and_a_focal_length_learnt_late(tmp_path):
    recorder = make_recorder(tmp_path / "run")
    for index, chainage_m in zip([0, 1, 2, 3, 7, 8, 9, 10], [0, 1, 2, 3, 7, 6, 5, 4], strict=True):
        placement = make_placement(
            index,
            first_stamp_ns=10**9 * (index > 8),
            camera=replace(CAMERA, focal_sigma=0.2 * (index < 3)),
            tracking=Tracking.COASTING if index in (7, 8) else Tracking.TRACKING,
        )
        recorder.add_placement(replace(placement, chainage_m=chainage_m))
    summary = recorder.finish()
    assert [int(row["missing_before"]) for row in read_rows(recorder.path)] == [0, 0, 0, 0, 3, 0, 20, 0]
    assert (summary.length_m, summary.missing_frames, summary.coasting_share) == (10, 23, 0.25)
    assert (summary.focal_known, summary.focal_known_from_frame, summary.observed_share) == (False, 3, 0)


def test_an_unscaled_run_has_no_metres_and_no_clearance(tmp_path):
    run = make_run(tmp_path / "run", 15, boxes=BOXES, scale_source=ScaleSource.NONE, mounting=None, rails=None)
    summary = run.summary
    assert (summary.metric, summary.length_m, summary.observed_share, summary.unscaled_share) == (False, None, None, 1)
    assert (run.clearance(), run.findings(), summary.track_from_camera) == ([], [], None)
    assert not (run.path / "mounting.yaml").exists()
    with pytest.raises(RailReconError, match="has no scale"):
        command("survey", run.path)


def test_a_start_up_burst_gives_the_same_survey(tmp_path, whole):
    recorder = make_recorder(tmp_path / "run")
    for index in range(0, FRAMES, 3):
        recorder.add_depth(make_depth_map(make_keyframe(make_placement(index), BOXES)))
    for index in range(FRAMES):
        recorder.add_placement(make_placement(index))
    recorder.finish()
    assert_same_survey(Run(recorder.path), whole)


def test_nothing_recorded_leaves_no_folder(tmp_path):
    with closing(make_recorder(tmp_path / "run")) as recorder, pytest.raises(RailReconError, match="No frame"):
        recorder.finish()
    assert not any(tmp_path.iterdir())


def test_a_run_is_never_overwritten(whole):
    before = contents(whole.path)
    with pytest.raises(RailReconError, match="not empty"):
        make_recorder(whole.path)
    with pytest.raises(RailReconError, match="nothing to resume"):
        make_recorder(whole.path, resume=True)
    with pytest.raises(RailReconError, match="not empty"):
        command("survey", whole.path, "--out", whole.path)
    assert contents(whole.path) == before


def test_a_run_being_written_is_left_alone(tmp_path):
    with closing(make_recorder(tmp_path / "run")) as recorder:
        recorder.add_placement(make_placement(0))
        for name in ("report", "survey"):
            with pytest.raises(RailReconError, match="still being written"):
                command(name, recorder.path)
        recorder.add_placement(make_placement(1))
        assert recorder.finish().frames == 2


def test_all_that_was_added_is_synced_once_the_interval_has_passed(tmp_path, monkeypatch):
    with closing(make_recorder(tmp_path / "run")) as recorder:
        monkeypatch.setattr(recorder_module, "SYNC_INTERVAL_S", 0)
        recorder.add_placement(make_placement(0))
        synced = {}
        monkeypatch.setattr(os, "fsync", lambda file: synced.update({os.fstat(file).st_ino: os.fstat(file).st_size}))
        feed(recorder, map(make_placement, range(1, 5)))
        for name in ("frames.csv", "trajectory.tum", "keyframes/00000003.tar", "summary.json"):
            status = (recorder.path / name).stat()
            assert synced[status.st_ino] == status.st_size
        assert Run(recorder.path).summary.frames == 5


def test_after_kill_9_the_report_command_completes_the_run(tmp_path, whole):
    script = (
        "import os, sys; from pathlib import Path; from made_runs import *;"
        "recorder = make_recorder(Path(sys.argv[1]));"
        f"feed(recorder, map(make_placement, range({FRAMES})), {BOXES}); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", script, tmp_path / "run"], cwd=Path(__file__).parents[1])
    assert killed.returncode == -9
    assert not Run(tmp_path / "run").summary.complete
    assert command("report", tmp_path / "run").strip() == str(tmp_path / "run/report.html")
    run = Run(tmp_path / "run")
    assert (run.summary.complete, run.summary.interrupted, run.summary.frames) == (True, True, FRAMES)
    assert "cut off" in (run.path / "report.html").read_text()
    assert_same_survey(run, whole)


def test_files_torn_anywhere_by_a_power_cut_still_open_and_complete(tmp_path, monkeypatch):
    monkeypatch.setattr(keyframe_store, "KEYFRAMES_PER_ARCHIVE", 3)
    original = cut_off(tmp_path / "original", 13)
    for seed in range(8):
        rng, folder = np.random.default_rng(seed), shutil.copytree(original, tmp_path / str(seed))
        for name in ("frames.csv", "trajectory.tum", "clearance.csv", "keyframes/00000009.tar"):
            content = (folder / name).read_bytes()
            kept = rng.integers(0 if "/" in name else len(content) // 2, len(content))
            (folder / name).write_bytes(content[:kept] + bytes((len(content) - kept) * (seed % 2)))
        lines = [(folder / name).read_bytes().count(b"\n") for name in ("frames.csv", "trajectory.tum")]
        frames, run = min(lines[0] - 1, lines[1]), Run(folder)
        assert len(list(run.placements())) == frames and run.clearance() == []
        assert [keyframe.placement.index for keyframe in run.keyframes()] == run.keyframe_indices()
        assert complete_run(run).frames == frames == len(np.loadtxt(folder / "trajectory.tum"))
        stored = Run(folder).keyframe_indices()
        assert set(range(0, min(frames, 9), 3)) <= set(stored) <= set(range(frames))


@contextmanager
def files_limited_to(size):
    """Writes beyond that size fail part of the way through, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_stops_the_recorder_and_leaves_a_run_that_resumes(tmp_path, whole):
    with closing(make_recorder(tmp_path / "run")) as recorder:
        feed(recorder, map(make_placement, range(10)), BOXES)
        room = (recorder.path / "keyframes/00000000.tar").stat().st_size + 1000
        with pytest.raises(WriteError, match="rail-recon report"), files_limited_to(room):
            feed(recorder, map(make_placement, range(10, FRAMES)), BOXES)
        with pytest.raises(WriteError):
            recorder.add_placement(make_placement(50))
    assert Run(recorder.path).keyframe_indices() == [0, 3, 6, 9]
    resumed = make_recorder(recorder.path, resume=True)
    feed(resumed, map(make_placement, range(resumed.last_placement.index, FRAMES)), BOXES)
    resumed.finish()
    assert_same_survey(Run(recorder.path), whole)


def test_a_disk_that_is_full_from_the_start_leaves_no_folder(tmp_path):
    recorder = make_recorder(tmp_path / "run")
    with pytest.raises(WriteError), files_limited_to(100):
        recorder.add_placement(make_placement(0))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("completed_between", [False, True])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, whole, completed_between):
    out = cut_off(tmp_path / "run")
    if completed_between:
        complete_run(Run(out))
        (out / "georeferenced").mkdir()
    recorder = make_recorder(out, resume=True)
    assert recorder.last_placement.index == 39
    feed(recorder, map(make_placement, range(39, FRAMES)), BOXES)
    summary = recorder.finish()
    assert (summary.interrupted, summary.length_m, summary.missing_frames) == (False, 59, 0)
    assert (out / "frames.csv").read_bytes() == (whole.path / "frames.csv").read_bytes()
    assert Run(out).keyframe_indices() == whole.keyframe_indices()
    assert not (out / "georeferenced").exists()
    assert_same_survey(Run(out), whole)


def test_resuming_takes_the_same_source_and_settings(tmp_path):
    out = cut_off(tmp_path / "run", 2)
    with pytest.raises(RailReconError, match=r"source was ride\.mp4, and is now other\.mp4"):
        make_recorder(out, source="other.mp4", resume=True)
    with pytest.raises(RailReconError, match=r"gauge\.gauge_m was 1\.435, and is now 1\.0"):
        make_recorder(out, load_settings(None, {"gauge.gauge_m": 1}), resume=True)


def test_a_survey_redone_agrees_follows_new_settings_and_spares_the_old(whole):
    before = contents(whole.path)
    command("survey", whole.path)
    assert_same_survey(Run(f"{whole.path}-survey"), whole)
    command("survey", whole.path, "--side-margin", "0,2", "--start-km", "12.5", "--km-direction", "falling")
    narrow = Run(f"{whole.path}-survey-2")
    assert (narrow.findings(), narrow.settings.survey.side_margin_m) == ([], 0.2)
    rows = csv.DictReader((narrow.path / "clearance.csv").read_text().splitlines())
    assert {row["line_km"] for row in rows if row["chainage_m"] == "30"} == {"12.4700"}
    assert narrow.keyframe_store.archives[0].samefile(whole.keyframe_store.archives[0])
    assert contents(whole.path) == before


def test_resuming_does_not_reach_into_a_survey_that_shares_its_keyframes(tmp_path):
    out = cut_off(tmp_path / "run", 8)
    complete_run(Run(out))
    command("survey", out, "--out", tmp_path / "again")
    before = contents(tmp_path / "again")
    with closing(make_recorder(out, resume=True)) as recorder:
        feed(recorder, map(make_placement, range(8, 14)))
    assert contents(tmp_path / "again") == before


def test_a_run_keeps_its_own_profile(tmp_path):
    profile = tmp_path / "wide tram.csv"
    profile.write_text("2.3,0.4\n2.3,4\n")
    out = cut_off(tmp_path / "run", FRAMES, Settings.model_validate({"survey": {"profile": str(profile)}}))
    profile.unlink()
    assert complete_run(Run(out)).profile_findings == 1
    assert "Profile wide tram.csv" in (out / "report.html").read_text()


def test_a_redone_survey_does_not_pretend_to_change_the_gauge(tmp_path, caplog):
    (tmp_path / "settings.yaml").write_text("gauge: {gauge_m: 1.0}\nsurvey: {profile: GA}")
    command("survey", cut_off(tmp_path / "run", 2), "--config", tmp_path / "settings.yaml")
    settings = Run(tmp_path / "run-survey").settings
    assert (settings.gauge.gauge_m, settings.survey.profile) == (1.435, "GA")
    assert "gauge.gauge_m" in caplog.text


def test_a_run_whose_keyframes_were_deleted_is_not_surveyed_as_free_of_findings(tmp_path, whole):
    shutil.copytree(whole.path, tmp_path / "run", ignore=shutil.ignore_patterns("keyframes"))
    with pytest.raises(RailReconError, match="no keyframes"):
        command("survey", tmp_path / "run")
    assert not (tmp_path / "run-survey").exists()

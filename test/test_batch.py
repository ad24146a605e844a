import logging
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

import rail_recon
from rail_recon import batch, pipeline
from rail_recon.config import GaugeSettings, Settings
from rail_recon.errors import RailReconError
from rail_recon.runs.summary import Summary, write_summary

DEMO = Path(rail_recon.__file__).parent / "demo"


def recording(path, content=b"video"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_names_never_collide_and_are_kept_between_batches(tmp_path):
    paths = [recording(tmp_path / name) for name in ("a/ride.mp4", "b/Ride.mp4", "b/ride.mkv", "b/mine.mp4")]
    (tmp_path / "out/mine").mkdir(parents=True)
    folders = batch.assign_folders(paths, tmp_path / "out")
    assert [folder.name for folder in folders.values()] == ["ride", "b-Ride", "b-ride-2", "b-mine"]
    assert batch.assign_folders(paths[::-1], tmp_path / "out") == folders
    recording(paths[0], b"other")
    assert batch.assign_folders(paths[:1], tmp_path / "out")[paths[0]].name == "a-ride"


def test_on_a_scheduler_runs_are_done_kept_or_resumed_and_faults_stay_apart(tmp_path, monkeypatch):
    calls = []

    def run(path, folder, settings, *, resume):
        calls.append((path.stem, resume))
        folder.mkdir(exist_ok=True)
        fails = path.stem == "flaky" and calls.count(("flaky", True)) == 1
        summary = Summary(source=path.name, backbone="geometric", settings=settings, frames=7, complete=not fails)
        write_summary(folder, summary)
        if fails:
            logging.getLogger("rail_recon.sources").warning("it is cut off")
            raise ZeroDivisionError("our own fault")
        return summary

    def states(settings):
        outcomes = batch.run_batch(paths, tmp_path / "out", settings, scheduler=cluster.scheduler_address)
        return [outcome.state for outcome in outcomes], batch.outcome_table(outcomes)

    monkeypatch.setattr(pipeline, "run", run)
    paths = [recording(tmp_path / name) for name in ("flaky.mp4", "good.mp4", "good.mp4")]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options) as cluster:
        first, table = states(Settings())
        assert first == ["failed", "done"]
        assert table.endswith("flaky: it is cut off\nflaky: ZeroDivisionError: our own fault")
        assert "no scale" in table
        assert states(Settings())[0] == ["resumed", "kept"]
        assert "other settings" in states(Settings(gauge=GaugeSettings(gauge_m=1)))[1]
    assert sorted(calls) == [("flaky", True), ("flaky", True), ("good", True)]


def test_the_local_cluster_listens_on_loopback_alone_and_wants_its_keys():
    with batch.dask_client(None, 1) as client:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections("tcp")]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://127.0.0.1")


def test_one_start_kilometre_cannot_serve_many_rides(tmp_path):
    settings = Settings.model_validate({"georeference": {"start_km": 12.5}})
    with pytest.raises(RailReconError, match="start_km"):
        batch.run_batch([tmp_path / "a.mp4", tmp_path / "b.mp4"], tmp_path / "out", settings)


def test_the_command_goes_on_past_a_bad_file_and_says_so(tmp_path):
    inputs = recording(tmp_path / "bad.mp4"), DEMO / "ride.mp4"
    options = "--out", tmp_path / "out", "--camera", DEMO / "camera.yaml", "--backbone", "geometric", "--workers", "1"
    command = [sys.executable, "-m", "rail_recon", "batch", *inputs, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert [line.split()[:3] for line in result.stdout.splitlines()[1:3]] == [
        ["bad", "failed", "-"],
        ["ride", "done", "120"],
    ]
    assert "bad.mp4 cannot be read as a video" in result.stdout
    assert "Traceback" not in result.stderr
    assert "tls://" not in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["batch.json", "ride"]
    assert (tmp_path / "out/ride/report.html").is_file()

from dataclasses import replace

import pytest
from made_rides import drifted, surveyed_run, true_ride, write_tum
from typer.testing import CliRunner

from rail_recon import pipeline
from rail_recon.cli.main import app
from rail_recon.records import Decision
from rail_recon.runs.summary import read_summary, write_summary

TRUTH = true_ride(10)


@pytest.fixture
def runs(monkeypatch):
    """Stands in for the pipeline: its policy keeps every third frame, and only the fixed window drifts."""
    made = []

    def run(source, out, settings):
        context = settings.context
        every = 3 if context.keyframe_selection else context.keyframe_interval
        placements = drifted(TRUTH, drift=0 if context.adaptive_window else 5)
        made.append(settings)
        kept = [replace(at, decision=Decision(at.index % every == 0, 64)) for at in placements]
        return surveyed_run(out, TRUTH, kept, settings=settings).summary

    monkeypatch.setattr(pipeline, "run", run)
    return made


def test_four_variants_at_one_keyframe_ratio_and_nothing_run_twice(runs, tmp_path):
    (tmp_path / "made").touch()
    pair = [str(tmp_path / "made"), str(write_tum(tmp_path / "truth.tum", TRUTH.trajectory))]
    command = ["ablate", *pair, *pair, "--out", str(tmp_path / "out"), "--gauge", "1.435", "--gauge", "1.0"]
    table = CliRunner().invoke(app, command).output
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines()[1:]}
    assert [row[:2] for row in rows.values()] == [["no", "no"], ["yes", "no"], ["no", "yes"], ["yes", "yes"]]
    assert {row[-1] for row in rows.values()} == {"34.0%"}
    assert float(rows["both"][-3]) == 0 < float(rows["fixed"][-3])
    assert [settings.gauge.gauge_m for settings in runs] == [1.435] * 4 + [1.0] * 4
    assert CliRunner().invoke(app, command).output == table
    assert len(runs) == 8


def test_a_bad_reference_is_found_before_any_run(runs, tmp_path):
    (tmp_path / "made").touch()
    result = CliRunner().invoke(app, ["ablate", str(tmp_path / "made"), "absent.tum", "--out", str(tmp_path / "out")])
    assert "absent.tum does not exist" in str(result.exception)
    assert not runs


def test_a_run_that_was_cut_off_is_not_counted(runs, tmp_path):
    (tmp_path / "made").touch()
    pair = [str(tmp_path / "made"), str(write_tum(tmp_path / "truth.tum", TRUTH.trajectory))]
    command = ["ablate", *pair, "--out", str(tmp_path / "out")]
    CliRunner().invoke(app, command)
    folder = tmp_path / "out/1-made/both"
    write_summary(folder, read_summary(folder).model_copy(update={"interrupted": True}))
    assert "was cut off" in str(CliRunner().invoke(app, command).exception)

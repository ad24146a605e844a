import json

import numpy as np
import pytest
from made_rides import TrueRide, drifted, georeferenced_run, surveyed_run, true_ride
from typer.testing import CliRunner

from rail_recon.cli.main import app
from rail_recon.config import Settings, SurveySettings
from rail_recon.errors import RailReconError
from rail_recon.survey.compare import compare

LINE = true_ride(40, speed=lambda t: 20)
LENGTH_M = LINE.chainage_m[-1]
BEFORE = [(100, 2.4), (200, -2.4), (300, 2.0), (500, 2.0)]
AFTER = [(100, 2.35), (200, -1.9), (300, -2.0), (400, 1.5), (700, 2.0)]
EXPECTED = [
    ("new", None, 3),
    ("new", None, 4),
    ("closer", 2, 2),
    ("first seen", None, 5),
    ("not rechecked", 4, None),
    ("gone", 3, None),
    ("remains", 1, 1),
]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return georeferenced_run(tmp_path_factory.mktemp("old") / "run", LINE, BEFORE, unobserved_m=(650, 750))


def verdicts(old, new):
    changes = compare(old, new).changes
    return [(each.verdict, each.old and each.old.number, each.new and each.new.number) for each in changes]


def test_each_kind_of_change(old, tmp_path):
    new = georeferenced_run(tmp_path / "run", LINE, AFTER, seed=1, unobserved_m=(470, 530))
    assert verdicts(old, new) == EXPECTED
    assert compare(old, new).shared_m == pytest.approx(LENGTH_M, rel=0.03)

    table = CliRunner().invoke(app, ["compare", str(old.path), str(new.path)]).output
    assert "2.40 m  1.90 m" in table
    assert "1 not rechecked: the new run did not observe" in table
    found = json.loads(CliRunner().invoke(app, ["compare", str(old.path), str(new.path), "--geojson"]).output)
    assert [feature["properties"]["change"] for feature in found["features"]] == [row[0] for row in EXPECTED]


def test_the_opposite_direction_gives_the_same(old, tmp_path):
    objects = [(LENGTH_M - chainage_m, -left_m) for chainage_m, left_m in AFTER]
    new = georeferenced_run(tmp_path / "run", LINE.opposite(), objects, seed=2, unobserved_m=(270, 330))
    assert verdicts(old, new) == EXPECTED


def test_track_beyond_the_new_run_is_not_rechecked(old, tmp_path):
    new = georeferenced_run(tmp_path / "run", LINE.part(8, 15))
    assert [row[:2] for row in verdicts(old, new) if row[0] == "gone"] == [("gone", 2)]


def test_the_next_track_clears_nothing(old, tmp_path):
    with pytest.raises(RailReconError, match="share no track"):
        compare(old, georeferenced_run(tmp_path / "run", LINE.beside(4)))


def test_a_chainage_that_names_two_tracks_clears_neither(tmp_path):
    line = true_ride(40, speed=lambda t: 10, curvature=lambda s: 0)
    old = georeferenced_run(tmp_path / "old", line, [(100, 2.0), (350, 2.0)])
    out_and_back = true_ride(80, speed=lambda t: np.interp(t, (38, 42), (10, -10)), curvature=lambda s: 0)
    poses = out_and_back.ground_from_track.copy()
    poses[:, :3, 3] += poses[:, :3, 1] * np.interp(out_and_back.times_s, (50, 60), (0, -4.5))[:, None]
    new = georeferenced_run(tmp_path / "new", TrueRide(out_and_back.times_s, out_and_back.chainage_m, poses))
    assert verdicts(old, new) == [("not rechecked", 1, None), ("gone", 2, None)]


def test_another_envelope_is_refused(old, tmp_path):
    new = georeferenced_run(tmp_path / "run", LINE, settings=Settings(survey=SurveySettings(side_margin_m=0.2)))
    with pytest.raises(RailReconError, match="different margin"):
        compare(old, new)


def test_a_run_without_fixes_is_refused(old, tmp_path):
    with pytest.raises(RailReconError, match="rail-recon georeference"):
        compare(old, surveyed_run(tmp_path / "run", LINE, drifted(LINE)))

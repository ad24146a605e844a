import json

import cv2
import numpy as np
from track_pictures import View
from typer.testing import CliRunner

from rail_recon.cli.main import app
from rail_recon.errors import RailReconError
from rail_recon.records import Rails


def rails(*arguments):
    return CliRunner().invoke(app, ["rails", *map(str, arguments)])


def test_prints_only_json_with_null_for_no_rails(tmp_path):
    view = View(gauge_m=1.0)
    cv2.imwrite(str(tmp_path / "tram.jpg"), view.picture())
    cv2.imwrite(str(tmp_path / "road.png"), View(ground="road").picture())
    result = rails(tmp_path / "tram.jpg", tmp_path / "road.png", "--gauge", "1.0")
    answers = json.loads(result.stdout)
    assert result.exit_code == 0
    assert answers["road.png"] is None
    found = Rails(**{side: np.array(points) for side, points in answers["tram.jpg"].items()})
    assert np.abs(view.errors_m(found)[:24]).max() < 0.01


def test_pictures_of_one_name_are_told_apart_by_their_paths(tmp_path):
    paths = [tmp_path / folder / "1.png" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        cv2.imwrite(str(path), np.zeros((120, 160), np.uint8))
    assert json.loads(rails(*paths).stdout) == {str(path): None for path in paths}


def test_a_bad_picture_or_gauge_is_named_and_nothing_is_printed(tmp_path):
    path = tmp_path / "notes.jpg"
    path.write_text("no picture")
    for options, cause in [((), "notes.jpg"), (("--gauge", "1435"), "gauge"), (("--gauge", "nan"), "gauge")]:
        result = rails(path, *options)
        assert isinstance(result.exception, RailReconError)
        assert cause in str(result.exception)
        assert not result.stdout

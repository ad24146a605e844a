import laspy
import numpy as np
import pytest
from made_rides import drifted, georeferenced_run, surveyed_run, true_ride
from typer.testing import CliRunner

from rail_recon.cli.main import app
from rail_recon.errors import RailReconError
from rail_recon.survey.export import export_ply

RIDE = true_ride(10)


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    vertices = np.frombuffer(body, [("position", "<f8", 3), ("colour", "u1", 3)])
    assert int(header.split(b"element vertex ")[1].split()[0]) == len(vertices)
    return header, vertices


@pytest.mark.parametrize(("options", "tiles"), [([], "map"), (["--georeferenced"], "georeferenced/map")])
def test_every_tile_arrives_to_the_millimetre(tmp_path, options, tiles):
    run = georeferenced_run(tmp_path / "run", RIDE)
    assert (
        CliRunner().invoke(app, ["export", str(run.path), "--out", str(tmp_path / "map.ply"), *options]).exit_code == 0
    )
    _, vertices = read_ply(tmp_path / "map.ply")
    expected = np.concatenate([laspy.read(path).xyz for path in sorted((run.path / tiles).glob("*.laz"))])
    assert np.abs(vertices["position"] - expected).max() < 1e-6
    assert (vertices["colour"] == (200, 100, 50)).all()


def test_an_unscaled_map_is_not_called_metres_and_no_file_is_overwritten(tmp_path):
    run = surveyed_run(tmp_path / "run", RIDE, drifted(RIDE, unit=0.5))
    export_ply(run, tmp_path / "map.ply")
    assert b"comment arbitrary units" in read_ply(tmp_path / "map.ply")[0]
    with pytest.raises(RailReconError, match="exists already"):
        export_ply(run, tmp_path / "map.ply")

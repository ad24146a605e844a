"""Policy, refresh, gauge and map behind an oracle: the result must come out in metres."""

from contextlib import closing

import numpy as np
import oracle
import pytest

from rail_recon.backbones.transformer.stream.backbone import NetworkBackbone
from rail_recon.config import Settings
from rail_recon.geometry.poses import inverse, transform
from rail_recon.geometry.similarity import fit_similarity
from rail_recon.pipeline import survey_frames
from rail_recon.records import ScaleSource
from rail_recon.runs.folder import Run
from rail_recon.runs.recorder import Recorder

TOLERANCE = 0.015


def survey(folder, frames, network):
    settings = Settings()
    with closing(Recorder(folder, settings, backbone=network.name, source="made")) as recorder:
        survey_frames(frames, NetworkBackbone(network, settings.context.max_window), recorder, settings)
        recorder.finish()
    return Run(folder)


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    ride = oracle.Ride(np.r_[np.zeros(20), np.linspace(0, 20, 120), np.full(260, 20)])
    network = oracle.Oracle(ride, capacity=30, depth_width=400)
    return ride, network, survey(tmp_path_factory.mktemp("oracle") / "run", ride.frames(), network)


def test_the_trajectory_is_in_metres_across_refreshes(surveyed):
    ride, network, run = surveyed
    truth = np.array([ride.world_from_camera(index)[:3, 3] for index in range(len(ride.chainage_m))])
    assert len(network.starts) >= 4
    assert run.summary.metric
    assert run.summary.length_m == pytest.approx(ride.chainage_m[-1], rel=TOLERANCE)
    positions = run.trajectory().positions
    aligned = fit_similarity(positions, truth, with_scale=False).points(positions)
    assert np.linalg.norm(aligned - truth, axis=1).max() < TOLERANCE * ride.chainage_m[-1] / 2


def test_the_map_has_the_walls_where_they_stand_and_no_sky(surveyed):
    _, _, run = surveyed
    track_from_world = inverse(list(run.placements())[-60].world_from_track)
    points = transform(track_from_world, np.concatenate([tile.points for tile in run.tiles()]))
    _, left_m, up_m = points[np.abs(points[:, 0]) < 10].T
    between_m = np.median(left_m[(up_m > 1) & (left_m > 0)]) - np.median(left_m[(up_m > 1) & (left_m < 0)])
    assert between_m == pytest.approx(oracle.LEFT_WALL_M + oracle.RIGHT_WALL_M, rel=TOLERANCE)
    assert up_m.max() < oracle.WALL_HEIGHT_M + 0.3


def test_only_the_near_wall_is_a_finding(surveyed):
    _, _, run = surveyed
    assert {(finding.side, finding.zone) for finding in run.findings()} == {("left", "profile")}
    rows = [row for row in run.clearance() if 100 < row.chainage_m < 300]
    left, right = ([row for row in rows if row.side == side] for side in ("left", "right"))
    assert {row.state for row in left} == {"infringed"}
    assert np.median([row.min_lateral_m for row in left]) == pytest.approx(oracle.LEFT_WALL_M, abs=0.1)
    assert np.mean([row.state == "clear" for row in right]) > 0.9


def test_a_metric_network_without_rails_gives_its_guess_and_clears_nothing(tmp_path):
    ride = oracle.Ride(np.full(80, 20.0), rails=False)
    run = survey(tmp_path / "run", ride.frames(), oracle.Oracle(ride, anchors=1, capacity=None, metric=True))
    assert {placement.scale_source for placement in run.placements()} == {ScaleSource.NETWORK}
    assert not run.summary.metric
    assert run.trajectory().positions[-1, 0] == pytest.approx(0.9 * ride.chainage_m[-1], rel=0.03)
    assert "clear" not in {row.state for row in run.clearance()}


def test_rails_correct_a_metric_network(tmp_path):
    ride = oracle.Ride(np.full(80, 20.0))
    run = survey(tmp_path / "run", ride.frames(), oracle.Oracle(ride, anchors=1, capacity=None, metric=True))
    assert run.summary.metric
    assert run.summary.length_m == pytest.approx(ride.chainage_m[-1], rel=TOLERANCE)

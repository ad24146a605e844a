import numpy as np
import pycolmap
import pytest
from made_runs import make_run

from rail_recon.errors import RailReconError
from rail_recon.refine.colmap import export_colmap


def test_pycolmap_reads_the_model_and_projects_as_we_do(tmp_path):
    run, out = make_run(tmp_path / "run", 30, radius_m=200), tmp_path / "model"
    count = export_colmap(run, out)

    model = pycolmap.Reconstruction(out / "sparse/0")
    cloud = np.concatenate([tile.points for tile in run.tiles()])
    assert model.num_points3D() == count == len(cloud)
    assert np.array_equal(model.point3D(count).xyz, cloud[-1])
    assert model.num_reg_images() == len(run.keyframe_indices())
    in_camera = np.array([1.0, -0.5, 8.0])
    for keyframe in run.keyframes():
        placement = keyframe.placement
        image = model.find_image_with_name(f"{placement.index:08d}.jpg")
        point = (placement.world_from_camera @ np.r_[in_camera, 1])[:3]
        assert image.project_point(point) == pytest.approx(placement.camera.project(in_camera) + 0.5)
        assert (out / "images" / image.name).is_file()

    with pytest.raises(RailReconError, match="never overwritten"):
        export_colmap(run, out)

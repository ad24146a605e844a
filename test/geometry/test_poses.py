import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rail_recon.geometry.camera import Camera
from rail_recon.geometry.poses import inverse, pose, rotation_matrix, rotation_vector, track_axes, transform
from rail_recon.geometry.similarity import fit_similarity


@pytest.fixture(params=range(10))
def random(request):
    return np.random.default_rng(request.param)


def test_a_pose_and_its_inverse_cancel(random):
    poses = pose(Rotation.from_rotvec(random.normal(size=(5, 3))).as_matrix(), random.normal(0, 1e4, (5, 3)))
    points = random.normal(0, 50, (20, 3))
    assert np.allclose(inverse(poses) @ poses, np.eye(4), atol=1e-9)
    assert np.allclose(transform(inverse(poses[0]), transform(poses[0], points)), points)


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-4, 0.5, 3.0])
def test_a_rotation_vector_survives_at_any_size(random, angle):
    axis = random.normal(size=3)
    vector = angle * axis / np.linalg.norm(axis)
    assert np.allclose(rotation_vector(Rotation.from_rotvec(vector).as_matrix()), vector, rtol=1e-6, atol=1e-15)
    assert np.allclose(rotation_matrix(vector), Rotation.from_rotvec(vector).as_matrix())


def test_track_axes_are_right_handed_and_keep_forward(random):
    forward, up = random.normal(size=(2, 3))
    axes = track_axes(forward, up)
    assert np.allclose(axes @ axes.T, np.eye(3))
    assert np.linalg.det(axes) == pytest.approx(1)
    assert np.allclose(axes @ forward, [np.linalg.norm(forward), 0, 0])
    assert axes[2] @ up > 0


def test_a_similarity_is_recovered(random):
    source, scale = random.normal(0, 30, (40, 3)), np.exp(random.normal())
    target = scale * Rotation.from_rotvec(random.normal(size=3)).apply(source) + random.normal(0, 1e5, 3)
    fit = fit_similarity(source, target)
    assert fit.scale == pytest.approx(scale)
    assert np.allclose(fit.points(source), target)
    assert fit_similarity(source, target, with_scale=False).scale == 1


def test_a_mirror_image_is_not_fitted_by_a_reflection(random):
    source = random.normal(size=(30, 3))
    assert np.linalg.det(fit_similarity(source, source * (1, 1, -1)).rotation) == pytest.approx(1)


def test_a_resized_camera_sees_the_same_corners(random):
    camera = Camera(960, 540, *random.uniform(400, 900, 2), *random.uniform(250, 500, 2))
    corners = camera.rays(np.array([[-0.5, -0.5], [959.5, 539.5]]))
    assert np.allclose(camera.resized(320, 200).project(7 * corners), [[-0.5, -0.5], [319.5, 199.5]])

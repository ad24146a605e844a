"""The tuned path at full size: bfloat16, kernels and CUDA graphs."""

import os
from pathlib import Path

import numpy as np
import oracle
import pytest
import stand_ins
import torch
from stand_ins import relative_error

import rail_recon.demo
from rail_recon import pipeline
from rail_recon.backbones.transformer.assembly import make_network
from rail_recon.backbones.transformer.device import fastest_operations
from rail_recon.config import Settings

pytestmark = pytest.mark.gpu


def outputs_of(model, frames):
    """Across changes of window, a dropped frame, a wrap of the ring and a refresh."""
    network = make_network(model, Settings(context={"min_window": 2, "max_window": 6}))
    outputs = stand_ins.record_outputs(network, frames[0])
    features = [network.encode(frame) for frame in frames]
    network.start(features[: network.anchors])
    for index, each in enumerate(features[network.anchors :]):
        network.step(each, index % 7)
        if index % 5:
            network.keep()
    network.start(features[-8:], skip=6)
    return [np.array(field) for field in zip(*outputs, strict=True)]


@pytest.mark.parametrize("name", stand_ins.MODELS)
def test_the_tuned_path_is_no_further_from_float32_than_plain_bfloat16(name, monkeypatch):
    frames = list(oracle.Ride(np.full(28, 20.0), size=(960, 700)).frames())
    weights, kernels = stand_ins.tensors(name, stand_ins.FULL), fastest_operations(torch.device("cuda"))
    assert kernels.static

    def build(operations=None, **options):
        return stand_ins.model(name, stand_ins.FULL, operations, weights=weights, device="cuda", **options)

    tuned = outputs_of(build(kernels, matrix_type=torch.bfloat16), frames)
    again = outputs_of(build(kernels, matrix_type=torch.bfloat16), frames)
    plain = outputs_of(stand_ins.in_plain_bfloat16(build()), frames)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    exact = outputs_of(build(), frames)
    for fields in zip(tuned, again, plain, exact, strict=True):
        tuned_error, _, plain_error, _ = (relative_error(field, fields[-1]) for field in fields)
        print(f"{name}: tuned {tuned_error:.1e}, plain bfloat16 {plain_error:.1e}")
        assert tuned_error <= plain_error
        assert relative_error(fields[1], fields[0]) < 1e-5, "an error that moves between runs is a race"


@pytest.mark.weights
def test_the_published_lingbot_map_measures_the_demo_ride(tmp_path):
    demo = Path(rail_recon.demo.__file__).parent
    backbone = {"name": "lingbot-map", "weights": os.environ["RAIL_RECON_WEIGHTS"]}
    settings = Settings(source={"camera": demo / "camera.yaml"}, backbone=backbone)
    summary = pipeline.run(demo / "ride.mp4", tmp_path / "run", settings)
    length_m = np.linalg.norm(np.diff(np.loadtxt(demo / "truth.tum")[:, 1:4], axis=0), axis=1).sum()
    assert summary.metric
    assert summary.length_m == pytest.approx(length_m, rel=0.05)

"""Both networks at full size, in float32, against what their authors' code computed."""

import gc

import numpy as np
import pytest
import stand_ins
from stand_ins import relative_error

from rail_recon.backbones.transformer.lingbot_map import LingBotMapNetwork
from rail_recon.backbones.transformer.longstream import LongStreamNetwork
from rail_recon.geometry.poses import inverse

TOLERANCE = 1e-4
CASES = [path for network in stand_ins.MODELS for path in sorted((stand_ins.DATA / network).glob("*.npz"))]


@pytest.fixture(scope="module")
def full_model():
    """Each network is built once, and only one is held at a time: it takes 4.7 GB."""
    held = {}

    def get(network):
        if network not in held:
            held.clear()
            gc.collect()
            held[network] = stand_ins.model(network, stand_ins.FULL)
        return held[network]

    yield get
    held.clear()
    gc.collect()


def run_lingbot_map(model, case, frames):
    anchors = int(case["anchors"])
    network = LingBotMapNetwork(model, frames[0].camera.width, anchors, int(case["window"].max()))
    outputs = stand_ins.record_outputs(network, frames[0])
    network.start([network.encode(frame) for frame in frames[:anchors]])
    for frame, window, keep in zip(frames[anchors:], case["window"], case["keep"], strict=True):
        network.step(network.encode(frame), int(window))
        if keep:
            network.keep()
    return outputs, {}


def run_longstream(model, case, frames):
    network = LongStreamNetwork(model, max(frames[0].image.shape), int(case["stride"]), int(case["refresh"]))
    outputs = stand_ins.record_outputs(network, frames[0])
    predictions = network.start([network.encode(frames[0])])
    predictions += [network.step(network.encode(frame), 0) for frame in frames[1:]]
    return outputs, {"world_to_camera": [inverse(prediction.context_from_camera)[:3] for prediction in predictions]}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_parity(path, full_model):
    case, name = np.load(path), path.parent.name
    run = {"lingbot-map": run_lingbot_map, "longstream": run_longstream}[name]
    outputs, results = run(full_model(name), case, stand_ins.frames(case["images"]))
    results |= {key: [getattr(output, key) for output in outputs] for key in ("pose_encoding", "depth", "confidence")}
    errors = {
        key: float(np.max([relative_error(*pair) for pair in zip(values, case[key], strict=True)]))
        for key, values in results.items()
    }
    print(f"{name} {path.stem}, the worst frame's relative error: {errors}")
    assert all(error < TOLERANCE for error in errors.values()), errors

"""The renormalised LoRA: tiny on the CPU, and at full size on a GPU. All weights are stand-ins."""

import re
from contextlib import closing

import cv2
import numpy as np
import oracle
import pytest
import stand_ins
import torch
from safetensors.torch import load_file
from stand_ins import relative_error
from typer.testing import CliRunner

from rail_recon.backbones.transformer import assembly
from rail_recon.backbones.transformer.adapt import lora, training
from rail_recon.backbones.transformer.adapt.loss import Comparison, compare
from rail_recon.backbones.transformer.adapt.samples import find_samples
from rail_recon.backbones.transformer.adapt.training import Training
from rail_recon.backbones.transformer.stream.backbone import NetworkBackbone
from rail_recon.backbones.transformer.weights import fingerprint
from rail_recon.cli.main import app
from rail_recon.config import BackboneSettings, Settings
from rail_recon.errors import RailReconError
from rail_recon.pipeline import survey_frames
from rail_recon.runs.recorder import Recorder


@pytest.fixture
def data(tmp_path):
    """Every second depth image is as sparse as a lidar's."""
    ride = oracle.Ride(np.full(10, 60.0), size=(160, 90))
    depth_m = ride.depth_m(160, 90)
    dense = np.where(depth_m < 30, depth_m * 256, 0).astype(np.uint16)
    sparse = dense * (np.random.default_rng(0).random(dense.shape) < 0.05)
    for folder in ("images", "depth"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for frame in ride.frames():
        cv2.imwrite(str(tmp_path / f"data/images/{frame.index}.jpg"), frame.image)
        cv2.imwrite(str(tmp_path / f"data/depth/{frame.index}.png"), sparse if frame.index % 2 else dense)
    return tmp_path / "data"


@pytest.fixture
def settings_for(tmp_path, monkeypatch):
    def settings_for(network, sizes=stand_ins.TINY):
        monkeypatch.setattr(assembly, "SIZES", sizes)
        torch.save(stand_ins.tensors(network, sizes), weights := tmp_path / f"{network}.pt")
        small = {"device": "cpu", "network_width_px": 56} if sizes == stand_ins.TINY else {}
        return BackboneSettings(name=network, weights=weights, **small)

    return settings_for


@pytest.mark.parametrize("network", stand_ins.MODELS)
@pytest.mark.parametrize(
    "sizes", [pytest.param(stand_ins.TINY, id="tiny"), pytest.param(stand_ins.FULL, id="full", marks=pytest.mark.gpu)]
)
def test_an_adapter_starts_as_nothing_keeps_norms_merges_and_lowers_the_error(network, sizes, data, settings_for):
    settings, samples, out = settings_for(network, sizes), find_samples(data), data / "line.safetensors"
    original = torch.load(settings.weights, mmap=True)

    @torch.no_grad()
    def depth(model):
        return compare(model, samples["9"](), settings.network_width_px).depth.cpu()

    trainer = Training(network, settings, samples, out, 40, 1e-2 if sizes == stand_ins.TINY else 1e-3)
    before = depth(stand_ins.model(network, sizes, weights=original, device=settings.device))
    assert torch.equal(depth(trainer.model), before)

    outcome = trainer.run()
    print(f"{network}: {outcome}")
    assert outcome.error_after < 0.95 * outcome.error_before

    merged = lora.merged(
        needed := {name: original[name] for name in stand_ins.empty(network, sizes).state_dict()}, trainer.model, out
    )
    changed = [name for name in needed if not torch.equal(merged[name], needed[name])]
    assert len(changed) == sizes.layers
    for name in changed:
        for new, old in zip(merged[name].double().chunk(3), needed[name].double().chunk(3), strict=True):
            assert float(new.norm() / old.norm()) == pytest.approx(1, rel=1e-4)

    loaded = assembly.load_model(network, settings.model_copy(update={"adapter": out}))
    loaded_depth = depth(stand_ins.model(network, sizes, weights=loaded.state_dict(), device=settings.device))
    assert relative_error(loaded_depth, depth(trainer.model)) < (1e-5 if settings.device == "cpu" else 2e-2)
    assert relative_error(loaded_depth, before) > 3e-2


@pytest.mark.parametrize("network", stand_ins.MODELS)
def test_only_the_adapter_learns_and_it_is_under_a_hundredth_of_the_network(network):
    model = stand_ins.empty(network, stand_ins.FULL).requires_grad_(False)
    total = sum(tensor.numel() for tensor in model.parameters())
    lora.attach(model)
    assert (
        sum(tensor.numel() for tensor in model.parameters() if tensor.requires_grad)
        == 24 * 3 * 2 * 8 * 1024
        < total / 100
    )


def test_the_loss_is_the_papers_and_blind_to_either_scale():
    depth, confidence = torch.tensor([1.0, 3.0]), torch.tensor([1.0, np.e])
    points = torch.tensor([[0.0, 0, 2], [1.5, 0, 2]])
    expected = (0.25 + 0.25 * np.e - 1) / 4 + 0.4 * (0.5 + 0.5 * 1.25) / 2
    for ours, theirs in ((1, 1), (0.01, 300)):
        assert Comparison(ours * depth, confidence, theirs * points).loss() == pytest.approx(expected, rel=1e-5)


def test_an_interrupted_training_resumes_to_the_same_adapter(data, settings_for, monkeypatch):
    monkeypatch.setattr(training, "SAVE_EVERY_STEPS", 3)
    settings, samples = settings_for("lingbot-map"), find_samples(data)

    def begin(name, steps=7):
        return Training("lingbot-map", settings, samples, data / name, steps, 1e-2)

    def interrupt():
        if cut.steps_done == 4:
            raise KeyboardInterrupt

    whole, cut = begin("whole").run(), begin("cut")
    with pytest.raises(KeyboardInterrupt):
        cut.run(interrupt)
    with pytest.raises(RailReconError, match="other weights, pictures or options"):
        begin("cut", steps=8)
    resumed = begin("cut")
    assert resumed.steps_done == 3
    assert resumed.run() == whole
    torch.testing.assert_close(load_file(data / "cut"), load_file(data / "whole"), rtol=0, atol=0)
    assert not list(data.glob("*.resume"))
    with pytest.raises(RailReconError, match="never overwritten"):
        begin("cut")


def test_an_adapter_for_other_weights_or_no_adapter_is_refused(tmp_path):
    tensors, model, path = stand_ins.tensors("longstream"), stand_ins.model("longstream"), tmp_path / "adapter"
    with pytest.raises(RailReconError, match="does not exist"):
        lora.merged(tensors, model, path)
    path.write_bytes(lora.serialise(lora.attach(model), "longstream", fingerprint(tensors)))
    tensors["scale_token"] += 1e-3
    with pytest.raises(RailReconError, match="other weights"):
        lora.merged(tensors, model, path)
    path.write_text("no adapter")
    with pytest.raises(RailReconError, match="not an adapter"):
        lora.merged(tensors, model, path)


def test_the_command_learns_from_a_run_folder(tmp_path, settings_for):
    ride, folder, out = oracle.Ride(np.full(40, 20.0)), tmp_path / "run", tmp_path / "line.safetensors"
    with closing(Recorder(folder, Settings(), backbone="oracle", source="made")) as recorder:
        survey_frames(ride.frames(), NetworkBackbone(oracle.Oracle(ride), 64), recorder, Settings())
        recorder.finish()
    (config := tmp_path / "settings.yaml").write_text("backbone: {device: cpu, network_width_px: 56}")
    options = {"--out": out, "--weights": settings_for("lingbot-map").weights, "--config": config, "--steps": 5}
    result = CliRunner().invoke(app, ["adapt", str(folder), *(f"{name}={value}" for name, value in options.items())])
    before, after = map(float, re.findall(r"([\d.]+)%", result.stdout))
    assert after < before
    assert out.stat().st_size < 200_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("0.png", np.ones((90, 160, 3), np.uint8), "no depth image"),
        ("0.png", np.ones((90, 160), np.uint8), "no depth image"),
        ("0.png", np.ones((90, 90), np.uint16), "shape of its picture"),
        ("77.png", np.ones((90, 160), np.uint16), "no picture of the same name"),
    ],
)
def test_bad_depth_is_named(data, name, content, message):
    cv2.imwrite(str(data / "depth" / name), content)
    with pytest.raises(RailReconError, match=f"{name}.*{message}"):
        find_samples(data)["0"]()


def test_depth_as_an_array_gives_the_same_points(data):
    expected = find_samples(data)["0"]()
    depth = cv2.imread(str(data / "depth/0.png"), cv2.IMREAD_UNCHANGED)
    (data / "depth/0.png").unlink()
    np.save(data / "depth/0.npy", np.where(depth > 0, depth / 256, np.nan))
    np.testing.assert_allclose(find_samples(data)["0"]().points, expected.points / 256)

"""The Triton kernels against their plain forms: on the GPU where there is one, else in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import stand_ins
import torch
from stand_ins import relative_error
from torch import nn

from rail_recon.backbones.transformer.layers.block import Attention, Sizes
from rail_recon.backbones.transformer.layers.cache import MAX_BOUNDED_LOGIT
from rail_recon.backbones.transformer.layers.kernels import Kernels
from rail_recon.backbones.transformer.layers.operations import Operations, Residual
from rail_recon.backbones.transformer.layers.rotary import in_plane, in_time_and_plane
from rail_recon.backbones.transformer.layers.trial import agrees_with_plain
from rail_recon.backbones.transformer.lingbot_map import LingBotMapNetwork

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The interpreter has no bfloat16 arithmetic; the GPU's float32 products are rounded to TF32.
MATRIX_TYPE, TOLERANCE = (torch.bfloat16, 1e-2) if DEVICE.type == "cuda" else (torch.float32, 1e-5)
HAS_COPY_ENGINE = DEVICE.type == "cpu" or torch.cuda.get_device_capability() >= (9, 0)
KERNELS = Kernels(copy_engine=HAS_COPY_ENGINE)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def random_norm(width, gain=1.0):
    norm = nn.LayerNorm(width, device=DEVICE).requires_grad_(False)
    norm.weight.uniform_(0.5 * gain, gain)
    norm.bias.normal_(0, 0.1)
    return norm


def error(value, reference):
    return relative_error(value.double().cpu(), reference.double().cpu())


def test_add_and_norm():
    arguments = Residual(random(2, 5, 256), random(2, 5, 256, dtype=MATRIX_TYPE), random(256)), random_norm(256)
    results = (operations.add_and_norm(*arguments, MATRIX_TYPE) for operations in (KERNELS, Operations()))
    for fused, plain in zip(*results, strict=True):
        assert fused.dtype == plain.dtype
        assert error(fused, plain) < TOLERANCE


@pytest.mark.parametrize("in_time", [False, True])
def test_norm_and_rotate(in_time):
    rotation = in_time_and_plane(torch.tensor([0, 299], device=DEVICE), 2, 3) if in_time else in_plane(2, 3, DEVICE)
    arguments = random(2, 12, 3, 4, 64, dtype=MATRIX_TYPE), random_norm(64), random_norm(64), rotation
    assert error(KERNELS.norm_and_rotate(*arguments), Operations().norm_and_rotate(*arguments)) < TOLERANCE


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(
    "spans", [[(0, 1), (0, 0)], [(0, 128), (300, 64)], [(7, 333), (400, 100)], [(499, 1), (3, 65)], [(0, 0), (0, 500)]]
)
def test_attention_sees_exactly_its_spans(spans, bounded):
    q = (0.3 * random(131, 3, 2, 64)).to(MATRIX_TYPE)[:, 0]
    cache = torch.full((2, 2, 500, 64), 1e4, device=DEVICE, dtype=MATRIX_TYPE)
    for first, count in spans:
        cache[:, :, first : first + count] = random(2, 2, count, 64)
    spans = torch.tensor(spans, dtype=torch.int32, device=DEVICE)
    reference = Operations().attend(q.double(), cache.double(), spans, bounded)
    for kernels in (KERNELS, Kernels(copy_engine=False)):
        assert error(kernels.attend(q, cache, spans, bounded), reference) < TOLERANCE


@pytest.mark.parametrize(("logit", "bounded"), [(MAX_BOUNDED_LOGIT, True), (-MAX_BOUNDED_LOGIT, True), (900, False)])
def test_attention_is_exact_at_the_extremes(logit, bounded):
    q = torch.full((3, 1, 64), logit / 64, device=DEVICE, dtype=MATRIX_TYPE)
    cache = torch.stack([torch.ones(1, 300, 64, device=DEVICE), 100 + random(1, 300, 64)]).to(MATRIX_TYPE)
    spans = torch.tensor([(0, 300)], dtype=torch.int32, device=DEVICE)
    assert error(KERNELS.attend(q, cache, spans, bounded)[0], cache[1].double().mean(1)) < TOLERANCE


def test_the_weights_bound_every_logit():
    attention = Attention(64, 1, Operations(), rotary=True)
    attention.q_norm = attention.k_norm = norm = random_norm(64, gain=3)
    spikes = 100 * torch.eye(64, device=DEVICE)[None, :, None, None].expand(-1, -1, 3, -1, -1)
    q, k, _ = Operations().norm_and_rotate(spikes, norm, norm, in_plane(2, 29, DEVICE))[0, :, :, 0].unbind(1)
    assert 0.8 * attention.logit_bound() < (q @ k.T).abs().max() <= attention.logit_bound()


def test_a_network_runs_on_the_kernels_with_a_maximum_only_where_needed():
    sizes = Sizes(heads=1, layers=4, taps=(0, 1, 2, 3))
    weights = stand_ins.tensors("lingbot-map", sizes)
    weights["aggregator.global_blocks.2.attn.k_norm.bias"] += 20  # It lifts all logits alike, far beyond float32.
    chosen = []

    class Watched(Kernels):
        def attend(self, q, cache, spans, bounded):
            chosen.append(bounded)
            return super().attend(q, cache, spans, bounded)

    def depth(operations):
        model = stand_ins.model(
            "lingbot-map", sizes, operations, weights=weights, device=DEVICE, matrix_type=MATRIX_TYPE
        )
        network, (first, second) = LingBotMapNetwork(model, 28, 2, 2), stand_ins.random_frames(2, 14, 28)
        network.start([network.encode(first)])
        return network.step(network.encode(second), 2).depth

    assert relative_error(depth(Watched(copy_engine=False)), depth(Operations())) < 10 * TOLERANCE
    assert chosen[:4] == [True, True, False, True]


def test_the_trial_at_load_passes_the_kernels_and_fails_a_wrong_one():
    class Forgetful(Operations):
        def attend(self, q, cache, spans, bounded):
            return super().attend(q, cache, spans[:1], bounded)

    assert agrees_with_plain(KERNELS, DEVICE, MATRIX_TYPE, Sizes(heads=1))
    assert not agrees_with_plain(Forgetful(), DEVICE, MATRIX_TYPE, Sizes(heads=1))


def test_the_kernels_compile_for_hopper_and_for_orin(tmp_path):
    script = Path(__file__).parents[3] / "benchmarks" / "network_kernels.py"
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    table = subprocess.check_output([sys.executable, script, "90", "87"], env=environment, text=True).splitlines()
    attention = [row for row in table if "_attend" in row]
    assert [("wgmma" in row, "cp.async.bulk.tensor" in row) for row in attention] == [(True, True)] * 2 + [
        (False, False)
    ] * 2

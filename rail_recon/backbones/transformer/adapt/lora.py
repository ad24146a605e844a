"""The renormalised LoRA on the encoder's q, k and v, and its file."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import parametrize

from rail_recon.backbones.transformer.layers.model import Model
from rail_recon.backbones.transformer.weights import fingerprint
from rail_recon.errors import RailReconError

RANK = 8


def adapted(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """W' = (W + BA) |W| / |W + BA| in the Frobenius norm, for each of the three matrices in a qkv `weight`."""
    matrices = torch.unflatten(weight.float(), 0, (3, -1))
    moved = matrices + up @ down
    ratio: Tensor = torch.linalg.matrix_norm(matrices, keepdim=True) / torch.linalg.matrix_norm(moved, keepdim=True)
    return (moved * ratio).flatten(0, 1)


class Lora(nn.Module):
    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(3, RANK, width, generator=generator) / width**0.5)
        self.up = nn.Parameter(torch.zeros(3, width, RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return adapted(weight, self.down, self.up)


def attach(model: Model) -> nn.ModuleList:
    """Give each of the encoder's blocks an untrained adapter, and return them."""
    generator, adapters = torch.Generator().manual_seed(0), nn.ModuleList()
    for layer in range(model.sizes.layers):
        qkv = model.get_submodule(_qkv(layer))
        adapters.append(Lora(model.sizes.width, generator).to(qkv.get_parameter("weight").device))
        parametrize.register_parametrization(qkv, "weight", adapters[-1])
    return adapters


def serialise(adapters: nn.Module, network: str, weights_fingerprint: str) -> bytes:
    return save(adapters.state_dict(), {"network": network, "weights": weights_fingerprint})


def merged(tensors: Mapping[str, Tensor], model: Model, path: Path) -> dict[str, Tensor]:
    """A checkpoint's tensors with the adapter at `path` worked in."""
    result = dict(tensors)
    try:
        with safe_open(path, "pt") as file:
            origin = file.metadata() or {}
            if origin["weights"] != fingerprint(tensors):
                raise RailReconError(
                    f"{path} was made for other weights (of {origin['network']}): run rail-recon adapt with these"
                )
            for layer in range(model.sizes.layers):
                name = f"{_qkv(layer)}.weight"
                result[name] = adapted(tensors[name], file.get_tensor(f"{layer}.down"), file.get_tensor(f"{layer}.up"))
    except (SafetensorError, KeyError, RuntimeError, OSError) as error:
        problem = "is not an adapter written by rail-recon adapt" if path.exists() else "does not exist"
        raise RailReconError(f"{path} {problem}") from error
    return result


def _qkv(layer: int) -> str:
    return f"aggregator.patch_embed.blocks.{layer}.attn.qkv"

"""The transformer block of the encoder, the aggregator and the pose head."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_recon.backbones.transformer.layers.operations import QUERY_SCALE, Operations, Residual
from rail_recon.backbones.transformer.layers.rotary import HEAD_WIDTH, Rotation

Memory = Callable[[Tensor], Tensor]
"""Takes q, k and v as (frames, tokens, 3, heads, channels), stores k and v, and attends over all that is in view."""


@dataclass(frozen=True)
class Sizes:
    """The published sizes. Tests use smaller ones."""

    heads: int = 16
    layers: int = 24
    taps: tuple[int, int, int, int] = (4, 11, 17, 23)
    """The layers that the heads read."""

    @property
    def width(self) -> int:
        return self.heads * HEAD_WIDTH


class Block(nn.Module):
    def __init__(
        self, width: int, heads: int, operations: Operations, *, rotary: bool = False, eps: float = 1e-5
    ) -> None:
        super().__init__()
        self.operations = operations
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn, self.mlp = Attention(width, heads, operations, rotary), Mlp(width, 4 * width, width)
        self.ls1, self.ls2 = LayerScale(width), LayerScale(width)

    def forward(self, residual: Residual, rotation: Rotation | None = None, memory: Memory | None = None) -> Residual:
        """On (frames, tokens, width). The sum stays in float32 whatever the matrices' type."""
        dtype = self.mlp.fc1.weight.dtype
        x, normed = self.operations.add_and_norm(residual, self.norm1, dtype)
        attended = Residual(x, self.attn(normed, rotation, memory), self.ls1.gamma)
        x, normed = self.operations.add_and_norm(attended, self.norm2, dtype)
        return Residual(x, self.mlp(normed), self.ls2.gamma)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, operations: Operations, rotary: bool) -> None:
        super().__init__()
        self.heads, self.operations = heads, operations
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        if rotary:
            self.q_norm, self.k_norm = nn.LayerNorm(HEAD_WIDTH), nn.LayerNorm(HEAD_WIDTH)

    def forward(self, x: Tensor, rotation: Rotation | None, memory: Memory | None) -> Tensor:
        """Without a memory, each frame sees itself alone."""
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1))
        if rotation:
            qkv = self.operations.norm_and_rotate(qkv, self.q_norm, self.k_norm, rotation)
        if memory:
            mixed = memory(qkv)
        else:
            q, k, v = qkv.permute(2, 0, 3, 1, 4)
            scale = math.log(2) if rotation else None
            mixed = functional.scaled_dot_product_attention(q, k, v, scale=scale).transpose(1, 2)
        projected: Tensor = self.proj(mixed.reshape(x.shape))
        return projected

    def logit_bound(self) -> float:
        """No base-2 logit is larger in size: a LayerNorm bounds the length of q and k, and rotation keeps it."""
        q, k = (
            norm.weight.abs().max() * math.sqrt(HEAD_WIDTH) + torch.linalg.vector_norm(norm.bias)
            for norm in (self.q_norm, self.k_norm)
        )
        return float(q * k) * QUERY_SCALE


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.fc2(functional.gelu(self.fc1(x)))
        return y


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = parameter(width)


def parameter(*shape: int) -> nn.Parameter:
    """A place for a checkpoint's tensor."""
    return nn.Parameter(torch.empty(shape))

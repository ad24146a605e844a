"""A short trial of the kernels on the card at hand, before a ride depends on them."""

import torch
from torch import Tensor, nn

from rail_recon.backbones.transformer.layers.block import Sizes
from rail_recon.backbones.transformer.layers.operations import Operations, Residual
from rail_recon.backbones.transformer.layers.rotary import HEAD_WIDTH, SPECIAL_TOKENS, in_plane, in_time_and_plane

TOLERANCE = 0.02
"""Some roundings of bfloat16."""


def agrees_with_plain(operations: Operations, device: torch.device, dtype: torch.dtype, sizes: Sizes) -> bool:
    pairs = zip(*(exercise(each, device, dtype, sizes) for each in (operations, Operations())), strict=True)
    return all(torch.dist(value.float(), plain.float()) < TOLERANCE * plain.float().norm() for value, plain in pairs)


def exercise(operations: Operations, device: torch.device, dtype: torch.dtype, sizes: Sizes) -> list[Tensor]:
    """Every kind of operation once, with the types and strides that the networks use."""
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    rows, cols = 10, 13
    tokens = SPECIAL_TOKENS + rows * cols
    norm, head_norm = (nn.LayerNorm(width, device=device).requires_grad_(False) for width in (sizes.width, HEAD_WIDTH))
    residual = Residual(random(tokens, sizes.width), random(tokens, sizes.width).to(dtype), random(sizes.width))
    results = list(operations.add_and_norm(residual, norm, dtype))
    qkv = random(1, tokens, 3, sizes.heads, HEAD_WIDTH).to(dtype)
    for rotation in (in_plane(rows, cols, device), in_time_and_plane(torch.tensor([7], device=device), rows, cols)):
        results.append(operations.norm_and_rotate(qkv, head_norm, head_norm, rotation))
    cache = random(2, sizes.heads, 700, HEAD_WIDTH).to(dtype)
    spans = torch.tensor([(3, 600), (650, 50)], dtype=torch.int32, device=device)
    return results + [operations.attend((qkv / 4)[0, :, 0], cache, spans, bounded) for bounded in (True, False)]

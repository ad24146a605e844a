"""The dense prediction transformer (DPT) that turns the four taps into depth and confidence."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_recon.backbones.transformer.layers.block import Sizes
from rail_recon.backbones.transformer.layers.encoder import PATCH_PX
from rail_recon.backbones.transformer.layers.rotary import SPECIAL_TOKENS


class DepthHead(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, features = sizes.width, sizes.width // 4
        levels = features, width // 2, width, width
        self.norm = nn.LayerNorm(2 * width)
        self.projects = nn.ModuleList(nn.Conv2d(2 * width, channels, 1) for channels in levels)
        finer = [nn.ConvTranspose2d(levels[0], levels[0], 4, 4), nn.ConvTranspose2d(levels[1], levels[1], 2, 2)]
        self.resize_layers = nn.ModuleList([*finer, nn.Identity(), nn.Conv2d(width, width, 3, 2, 1)])
        self.scratch = nn.ModuleDict()
        for level, channels in enumerate(levels, 1):
            self.scratch[f"layer{level}_rn"] = nn.Conv2d(channels, features, 3, padding=1, bias=False)
            self.scratch[f"refinenet{level}"] = Fusion(features, has_coarser=level < 4)
        self.scratch["output_conv1"] = nn.Conv2d(features, features // 2, 3, padding=1)
        self.scratch["output_conv2"] = nn.Sequential(
            nn.Conv2d(features // 2, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 2, 1)
        )

    def forward(self, taps: Sequence[Tensor], rows: int, cols: int) -> Tensor:
        """Depth and confidence as (frames, 2, height, width)."""
        maps = []
        for level, (tap, project, resize) in enumerate(zip(taps, self.projects, self.resize_layers, strict=True), 1):
            grid = self.norm(tap[:, SPECIAL_TOKENS:]).unflatten(1, (rows, cols)).permute(0, 3, 1, 2)
            maps.append(self.scratch[f"layer{level}_rn"](resize(_with_position(project(grid), cols / rows))))
        fused = None
        for level in (4, 3, 2, 1):
            size = maps[level - 2].shape[2:] if level > 1 else (8 * rows, 8 * cols)
            fused = self.scratch[f"refinenet{level}"](maps[level - 1], fused, size)
        full = _resized(self.scratch["output_conv1"](fused), (rows * PATCH_PX, cols * PATCH_PX))
        depth, excess = self.scratch["output_conv2"](_with_position(full, cols / rows)).exp().unbind(1)
        return torch.stack([depth, 1 + excess], 1)


class Fusion(nn.Module):
    def __init__(self, features: int, has_coarser: bool) -> None:
        super().__init__()
        if has_coarser:
            self.resConfUnit1 = ResidualUnit(features)
        self.resConfUnit2, self.out_conv = ResidualUnit(features), nn.Conv2d(features, features, 1)

    def forward(self, level: Tensor, coarser: Tensor | None, size: Sequence[int]) -> Tensor:
        y = level if coarser is None else coarser + self.resConfUnit1(level)
        # A 1 x 1 convolution commutes with the resize, and before it has a quarter of the pixels.
        return _resized(self.out_conv(self.resConfUnit2(y)), size)


class ResidualUnit(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(features, features, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        rectified = x.relu()
        y: Tensor = rectified + self.conv2(self.conv1(rectified).relu())
        return y


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(x, tuple(size), mode="bilinear", align_corners=True)


def _with_position(x: Tensor, aspect: float) -> Tensor:
    """Adds the position code in place: the column's to one half of the channels, the row's to the other."""
    _, channels, height, width = x.shape
    half, diagonal = channels // 2, math.hypot(aspect, 1)
    x[:, :half].add_(_waves(half, width, aspect / diagonal, x.device)[:, None, :])
    x[:, half:].add_(_waves(half, height, 1 / diagonal, x.device)[:, :, None])
    return x


@cache
def _waves(channels: int, cells: int, extent: float, device: torch.device) -> Tensor:
    """(channels, cells)."""
    reach, count = extent * (cells - 1) / cells, channels // 2
    angles = torch.linspace(-reach, reach, cells)[:, None] * 100 ** (-torch.arange(count) / count)
    return 0.1 * torch.cat([angles.sin(), angles.cos()], 1).to(device).T

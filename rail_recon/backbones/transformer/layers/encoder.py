"""DINOv2 with registers, on each picture alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_recon.backbones.transformer.layers.block import Block, Sizes, parameter
from rail_recon.backbones.transformer.layers.operations import Operations, Residual

PATCH_PX = 14
TRAINED_GRID = 37


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes, operations: Operations) -> None:
        super().__init__()
        width = sizes.width
        self.cls_token, self.register_tokens = parameter(1, 1, width), parameter(1, 4, width)
        self.pos_embed = parameter(1, 1 + TRAINED_GRID**2, width)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH_PX, PATCH_PX)})
        self.blocks = nn.ModuleList(Block(width, sizes.heads, operations, eps=1e-6) for _ in range(sizes.layers))
        self.norm = nn.LayerNorm(width, 1e-6)
        self._positions: dict[tuple[int, int], Tensor] = {}

    def forward(self, pictures: Tensor) -> Tensor:
        """Patch tokens (frames, rows, cols, width) of normalised pictures (frames, 3, height, width)."""
        patches = self.patch_embed["proj"](pictures).permute(0, 2, 3, 1)
        frames, rows, cols, _ = patches.shape
        special = torch.cat([self.cls_token + self.pos_embed[:, :1], self.register_tokens], 1).expand(frames, -1, -1)
        residual = Residual.of(torch.cat([special, (patches + self._position_code(rows, cols)).flatten(1, 2)], 1))
        for block in self.blocks:
            residual = block(residual)
        tokens: Tensor = self.norm(residual.total())[:, special.shape[1] :].unflatten(1, (rows, cols))
        return tokens

    def _position_code(self, rows: int, cols: int) -> Tensor:
        if (rows, cols) not in self._positions:
            trained = self.pos_embed[:, 1:].view(1, TRAINED_GRID, TRAINED_GRID, -1).permute(0, 3, 1, 2)
            resized = functional.interpolate(trained.float(), (rows, cols), mode="bicubic", antialias=True)
            self._positions[rows, cols] = resized.permute(0, 2, 3, 1).to(trained.dtype).contiguous()
        return self._positions[rows, cols]

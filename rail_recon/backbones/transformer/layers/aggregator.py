"""The pairs of a frame block and a global block, in which frames learn about each other."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from rail_recon.backbones.transformer.layers.block import Block, Memory, Sizes
from rail_recon.backbones.transformer.layers.encoder import Encoder
from rail_recon.backbones.transformer.layers.operations import Operations, Residual
from rail_recon.backbones.transformer.layers.rotary import Rotation, in_plane


class Aggregator(nn.Module):
    def __init__(self, sizes: Sizes, operations: Operations, **special_tokens: nn.Parameter) -> None:
        super().__init__()
        self.taps = sizes.taps
        self.patch_embed = Encoder(sizes, operations)
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(Block(sizes.width, sizes.heads, operations, rotary=True) for _ in range(sizes.layers))
            for _ in range(2)
        )
        for name, token in special_tokens.items():
            self.register_parameter(name, token)

    def forward(self, special: Tensor, patches: Tensor, rotation: Rotation, memories: Sequence[Memory]) -> list[Tensor]:
        """The four taps (frames, tokens, 2 width). `rotation` and `memories` are the global blocks'."""
        _, rows, cols, _ = patches.shape
        in_frame = in_plane(rows, cols, patches.device)
        residual = Residual.of(torch.cat([special, patches.flatten(1, 2)], 1))
        taps = []
        for layer, (frame_block, global_block) in enumerate(zip(self.frame_blocks, self.global_blocks, strict=True)):
            within = frame_block(residual, in_frame)
            residual = global_block(within, rotation, memories[layer] if memories else None)
            if layer in self.taps:
                taps.append(torch.cat([within.total(), residual.total()], -1).float())
        return taps

    def logit_bounds(self) -> list[float]:
        return [cast(Block, block).attn.logit_bound() for block in self.global_blocks]

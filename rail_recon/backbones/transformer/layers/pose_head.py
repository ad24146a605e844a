"""The head that refines a frame's camera token into a pose encoding."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_recon.backbones.transformer.layers.block import Block, Mlp, Sizes, parameter
from rail_recon.backbones.transformer.layers.cache import PoseCache, View
from rail_recon.backbones.transformer.layers.operations import Operations, Residual

ROUNDS = TRUNK_BLOCKS = 4


class PoseHead(nn.Module):
    def __init__(self, sizes: Sizes, operations: Operations) -> None:
        super().__init__()
        width = 2 * sizes.width
        self.empty_pose_tokens = parameter(1, 1, 9)
        self.token_norm, self.trunk_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.embed_pose = nn.Linear(9, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.ModuleList(Block(width, sizes.heads, operations) for _ in range(TRUNK_BLOCKS))
        self.pose_branch = Mlp(width, width // 2, 9)

    def forward(self, tokens: Tensor, view: View, caches: Sequence[Sequence[PoseCache]]) -> Tensor:
        """Translation, quaternion (x, y, z, w) and vertical and horizontal field of view: (frames, 9)."""
        camera = self.token_norm(tokens)[None]
        normed = functional.layer_norm(camera, camera.shape[-1:], eps=1e-6)
        mask = caches[0][0].mask(view)
        pose, guess = camera.new_zeros(9), self.empty_pose_tokens.data
        for round_caches in caches:
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(guess)).chunk(3, -1)
            residual = Residual.of(camera + gate * (normed * (1 + scale) + shift))
            for block, cache in zip(self.trunk, round_caches, strict=True):
                residual = block(residual, memory=partial(cache.attend, view, mask))
            pose = guess = pose + self.pose_branch(self.trunk_norm(residual.total()))
        return torch.cat([pose[0, :, :7], pose[0, :, 7:].relu()], 1)

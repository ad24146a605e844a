"""Rotary position embeddings. Both kinds turn channel i together with channel i XOR `pair`."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

HEAD_WIDTH = 64
SPECIAL_TOKENS = 6
"""Camera, four registers and scale: they stand before a frame's patch tokens."""


class Rotation(NamedTuple):
    cos: Tensor
    """(tokens, 64), for the tokens of one frame or of all frames."""
    sin: Tensor
    """Negated in the first channel of each pair."""
    pair: int


@cache
def in_plane(rows: int, cols: int, device: torch.device) -> Rotation:
    """By row and column, in 32 channels each."""
    positions = torch.cat([torch.zeros(SPECIAL_TOKENS, 2), _grid(rows, cols) + 1])
    rates = 100 ** (-torch.arange(16) / 16)
    angles = (positions[..., None] * torch.cat([-rates, rates])).flatten(1).to(device)
    return Rotation(angles.cos(), angles.sin(), 16)


def in_time_and_plane(times: Tensor, rows: int, cols: int) -> Rotation:
    """By each frame's time, row and column, in 20, 22 and 22 channels."""
    at_time_zero, per_frame = _angles_in_time(rows, cols, times.device)
    angles = (at_time_zero + times[:, None, None] * per_frame).flatten(0, 1)
    return Rotation(angles.cos(), angles.sin(), 1)


@cache
def _angles_in_time(rows: int, cols: int, device: torch.device) -> tuple[Tensor, Tensor]:
    def rates(channels: int) -> Tensor:
        rate = 10000 ** (-torch.arange(0, channels, 2) / channels)
        return torch.stack([-rate, rate], 1).flatten()

    positions = torch.cat([torch.arange(SPECIAL_TOKENS)[:, None].expand(-1, 2), _grid(rows, cols) + SPECIAL_TOKENS])
    in_space = torch.cat([torch.zeros(len(positions), 20), (positions[..., None] * rates(22)).flatten(1)], 1)
    return in_space.to(device), torch.cat([rates(20), torch.zeros(44)]).to(device)


def _grid(rows: int, cols: int) -> Tensor:
    return torch.cartesian_prod(torch.arange(rows), torch.arange(cols)).float()

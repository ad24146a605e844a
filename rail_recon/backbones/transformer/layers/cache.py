"""The preallocated keys and values. Which rows a frame writes and sees is each network's own rule: a `View`."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rail_recon.backbones.transformer.layers.operations import Operations

MAX_BOUNDED_LOGIT = 90
"""Weights within 2 ** +-90, times values up to 2 ** 16, summed over 2 ** 20 keys, stay inside float32."""
SPANS = 2


class View(NamedTuple):
    """Where a pass's frames go and what they see. It is all data, so that one CUDA graph serves every view."""

    times: Tensor
    """(frames,): how many kept frames precede each in the context. It is also the frame's row in the pose cache."""
    rows: Tensor
    """(frames * tokens,): each token's row in the token cache."""
    spans: Tensor
    """(SPANS, 2) int32: first row and count of the token cache's runs in sight. They include `rows`."""
    poses_from: Tensor
    """(): the earliest time that the pose head sees."""

    @classmethod
    def of(cls, times: range, rows: Sequence[range], spans: Sequence[range], poses_from: int = 0) -> "View":
        runs = [(span.start, len(span)) for span in spans] + [(0, 0)] * (SPANS - len(spans))
        written = torch.cat([torch.arange(run.start, run.stop) for run in rows])
        return cls(torch.tensor(times), written, torch.tensor(runs, dtype=torch.int32), torch.tensor(poses_from))


class TokenCache:
    """One global block's keys and values. A dropped frame needs no undoing: the next one overwrites its rows."""

    def __init__(self, storage: Tensor, logit_bound: float, operations: Operations) -> None:
        self._storage = storage
        """(2, heads, rows, 64), all finite: the kernel reads past a span's end, and gives that no weight."""
        self._bounded = logit_bound < MAX_BOUNDED_LOGIT
        self._operations = operations

    def attend(self, view: View, qkv: Tensor) -> Tensor:
        qkv = qkv.flatten(0, 1)
        # As 8-byte words, the scatter has a quarter of the elements to index.
        self._storage.view(torch.int64).index_copy_(2, view.rows, qkv[:, 1:].view(torch.int64).permute(1, 2, 0, 3))
        return self._operations.attend(qkv[:, 0], self._storage, view.spans, self._bounded)


class PoseCache:
    """The keys and values of one trunk block in one round: a row for each frame, so few that a mask will do."""

    def __init__(self, storage: Tensor) -> None:
        self._storage = storage
        """(2, heads, frames, channels)."""

    def mask(self, view: View) -> Tensor:
        """What to add to the logits (1, frames)."""
        time = torch.arange(self._storage.shape[2], device=self._storage.device)[None]
        return torch.where((time >= view.poses_from) & (time <= view.times[-1]), 0.0, -torch.inf)

    def attend(self, view: View, mask: Tensor, qkv: Tensor) -> Tensor:
        """Here the frames of a pass are the tokens of one sequence: (1, frames, 3, heads, channels)."""
        by_head = qkv[0].permute(1, 2, 0, 3)
        k, v = self._storage.index_copy_(2, view.times, by_head[1:])[:, None]
        return functional.scaled_dot_product_attention(by_head[:1], k, v, mask).transpose(1, 2)

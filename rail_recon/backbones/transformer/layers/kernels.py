# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators
"""`Operations` in Triton. Hopper and later cards load keys with their copy engine, others with plain loads."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from triton.tools.tensor_descriptor import TensorDescriptor

from rail_recon.backbones.transformer.layers.operations import QUERY_SCALE, Operations, Residual
from rail_recon.backbones.transformer.layers.rotary import Rotation

QUERY_BLOCK, KEY_BLOCK = 128, 64
KEY_SPLITS = 2
"""One frame's queries alone make too few programs to fill a large card."""
OPTIONS = {"num_warps": 4, "num_stages": 3, "enable_fp_fusion": True}


class Kernels(Operations):
    static = True

    def __init__(self, *, copy_engine: bool) -> None:
        self._copy_engine = copy_engine

    def add_and_norm(self, residual: Residual, norm: nn.LayerNorm, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        x, branch = residual.x.contiguous(), residual.branch.contiguous()
        total, normed = torch.empty_like(x), torch.empty_like(x, dtype=dtype)
        width = x.shape[-1]
        _add_and_norm[(x.numel() // width,)](
            x, branch, residual.gamma, norm.weight, norm.bias, total, normed, EPS=norm.eps, WIDTH=width, **OPTIONS
        )
        return total, normed

    def norm_and_rotate(self, qkv: Tensor, q_norm: nn.LayerNorm, k_norm: nn.LayerNorm, rotation: Rotation) -> Tensor:
        frames, tokens, _, heads, width = qkv.shape
        out = torch.empty_like(qkv)
        norms = q_norm.weight, q_norm.bias, k_norm.weight, k_norm.bias
        constants = {"SCALE": QUERY_SCALE, "EPS": q_norm.eps, "PAIR": rotation.pair, "HEADS": heads, "WIDTH": width}
        _norm_and_rotate[(frames * tokens,)](
            qkv, out, *norms, rotation.cos, rotation.sin, len(rotation.cos), **constants, **OPTIONS
        )
        return out

    def attend(self, q: Tensor, cache: Tensor, spans: Tensor, bounded: bool) -> Tensor:
        tokens, heads, width = q.shape
        sums = q.new_empty((tokens, KEY_SPLITS, heads, width), dtype=torch.float32)
        totals, peaks = (q.new_empty((tokens, KEY_SPLITS, heads), dtype=torch.float32) for _ in range(2))
        rows = TensorDescriptor.from_tensor(cache.view(-1, width), [KEY_BLOCK, width]) if self._copy_engine else cache
        shape = {"SPLITS": KEY_SPLITS, "HEADS": heads, "WIDTH": width, **OPTIONS}
        tiling = {"QUERIES": QUERY_BLOCK, "KEYS": KEY_BLOCK}
        _attend[(triton.cdiv(tokens, QUERY_BLOCK), heads, KEY_SPLITS)](
            q, rows, spans, sums, totals, peaks, tokens, cache.shape[2], len(spans),
            STRIDE=q.stride(0), BOUNDED=bounded, COPY_ENGINE=self._copy_engine, **shape, **tiling,
        )  # fmt: skip
        out = q.new_empty(q.shape)
        _join_splits[(tokens,)](sums, totals, peaks, out, **shape)
        return out


@triton.jit
def _add_and_norm(x, branch, gamma, weight, bias, total, normed, EPS: tl.constexpr, WIDTH: tl.constexpr):
    channel = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + channel
    value = tl.load(x + at) + tl.load(gamma + channel) * tl.load(branch + at).to(tl.float32)
    tl.store(total + at, value)
    value -= tl.sum(value) / WIDTH
    value *= tl.rsqrt(tl.sum(value * value) / WIDTH + EPS)
    tl.store(normed + at, value * tl.load(weight + channel) + tl.load(bias + channel))


@triton.jit(do_not_specialize=["positions"])
def _norm_and_rotate(
    qkv, out, q_weight, q_bias, k_weight, k_bias, cosines, sines, positions,
    SCALE: tl.constexpr, EPS: tl.constexpr, PAIR: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    token, channel = tl.program_id(0), tl.arange(0, WIDTH)[None, :]
    cos = tl.load(cosines + token % positions * WIDTH + channel)
    sin = tl.load(sines + token % positions * WIDTH + channel)
    q = (token * 3 * HEADS + tl.arange(0, HEADS)[:, None]) * WIDTH
    k, v = q + HEADS * WIDTH, q + 2 * HEADS * WIDTH
    tl.store(out + q + channel, _turned(qkv + q, q_weight, q_bias, cos, sin, channel, EPS, PAIR, WIDTH) * SCALE)
    tl.store(out + k + channel, _turned(qkv + k, k_weight, k_bias, cos, sin, channel, EPS, PAIR, WIDTH))
    tl.store(out + v + channel, tl.load(qkv + v + channel))


@triton.jit
def _turned(heads, weight, bias, cos, sin, channel, EPS: tl.constexpr, PAIR: tl.constexpr, WIDTH: tl.constexpr):
    x = tl.load(heads + channel).to(tl.float32)
    x -= tl.sum(x, 1)[:, None] / WIDTH
    x *= tl.rsqrt(tl.sum(x * x, 1)[:, None] / WIDTH + EPS)
    x = x * tl.load(weight + channel) + tl.load(bias + channel)
    return x * cos + tl.gather(x, tl.broadcast_to(channel ^ PAIR, x.shape), 1) * sin


@triton.jit(do_not_specialize=["tokens", "capacity", "span_count"])
def _attend(
    queries, rows, spans, sums, totals, peaks, tokens, capacity, span_count,
    STRIDE: tl.constexpr, BOUNDED: tl.constexpr, SPLITS: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, COPY_ENGINE: tl.constexpr,
):  # fmt: skip
    """One block of one head's queries over its share of each span. Spans are read here, so key counts are data."""
    token = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    head, split, channel = tl.program_id(1), tl.program_id(2), tl.arange(0, WIDTH)[None, :]
    q = tl.load(queries + token[:, None] * STRIDE + head * WIDTH + channel, token[:, None] < tokens, 0.0)
    keys, values = head * capacity, (HEADS + head) * capacity
    weighted, total = tl.zeros((QUERIES, WIDTH), tl.float32), tl.zeros((QUERIES,), tl.float32)
    peak = tl.full((QUERIES,), 0.0 if BOUNDED else float("-inf"), tl.float32)
    for span in range(span_count):
        first, count = tl.load(spans + 2 * span), tl.load(spans + 2 * span + 1)
        share = tl.cdiv(count, SPLITS * KEYS) * KEYS
        start, stop = first + tl.minimum(split * share, count), first + tl.minimum(split * share + share, count)
        ragged = stop - (stop - start) % KEYS
        for row in range(start, ragged, KEYS):
            k = _load_block(rows, keys + row, KEYS, KEYS, WIDTH, COPY_ENGINE)
            v = _load_block(rows, values + row, KEYS, KEYS, WIDTH, COPY_ENGINE)
            weighted, total, peak = _accumulate(tl.dot(q, k.T), v, weighted, total, peak, BOUNDED)
        if ragged < stop:
            k = _load_block(rows, keys + ragged, stop - ragged, KEYS, WIDTH, COPY_ENGINE)
            v = _load_block(rows, values + ragged, stop - ragged, KEYS, WIDTH, COPY_ENGINE)
            logits = tl.where(tl.arange(0, KEYS)[None, :] < stop - ragged, tl.dot(q, k.T), float("-inf"))
            weighted, total, peak = _accumulate(logits, v, weighted, total, peak, BOUNDED)
    at = (token * SPLITS + split) * HEADS + head
    tl.store(sums + at[:, None] * WIDTH + channel, weighted, token[:, None] < tokens)
    tl.store(totals + at, total, token < tokens)
    tl.store(peaks + at, peak, token < tokens)


@triton.jit
def _load_block(rows, first, count, KEYS: tl.constexpr, WIDTH: tl.constexpr, COPY_ENGINE: tl.constexpr):
    """Rows past `count` are finite, but mean nothing."""
    if COPY_ENGINE:
        block = rows.load([first, 0])
    else:
        row = tl.arange(0, KEYS)[:, None]
        block = tl.load(rows + (first + row) * WIDTH + tl.arange(0, WIDTH)[None, :], row < count, 0.0)
    return block


@triton.jit
def _accumulate(logits, v, weighted, total, peak, BOUNDED: tl.constexpr):
    if not BOUNDED:
        higher = tl.maximum(peak, tl.max(logits, 1))
        fade = tl.exp2(peak - higher)
        logits, weighted, total, peak = logits - higher[:, None], weighted * fade[:, None], total * fade, higher
    weights = tl.exp2(logits)
    return tl.dot(weights.to(v.dtype), v, weighted), total + tl.sum(weights, 1), peak


@triton.jit
def _join_splits(sums, totals, peaks, out, SPLITS: tl.constexpr, HEADS: tl.constexpr, WIDTH: tl.constexpr):
    token, head, channel = tl.program_id(0), tl.arange(0, HEADS), tl.arange(0, WIDTH)
    at = (token * SPLITS + tl.arange(0, SPLITS)[:, None]) * HEADS + head[None, :]
    peak = tl.load(peaks + at)
    fade = tl.exp2(peak - tl.max(peak, 0)[None, :])
    weighted = tl.sum(tl.load(sums + at[:, :, None] * WIDTH + channel[None, None, :]) * fade[:, :, None], 0)
    total = tl.sum(tl.load(totals + at) * fade, 0)
    tl.store(out + (token * HEADS + head[:, None]) * WIDTH + channel[None, :], weighted / total[:, None])

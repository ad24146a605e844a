"""GRF-Recon's distillation loss, on one picture run as a context of its own."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rail_recon.backbones.transformer.adapt.samples import Sample
from rail_recon.backbones.transformer.layers.model import Model
from rail_recon.backbones.transformer.preprocessing import Preprocessing

POINT_WEIGHT = 0.4
MIN_POINTS = 20


class Comparison(NamedTuple):
    """The network's depth and confidence (N,) at the true points (N, 3). No result depends on either's unit."""

    depth: Tensor
    confidence: Tensor
    points: Tensor

    def loss(self) -> Tensor:
        """The confidence stands for the inverse of the variance."""
        depth, points = self.depth / self.depth.mean(), self.points / self.points[:, 2].mean()
        depth_loss = (self.confidence * (depth - points[:, 2]) ** 2 - self.confidence.log()).mean() / 2
        point_loss: Tensor = torch.linalg.vector_norm(points / points[:, 2:] * depth[:, None] - points, dim=1).mean()
        return depth_loss + POINT_WEIGHT * point_loss

    def error(self) -> float:
        """The mean relative error of the depth, after scaling it by the median ratio."""
        ratio = self.depth / self.points[:, 2]
        return float((ratio / ratio.median() - 1).abs().mean())


def compare(model: Model, sample: Sample, side_px: int) -> Comparison | None:
    """None if the sample has next to no depth where the network looks."""
    device = next(model.parameters()).device
    height, width = sample.image.shape[:2]
    prepare = Preprocessing(height, width, model.resizes(height, width, side_px), side_px, device)
    places = 2 * torch.tensor(sample.places, dtype=torch.float32, device=device) - 1
    places[:, 1] *= 1 + 2 * prepare.margin_px / prepare.height
    seen = places[:, 1].abs() < 1
    if seen.sum() < MIN_POINTS:
        return None
    picture = prepare(torch.tensor(sample.image, device=device))
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        patches = model.aggregator.patch_embed(picture)
        taps = model.taps(patches, torch.zeros(1, dtype=torch.int64, device=device), anchoring=True)
    maps = model.depth_head(taps, *patches.shape[1:3])
    at_points = functional.grid_sample(maps, places[None, None, seen], padding_mode="border", align_corners=False)
    depth, confidence = at_points[0, :, 0]
    return Comparison(depth, confidence, torch.tensor(sample.points, dtype=torch.float32, device=device)[seen])

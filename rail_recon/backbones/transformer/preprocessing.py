"""From a frame's picture to a network's input, on the network's device."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rail_recon.backbones.transformer.layers.model import Resize

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Preprocessing:
    """Pillow's resizes are linear and separable, so any chain of them is one matrix for each axis."""

    def __init__(self, height: int, width: int, resizes: list[Resize], side_px: int, device: torch.device) -> None:
        down = _resampling(height, [(size, kind) for size, _, kind in resizes])
        across = _resampling(width, [(size, kind) for _, size, kind in resizes])
        self.margin_px = max(0, len(down) - side_px) // 2
        """The rows cut from the top, and again from the bottom, of a picture that is taller than wide."""
        self._down, self._across = down[self.margin_px :][:side_px].to(device), across.T.contiguous().to(device)
        self.height, self.width = len(self._down), len(across)
        self._mean, self._deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=device)[..., None, None]

    def __call__(self, image: Tensor) -> Tensor:
        """(1, 3, height, width), normalised, from a blue-green-red uint8 picture."""
        rgb = image.permute(2, 0, 1).flip(0).contiguous() / 255
        resized: Tensor = (((self._down @ rgb @ self._across).clamp(0, 1) - self._mean) / self._deviation)[None]
        return resized


def _resampling(size: int, steps: list[tuple[int, Image.Resampling]]) -> Tensor:
    """The matrix (new size, size): what the steps make of the identity."""
    matrix = Image.fromarray(np.eye(size, dtype=np.float32))
    for new_size, kind in steps:
        matrix = matrix.resize((size, new_size), kind)
    return torch.from_numpy(np.array(matrix))

"""What a network is to the loader, the engine and the adapter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from PIL.Image import Resampling
from torch import Tensor, nn

from rail_recon.backbones.transformer.layers.aggregator import Aggregator
from rail_recon.backbones.transformer.layers.block import Memory, Sizes
from rail_recon.backbones.transformer.layers.cache import PoseCache, View
from rail_recon.backbones.transformer.layers.depth_head import DepthHead
from rail_recon.backbones.transformer.layers.operations import Operations

Resize = tuple[int, int, Resampling]
"""Height, width and filter."""


class Model(nn.Module, ABC):
    name: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]] = ()
    """What may stand before the names in a checkpoint."""
    unused: ClassVar[tuple[str, ...]] = ("point_head.", "aggregator.patch_embed.mask_token")
    """How the names begin of a checkpoint's tensors that inference does not use."""
    has_unlisted_modules: ClassVar[bool] = False
    """Whether the published checkpoint may hold whole modules besides."""
    aggregator: Aggregator

    def __init__(self, sizes: Sizes, operations: Operations) -> None:
        super().__init__()
        self.sizes, self.operations = sizes, operations
        self.depth_head = DepthHead(sizes)

    @staticmethod
    @abstractmethod
    def resizes(height: int, width: int, side_px: int) -> list[Resize]:
        """How the authors bring a picture to the network's size."""

    @abstractmethod
    def taps(self, patches: Tensor, times: Tensor, anchoring: bool, memories: Sequence[Memory] = ()) -> list[Tensor]:
        """The aggregator's taps for patch tokens (frames, rows, cols, width); `anchoring` in a context's first pass."""

    @abstractmethod
    def poses(self, tap: Tensor, view: View, caches: Sequence[Sequence[PoseCache]]) -> tuple[Tensor, Tensor]:
        """From the last tap: pose encodings (frames, 9), and the factors (frames,) on the depth head's depth."""

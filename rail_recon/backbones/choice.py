"""Choosing and making the backbone. Each is imported only when chosen: torch alone takes seconds."""

import ctypes
import logging

from rail_recon.backbones.protocol import Backbone
from rail_recon.backbones.transformer.published import cached_weights, missing_packages, require_network
from rail_recon.config import BackboneSettings, Settings

logger = logging.getLogger(__name__)


def make_backbone(settings: Settings, *, live: bool = False) -> Backbone:
    """A backbone asked for by name is that one or an error. `live` lets it shed depth maps rather than fall behind."""
    name, reason = settings.backbone.name, "as asked"
    if name == "auto":
        obstacle = _obstacle_to_network(settings.backbone)
        name = "geometric" if obstacle else "lingbot-map"
        reason = f"because {obstacle or 'a GPU and its weights are at hand'}"
    logger.info("Backbone: %s, %s.", name, reason)
    if name == "geometric":
        if settings.backbone.weights or settings.backbone.adapter:
            logger.warning("The geometric backbone has no use for the weights or adapter given.")
        from rail_recon.backbones.geometric.backbone import GeometricBackbone

        return GeometricBackbone(settings.context, live=live)
    require_network(name)
    from rail_recon.backbones.transformer.assembly import network_backbone

    return network_backbone(name, settings)


def _obstacle_to_network(settings: BackboneSettings) -> str | None:
    """Why `auto` cannot take LingBot-Map. The cheap questions come first."""
    if not settings.device.startswith("cuda") or not _has_nvidia_driver():
        return "there is no CUDA GPU"
    if remedy := missing_packages():
        return remedy
    if settings.weights is None and cached_weights("lingbot-map") is None:
        return "lingbot-map's weights are not on this machine (rail-recon fetch-weights gets them)"
    from rail_recon.backbones.transformer.device import unusable

    return unusable(settings.device)


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True

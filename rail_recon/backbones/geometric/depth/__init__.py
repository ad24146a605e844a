"""Dense depth with confidence, from the camera's own motion."""

from rail_recon.backbones.geometric.depth.selection import DepthFromMotion

__all__ = ["DepthFromMotion"]

"""The ego rails, in one picture or along a video."""

from rail_recon.gauge.rails.detection import find_rails
from rail_recon.gauge.rails.tracker import RailTracker

__all__ = ["RailTracker", "find_rails"]

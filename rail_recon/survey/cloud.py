"""One keyframe's points, unfused."""

from rail_recon.records import Keyframe
from rail_recon.survey.results import Cloud
from rail_recon.survey.views import View

FARTHEST_M = 40.0
"""Depth from a camera that moves along its line of sight is too poor beyond this."""


def keyframe_cloud(keyframe: Keyframe) -> Cloud:
    """The confident surfaces in the world, from every second pixel of the depth map."""
    view = View(keyframe)
    points, pixels, _ = view.samples(2, FARTHEST_M)
    return Cloud(points, view.colours(pixels))

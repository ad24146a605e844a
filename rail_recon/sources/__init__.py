"""Where frames come from: videos, folders of pictures and bags, with their calibration files."""

from rail_recon.sources.source import Source, open_source

__all__ = ["Source", "open_source"]

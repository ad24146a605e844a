"""From a run's chainage to the line's own kilometres."""

from rail_recon.config import GeoreferenceSettings


def line_km(chainage_m: float, settings: GeoreferenceSettings) -> float | None:
    """None where no start kilometre is set."""
    if settings.start_km is None:
        return None
    return settings.start_km + chainage_m / (1000 if settings.km_direction == "rising" else -1000)

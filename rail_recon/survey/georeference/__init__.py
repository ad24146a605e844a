"""A run on the map of the world.

`clock` finds the ride in the log, `start` makes a first `warp`, and `smoother` bends it onto the fixes under the
`terms`; `fit` drives these and refuses what does not hold up. `carrier` then moves the map, and `outputs` writes it.
"""

from rail_recon.survey.georeference.placing import georeference
from rail_recon.survey.georeference.projection import projected_crs

__all__ = ["georeference", "projected_crs"]

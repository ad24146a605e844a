"""The camera's height in metres, and its place across the track. The gauge is the ruler."""

import logging
import math

from rail_recon.config import GaugeSettings
from rail_recon.gauge.estimators import Regression, RunningMedian
from rail_recon.gauge.ground import RailPlan
from rail_recon.records import Mounting

logger = logging.getLogger(__name__)

PLAUSIBLE_HEIGHT_M = (0.5, 6.0)
MIN_RAIL_SAMPLES = 10
AGREEMENT = 0.05
"""Rails that give a height further than this from the usual are a switch's, or no rails."""
GIVEN_SIGMA_M = 0.02
BALLAST_SHARE = 1.08
"""Ballast lies a little under the sleepers' tops, so the bed's points lie this many rail heights down."""
BED_SIGMA_M = 0.02
NOMINAL_HEIGHT = 2.5
"""With no ruler at all, the unit is whatever puts the ground this far down."""


class Height:
    def __init__(self, settings: GaugeSettings, known: Mounting | None) -> None:
        self._settings = settings
        self._given_m = settings.camera_height_m or (float(known.track_from_camera[2, 3]) if known else None)
        self._from_rails = RunningMedian(memory=1000)
        self._stands_on_rails = known is not None
        self._warned = False
        offset = float(known.track_from_camera[1, 3] / known.track_from_camera[2, 3]) if known else 0.0
        self._offset = Regression((offset, 0.0), (0.02 if known else 0.5, 3.0), wander=1e-5)
        self._steps = 0
        self.offset = offset
        """Of the camera, to the left of the track's centre now, in camera heights."""

    @property
    def rails_seen(self) -> bool:
        """Often and steadily enough to be rails."""
        rails = self._from_rails
        return rails.count >= MIN_RAIL_SAMPLES and rails.sigma < AGREEMENT * rails.value

    @property
    def is_given(self) -> bool:
        return self._given_m is not None

    @property
    def known(self) -> bool:
        return self.is_given or self.rails_seen

    @property
    def over_rails_m(self) -> float:
        return self._given_m or (self._from_rails.value if self.rails_seen else NOMINAL_HEIGHT)

    @property
    def over_bed_m(self) -> float:
        on_rails = self._stands_on_rails or (self.rails_seen and self._conflict_m < 2 * AGREEMENT * self.over_rails_m)
        return self.over_rails_m + on_rails * BALLAST_SHARE * self._settings.rail_height_m

    @property
    def sigma_m(self) -> float:
        if self.is_given:
            return math.hypot(GIVEN_SIGMA_M, self._conflict_m if self._from_rails.count > self._steps / 3 else 0)
        return math.hypot(self._from_rails.sigma, 0.004 * self.over_rails_m)

    @property
    def scale_sigma(self) -> float:
        return math.hypot(self.sigma_m, BED_SIGMA_M) / self.over_bed_m

    @property
    def straight_offset(self) -> float:
        return self._offset.value

    @property
    def _conflict_m(self) -> float:
        return abs(self._from_rails.value - self.over_rails_m) if self.rails_seen else 0.0

    def add(self, plan: RailPlan | None, curvature: float, heights: float) -> bool:
        """Take what was seen after a step of `heights`; say whether the rails fit what is known."""
        self._steps += 1
        modelled = self._offset.value + float(self._offset.coefficients[1]) * curvature
        fits = plan is not None and self._add_height(plan)
        measured = modelled
        if plan is not None and fits:
            self._offset.add(plan.offset, math.hypot(0.005, 0.3 * curvature), curvature)
            if self._from_rails.count < MIN_RAIL_SAMPLES or abs(plan.offset - modelled) < 0.06:
                measured = plan.offset
        self.offset += (measured - self.offset) * (-math.expm1(-2 * heights) if self._from_rails.count > 1 else 1)
        return fits

    def _add_height(self, plan: RailPlan) -> bool:
        height_m = (self._settings.gauge_m + self._settings.rail_head_width_m) / plan.spacing
        if not PLAUSIBLE_HEIGHT_M[0] < height_m < PLAUSIBLE_HEIGHT_M[1]:
            return False
        self._from_rails.add(height_m)
        if self._from_rails.count > 100 and self._conflict_m > AGREEMENT * height_m and not self._warned:
            self._warned = True
            logger.warning(
                "The rails put the camera %.2f m high, not %.2f m as given: check the gauge and the height.",
                self._from_rails.value,
                self.over_rails_m,
            )
        return abs(height_m / (self._given_m or self._from_rails.value) - 1) < AGREEMENT

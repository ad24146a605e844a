"""The camera's height in metres, and its place across the track. The gauge is the ruler."""

import logging
import math

from rail_recon.config import GaugeSettings
from rail_recon.gauge.estimators import Regression, RunningMedian
from rail_recon.gauge.ground import RailPlan
from rail_recon.records import Mounting

logger = logging.getLogger(__name__)

PLAUSIBLE_HEIGHT_M = (0.5, 6.0)
MIN_RAIL_SAMPLES, MIN_RAIL_HEIGHTS = 8, 4.0
"""Rails are believed once they have agreed this often, and over this many camera heights of track."""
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
        self._given_m, self._given_sigma_m, self.offset = settings.camera_height_m, GIVEN_SIGMA_M, 0.0
        if known is not None:
            left_m, up_m = known.track_from_camera[1:3, 3]
            self.offset = float(left_m / up_m)
            """Of the camera, to the left of the track's centre now, in camera heights."""
            if self._given_m is None:
                self._given_m, self._given_sigma_m = float(up_m), max(known.sigma_m, GIVEN_SIGMA_M)
        self._is_on_rails = known is not None and settings.camera_height_m is None
        self._from_rails, self._lately = RunningMedian(memory=1000), RunningMedian(memory=21)
        self._agreed_heights = 0.0
        self._offset = Regression((self.offset, 0.0), (0.1 if known else 0.5, 3.0), wander=1e-5)
        self._first_believed_m: float | None = None
        self._has_warned = False

    @property
    def rails_seen(self) -> bool:
        return self._first_believed_m is not None

    @property
    def is_given(self) -> bool:
        return self._given_m is not None

    @property
    def known(self) -> bool:
        return self.is_given or self.rails_seen

    @property
    def over_rails_m(self) -> float:
        if not self.rails_seen or self._conflict_m:
            return self._given_m or NOMINAL_HEIGHT
        if self._given_m is None:
            return self._from_rails.value
        share = self._given_sigma_m**2 / (self._given_sigma_m**2 + self._rails_sigma_m**2)
        return self._given_m + share * (self._from_rails.value - self._given_m)

    @property
    def over_bed_m(self) -> float:
        on_rails = self._is_on_rails or self.rails_seen
        return self.over_rails_m + on_rails * BALLAST_SHARE * self._settings.rail_height_m

    @property
    def sigma_m(self) -> float:
        if not self.rails_seen:
            return self._given_sigma_m
        sigma_m = min(self._rails_sigma_m, self._given_sigma_m) if self.is_given else self._rails_sigma_m
        return math.hypot(sigma_m, self._conflict_m, _gap_m(self._lately.value, self._from_rails.value))

    @property
    def scale_sigma(self) -> float:
        """A height given with no rails in view may be over the ground, or over rails that are not found."""
        doubt_m = 0.0 if self._is_on_rails or self.rails_seen else self._settings.rail_height_m
        return math.hypot(self.sigma_m, BED_SIGMA_M, doubt_m) / self.over_bed_m

    @property
    def straight_offset(self) -> float:
        return self._offset.value

    @property
    def _rails_sigma_m(self) -> float:
        """Over a short stretch, the pair that was followed may have held a guard rail."""
        doubt = 0.004 + 0.4 * math.exp(-self._agreed_heights / 2)
        return math.hypot(self._from_rails.sigma, doubt * self._from_rails.value)

    @property
    def _conflict_m(self) -> float:
        return _gap_m(self._given_m, self._from_rails.value) if self._given_m and self.rails_seen else 0.0

    def add(self, plan: RailPlan | None, curvature: float, heights: float) -> bool:
        """Take what was seen after a step of `heights`; say whether the rails fit what is known."""
        offset = self._offset.value + float(self._offset.coefficients[1]) * curvature
        fits = plan is not None and self._add_height(plan, heights)
        if plan is not None and fits:
            unsettled_roll = 0.05 * math.exp(-self._agreed_heights / 6)
            self._offset.add(plan.offset, math.hypot(0.005, 0.3 * curvature, unsettled_roll), curvature)
            if not self.rails_seen or abs(plan.offset - offset) < 0.06:
                offset = plan.offset
        self.offset += (offset - self.offset) * (-math.expm1(-2 * heights) if self._from_rails.count > 1 else 1)
        return fits

    def _add_height(self, plan: RailPlan, heights: float) -> bool:
        height_m = (self._settings.gauge_m + self._settings.rail_head_width_m) / plan.spacing
        if not PLAUSIBLE_HEIGHT_M[0] < height_m < PLAUSIBLE_HEIGHT_M[1]:
            return False
        self._from_rails.add(height_m)
        self._lately.add(height_m)
        usual_m = self._from_rails.value
        if _gap_m(height_m, usual_m):
            return False
        self._agreed_heights += heights
        if self._from_rails.count >= MIN_RAIL_SAMPLES and self._agreed_heights > MIN_RAIL_HEIGHTS:
            self._first_believed_m = self._first_believed_m or usual_m
            self._warn_of_conflict(self._given_m or self._first_believed_m, usual_m)
        return True

    def _warn_of_conflict(self, believed_m: float, usual_m: float) -> None:
        if _gap_m(believed_m, usual_m) and not self._has_warned:
            self._has_warned = True
            given = "as given: check the gauge and the height"
            first = "as they did at first: do not trust the distances so far"
            message = "The rails put the camera %.2f m high, not %.2f m %s."
            logger.warning(message, usual_m, believed_m, given if self.is_given else first)


def _gap_m(one_m: float, other_m: float) -> float:
    """The difference of two heights, or 0 where they agree."""
    return abs(one_m - other_m) if abs(one_m - other_m) > AGREEMENT * other_m else 0.0

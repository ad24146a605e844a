"""The mapper stage: placements and keyframes in; map tiles, clearance and findings out."""

import logging
import math
from collections import deque
from collections.abc import Iterable

from rail_recon.config import GaugeSettings, SurveySettings
from rail_recon.records import Keyframe, Placement, Tracking
from rail_recon.survey.envelope import PROFILES, Envelope
from rail_recon.survey.fusion import Fusion
from rail_recon.survey.ledger import Ledger
from rail_recon.survey.legs import CONTEXT_M, SIGHT_M, STRETCH_M, Route, Stretch, Waypoint, is_certain
from rail_recon.survey.results import SurveyUpdate
from rail_recon.survey.verdict import judge
from rail_recon.survey.views import View

log = logging.getLogger(__name__)

STANDARD_GAUGE_M = 1.435
WAYPOINT_SPACING_M = 0.4
FINDINGS_OPEN_M = STRETCH_M + 2 * CONTEXT_M + SIGHT_M
"""Until the train is this far from a finding, the next stretch may still add to it."""


class Mapper:
    """A stretch is judged once the train has passed it, along the track that it ran on.

    Every metre that the train has been on gets one row for each side, and every object one finding. Passes over the
    same chainage are merged while its rows are open: infringed outweighs clear, and clear unobserved. A row is final
    when the train is `ledger.ROWS_OPEN_M` from it. Track revisited after that is still judged: an object not reported
    before gives a finding, and second rows, infringed, that outrank the first. Nothing else is repeated.
    """

    def __init__(self, survey: SurveySettings, gauge: GaugeSettings) -> None:
        if survey.profile.upper() in PROFILES and abs(gauge.gauge_m - STANDARD_GAUGE_M) > 0.05:
            log.warning(
                "%s is a profile for standard gauge, and is applied at full size to this %g m track. "
                "For the line's own, give a profile file.",
                survey.profile.upper(),
                gauge.gauge_m,
            )
        self._envelope = Envelope(survey)
        self._fusion = Fusion(survey.voxel_m)
        self._route = Route()
        self._ledger = Ledger()
        self._ahead: deque[Waypoint] = deque()
        """Waypoints later than the last keyframe. They wait, so that it is all one how far ahead placements run."""
        self._last: Waypoint | None = None
        self._view: View | None = None

    def add_placement(self, placement: Placement) -> None:
        last = self._last
        if (
            last is None
            or abs(placement.chainage_m - last.chainage_m) >= WAYPOINT_SPACING_M
            or (last.certain and not is_certain(placement))
        ):
            self._last = Waypoint.of(placement)
            self._ahead.append(self._last)

    def add_keyframe(self, keyframe: Keyframe) -> SurveyUpdate:
        """Keyframes come in order, each after its own placement."""
        placement = keyframe.placement
        self._travel(placement.stamp_ns)
        tiles = []
        if placement.tracking is not Tracking.COASTING:
            view = self._view = View(keyframe, self._view)
            tiles = self._fusion.add(view)
            if placement.metric:
                self._route.add_view(view)
        return SurveyUpdate(tiles, *self._ledger.close(placement.chainage_m, FINDINGS_OPEN_M))

    def finish(self) -> SurveyUpdate:
        self._travel(math.inf)
        self._judge(self._route.finish())
        return SurveyUpdate(self._fusion.finish(), *self._ledger.close(math.inf, FINDINGS_OPEN_M))

    def _travel(self, until_ns: float) -> None:
        while self._ahead and self._ahead[0].stamp_ns <= until_ns:
            waypoint = self._ahead.popleft()
            self._ledger.visit(waypoint.chainage_m)
            self._judge(self._route.add_waypoint(waypoint))

    def _judge(self, stretches: Iterable[Stretch]) -> None:
        for stretch in stretches:
            self._ledger.enter(*judge(stretch, self._envelope))

"""Fit a ride to a GNSS log, or say why it cannot be done."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pyproj import CRS, Transformer

from rail_recon.arrays import Array
from rail_recon.config import GeoreferenceSettings
from rail_recon.errors import RailReconError
from rail_recon.sources.gnss import Fixes
from rail_recon.sources.gnss.times import EPOCH_RANGE_S, time_range
from rail_recon.survey.georeference.clock import BEYOND_CHANCE, EVEN_VARIETY, SAME_SHIFT_S, Shifts, compare_shifts
from rail_recon.survey.georeference.motion import LONGEST_INTERVAL_S, STEP_S, Motion
from rail_recon.survey.georeference.ride import Ride
from rail_recon.survey.georeference.smoother import Smoothed, smooth
from rail_recon.survey.georeference.start import first_warp

FEWEST_FIXES = 5
FASTEST_FIXES_S = 0.099
"""Fixes closer in time than this repeat each other's errors, and are thinned."""
LONGEST_LOG_S = 7 * 86_400
WORST_STRAIN = 10.0
WORST_STRETCH, MOST_STRETCHED = 0.1, 0.1
"""The rails hold a run's scale steadier than this, for all but this share of it. A given clock doubles the first."""
WORST_MISS_M = 10.0
WORST_CLOCK_M = 10.0
"""The clock's uncertainty, as distance along the track, beyond which the motion is taken not to determine it."""
SAME_CLOCK_SIGMA_S, DATED_CLOCK_SIGMA_S = 0.1, 1.0
"""How well the stamps of one clock agree, and those of two that both carry the date, where the motion cannot say."""
LOOK_ALIKE_REJECTED, LOOK_ALIKE_MISS_M = 0.08, 1.0
NO_MATCH = "no part of the GNSS log clearly speeds up, slows and turns as this ride does"
OTHER_RIDE = "check that the log is of this ride"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    smoothed: Smoothed
    ground: CRS
    """Where the warp leads: a transverse Mercator projection, true to scale at the middle of the ride."""
    has_altitude: bool
    clock: Literal["given", "estimated", "shared"]
    """Shared: the motion does not tell, but both clocks carry the date or span the same time, and are taken as one."""
    longest_bridge_m: float
    """The longest stretch without an accepted fix."""

    @property
    def clock_offset_s(self) -> float:
        return float(np.median(self.smoothed.warp.offsets_s))


def fit_ride(ride: Ride, fixes: Fixes, settings: GeoreferenceSettings, *, same_clock: bool = False) -> Fit:
    """`same_clock` says that pictures and fixes were stamped by one clock, as in one bag."""
    if not ride.travelled[-1]:
        raise RailReconError("the vehicle never moves in this run, so fixes cannot tell which way it faces")
    fitter = _Fitter(ride, _thinned(fixes), settings.lever_arm_m)
    if settings.clock_offset_s is not None:
        return fitter.fit(settings.clock_offset_s, "given")

    shifts = compare_shifts(fitter.ours, fitter.theirs, ride.scale_range)
    trust_s, doubt_s = _trust_s(ride, fixes, same_clock), shifts.doubt_of_zero_s
    if shifts.found:
        fit = fitter.estimate(float(shifts.offsets_s[shifts.best]))
        sigma_s, speed_mps = fit.smoothed.clock_sigma_s, fit.smoothed.warp.progress_m[-1] / np.ptp(ride.times_s)
        doubt_s = doubt_s if abs(fit.clock_offset_s) < 3 * sigma_s else None
        expected = (trust_s or np.inf) < np.inf and abs(fit.clock_offset_s) < SAME_SHIFT_S
        if shifts.evidence[shifts.best] < BEYOND_CHANCE and not expected and not _seamless(fit.smoothed):
            raise RailReconError(fitter.unplaced(NO_MATCH))
        if sigma_s * speed_mps <= WORST_CLOCK_M and (doubt_s is None or sigma_s < (trust_s or np.inf)):
            return fit
    if trust_s is None or doubt_s is None:
        raise RailReconError(fitter.unplaced(_why_not(shifts)))
    fit = fitter.fit(0.0, "shared")
    log.warning("The motion cannot check the camera's clock against the log's: taking them as one.")
    return _doubted(fit, min(trust_s, max(doubt_s, STEP_S)))


def _trust_s(ride: Ride, fixes: Fixes, same_clock: bool) -> float | None:
    """How well the clocks agree, going by their stamps alone. None where nothing suggests that they do."""
    if same_clock:
        return SAME_CLOCK_SIGMA_S
    if ride.times_s[0] > EPOCH_RANGE_S[0]:
        return DATED_CLOCK_SIGMA_S
    apart_s = np.abs(fixes.times_s[[0, -1]] - ride.times_s[[0, -1]])
    own_telemetry = apart_s[0] < FASTEST_FIXES_S and apart_s[1] < np.median(np.diff(fixes.times_s)) + STEP_S
    return np.inf if own_telemetry else None


def _doubted(fit: Fit, clock_sigma_s: float) -> Fit:
    """With an assumed clock's uncertainty in that of every place."""
    warp = fit.smoothed.warp
    speeds_mps = np.gradient(warp.progress_m[warp.frames], warp.ride.times_s[warp.frames])
    sigmas_m = np.hypot(fit.smoothed.position_sigmas_m, speeds_mps * clock_sigma_s)
    return replace(fit, smoothed=replace(fit.smoothed, position_sigmas_m=sigmas_m, clock_sigma_s=clock_sigma_s))


def _seamless(smoothed: Smoothed) -> bool:
    """A short ride has look-alikes. They leave runs of rejected fixes, or misses well above the fixes' own scatter."""
    rejected, scatter_m = ~smoothed.accepted, np.median(np.abs(np.diff(smoothed.misses_m)))
    in_runs = np.mean(rejected[2:] & rejected[1:-1] & rejected[:-2])
    return bool(in_runs < LOOK_ALIKE_REJECTED and np.median(smoothed.misses_m) < LOOK_ALIKE_MISS_M + 3 * scatter_m)


def _why_not(shifts: Shifts) -> str:
    best, rival = shifts.best, shifts.rival
    if shifts.convincing and shifts.sharp and rival is not None:
        offsets = " and ".join(f"{offset_s:.1f}" for offset_s in sorted(shifts.offsets_s[[best, rival]]))
        return f"the ride fits the GNSS log about equally at clock offsets of {offsets} s"
    if shifts.convincing or (shifts.plausible.any() and shifts.variety[best] < EVEN_VARIETY):
        return "the ride's speed and curvature are too even for it to be found in the GNSS log"
    return NO_MATCH


def _thinned(fixes: Fixes) -> Fixes:
    """At most ten a second, and without the stray dates that a receiver gives before it knows the time."""
    times_s = fixes.times_s
    kept = np.unique((times_s - times_s[0]) // FASTEST_FIXES_S, return_index=True)[1]
    near = kept[np.abs(times_s[kept] - times_s[len(times_s) // 2]) < LONGEST_LOG_S]
    if len(near) < 0.9 * len(kept):
        raise RailReconError(f"the GNSS log runs {time_range(times_s)}; cut it down to the week of the ride")
    if len(near) < FEWEST_FIXES or np.median(np.diff(times_s[near])) > LONGEST_INTERVAL_S or np.ptp(times_s[near]) < 2:
        raise RailReconError(
            f"the GNSS log has {len(near)} fixes {time_range(times_s)}; a fit needs {FEWEST_FIXES} or more, "
            f"over some seconds and at most {LONGEST_INTERVAL_S:g} s apart"
        )
    altitude_m = fixes.altitude_m[near] if fixes.has_altitude else np.full(len(near), np.nan)
    return Fixes(times_s[near], fixes.latitude_deg[near], fixes.longitude_deg[near], altitude_m)


def _ground(fixes: Fixes, among: Array) -> tuple[CRS, Array]:
    """A projection centred on some of the fixes, and all of them (M, 3) in it."""
    middle = among[np.argsort(fixes.longitude_deg[among])[len(among) // 2]]
    ground = CRS(proj="tmerc", lat_0=fixes.latitude_deg[middle], lon_0=fixes.longitude_deg[middle], datum="WGS84")
    plan = Transformer.from_crs("EPSG:4326", ground, always_xy=True).transform(fixes.longitude_deg, fixes.latitude_deg)
    return ground, np.column_stack([*np.nan_to_num(plan, posinf=0), fixes.altitude_m])


class _Fitter:
    def __init__(self, ride: Ride, fixes: Fixes, lever_arm_m: tuple[float, float, float]) -> None:
        self._ride, self._fixes, self._lever_arm_m = ride, fixes, lever_arm_m
        points = _ground(fixes, np.arange(len(fixes.times_s)))[1]
        self.ours = Motion.of_ride(ride.times_s, ride.plan)
        self.theirs = Motion.of_log(fixes.times_s, points[:, 0] + 1j * points[:, 1])
        self.ranges = f"the camera runs {time_range(ride.times_s)} and the log {time_range(fixes.times_s)}"

    def unplaced(self, cause: str) -> str:
        remedy = "run `rail-recon georeference` with --clock-offset, the log's time minus the camera's"
        return f"{cause}; {OTHER_RIDE}, and if it is, {remedy} ({self.ranges})"

    def estimate(self, offset_s: float) -> Fit:
        """From a rough offset. The second pass has the fixes that really fall in the ride."""
        fit = self.fit(offset_s, "estimated")
        return fit if abs(fit.clock_offset_s - offset_s) < STEP_S else self.fit(fit.clock_offset_s, "estimated")

    def fit(self, offset_s: float, clock: Literal["given", "estimated", "shared"]) -> Fit:
        ride, seen_s = self._ride, self._fixes.times_s - offset_s
        during = np.flatnonzero((seen_s >= ride.times_s[0]) & (seen_s <= ride.times_s[-1]))
        if len(during) < FEWEST_FIXES:
            raise RailReconError(f"too few fixes fall in the ride at a clock offset of {offset_s:.2f} s: {self.ranges}")
        ground, points = _ground(self._fixes, during)
        times_s, points = self._fixes.times_s[during], points[during]
        theirs = Motion.of_log(times_s, points[:, 0] + 1j * points[:, 1])
        warp = first_warp(ride, self.ours, theirs, times_s, points, offset_s) if theirs.known.any() else None
        remedy = f"at a clock offset of {offset_s:.2f} s; {OTHER_RIDE}"
        if warp is None:
            raise RailReconError(f"the fixes do not move while the ride does {remedy}")
        smoothed = smooth(warp, times_s, points, self._lever_arm_m, clock == "estimated")
        if fault := _fault(smoothed, WORST_STRETCH * (2 if clock == "given" else 1)):
            raise RailReconError(f"{fault} {remedy}")
        held_m = np.interp(seen_s[during][smoothed.accepted], ride.times_s, warp.progress_m)
        bridge_m = float(np.diff(np.r_[0, held_m, warp.progress_m[-1]]).max())
        return Fit(smoothed, ground, bool(np.isfinite(points[:, 2]).any()), clock, bridge_m)


def _fault(smoothed: Smoothed, worst_stretch: float) -> str | None:
    """A flexible fit can be bent onto any log, so the bending itself is what gives a wrong one away."""
    ride, scale = smoothed.warp.ride, float(np.exp(np.median(smoothed.warp.log_scales)))
    if (miss_m := np.median(smoothed.misses_m)) > WORST_MISS_M:
        return f"half of the fixes lie more than {miss_m:.0f} m from the ride"
    frames = smoothed.warp.frames
    stretch = (smoothed.warp.log_scales - np.log(ride.refocus[frames]))[ride.scale_measured[frames]]
    uneven = len(stretch) and np.mean(np.abs(stretch - np.median(stretch)) > worst_stretch) > MOST_STRETCHED
    if uneven or smoothed.strain > WORST_STRAIN:
        return "the ride's curves and speeds are not those of the fixes"
    if max(scale, 1 / scale) > ride.scale_range:
        return f"the fixes travel {scale:.2f} times as far as the ride (is its gauge or camera height right?)"
    return None

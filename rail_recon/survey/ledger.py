"""The survey's answers so far: one row for each metre and side, one finding for each object."""

import math
from dataclasses import replace

from rail_recon.survey.results import Clearance, Finding, Side

SIDES: tuple[Side, Side] = ("left", "right")
ROWS_OPEN_M = 250
"""A row is final once the train is this far from it, so that shunting revises rows rather than repeats them."""
SAME_OBJECT_M = 1.5
"""Findings on one side with a smaller gap between them are one."""

_RANK = {"unobserved": 0, "clear": 1, "infringed": 2}


class Ledger:
    def __init__(self) -> None:
        self._visited: range | None = None
        self._rows: dict[tuple[int, Side], Clearance] = {}
        self._corrections: list[Clearance] = []
        self._growing: list[Finding] = []
        self._reported: dict[tuple[int, Side], str] = {}
        """The zone of each metre in and next to a finding that has been given up."""

    def visit(self, chainage_m: float) -> None:
        """Every metre that the train has been on gets its rows, unobserved until more is known."""
        metre = math.floor(chainage_m)
        before = self._visited or range(metre, metre)
        self._visited = range(min(before.start, metre), max(before.stop, metre + 1))
        for new in (*range(self._visited.start, before.start), *range(before.stop, self._visited.stop)):
            for side in SIDES:
                self._rows[new, side] = Clearance(new, side, "unobserved", None, None)

    def enter(self, rows: list[Clearance], findings: list[Finding]) -> None:
        """An infringement outweighs a pass that saw the metre clear, and that a pass that did not see it."""
        fresh = [finding for finding in findings if not self._was_reported(finding)]
        for finding in fresh:
            same = [other for other in self._growing if _touch(finding, other.start_m, other.end_m, other.side)]
            self._growing = [other for other in self._growing if not any(other is part for part in same)]
            self._growing.append(_joined([*same, finding]))
        for row in rows:
            held = self._rows.get((row.chainage_m, row.side))
            if held is not None:
                self._rows[row.chainage_m, row.side] = max(held, row, key=_gravity)
            elif row.state == "infringed" and any(
                _touch(f, row.chainage_m, row.chainage_m + 1, row.side) for f in fresh
            ):
                self._corrections.append(row)

    def close(self, chainage_m: float, findings_open_m: float) -> tuple[list[Clearance], list[Finding]]:
        """Give up the rows and findings that the train has left behind."""
        left = sorted(key for key in self._rows if abs(key[0] - chainage_m) > ROWS_OPEN_M)
        rows, self._corrections = self._corrections + [self._rows.pop(key) for key in left], []
        distant = [max(f.start_m - chainage_m, chainage_m - f.end_m) > findings_open_m for f in self._growing]
        findings = [finding for finding, final in zip(self._growing, distant, strict=True) if final]
        self._growing = [finding for finding, final in zip(self._growing, distant, strict=True) if not final]
        for finding in findings:
            for metre in _metres(finding, SAME_OBJECT_M):
                if self._reported.get((metre, finding.side)) != "profile":
                    self._reported[metre, finding.side] = finding.zone
        return rows, sorted(findings, key=lambda finding: finding.start_m)

    def _was_reported(self, finding: Finding) -> bool:
        """Whether earlier findings cover all of this one, in as grave a zone."""
        zones = {self._reported.get((metre, finding.side)) for metre in _metres(finding, 0)}
        return zones <= {"profile", finding.zone}


def _metres(finding: Finding, beyond_m: float) -> range:
    return range(math.floor(finding.start_m - beyond_m), math.floor(finding.end_m + beyond_m) + 1)


def _gravity(row: Clearance) -> tuple[int, float]:
    return _RANK[row.state], -math.inf if row.min_lateral_m is None else -row.min_lateral_m


def _touch(finding: Finding, start_m: float, end_m: float, side: Side) -> bool:
    return finding.side == side and max(finding.start_m - end_m, start_m - finding.end_m) < SAME_OBJECT_M


def _joined(parts: list[Finding]) -> Finding:
    gravest = min(parts, key=lambda part: (part.zone != "profile", part.min_lateral_m))
    return replace(gravest, start_m=min(part.start_m for part in parts), end_m=max(part.end_m for part in parts))

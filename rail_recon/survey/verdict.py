"""From the evidence on a stretch to its rows and findings."""

import numpy as np

from rail_recon.survey.envelope import Envelope
from rail_recon.survey.evidence import SLICES, gather_sightings, probe_space
from rail_recon.survey.ledger import SIDES
from rail_recon.survey.legs import Stretch
from rail_recon.survey.results import Clearance, Finding


def judge(stretch: Stretch, envelope: Envelope) -> tuple[list[Clearance], list[Finding]]:
    seen, space = gather_sightings(stretch, envelope), probe_space(stretch, envelope)
    seen = seen[(seen.confirmations > seen.refutations)]
    seen = seen[np.abs(seen.track[:, 1]) < envelope.half_width_m("margin", seen.track[:, 2])]
    rows, findings = [], []
    for side, sign in zip(SIDES, (1, -1), strict=True):
        wanted = (sign * space.lefts_m > 0) & (
            np.abs(space.lefts_m) < envelope.half_width_m("margin", space.heights_m)[:, None]
        )
        for metre in stretch.judged:
            index = metre - stretch.first_m
            here = seen[(np.floor(seen.track[:, 0]) == metre) & (sign * seen.track[:, 1] > 0)]
            if len(here) > 30 and stretch.metric[index]:
                nearest = np.argsort(np.abs(here.track[:, 1]))[5]
                lateral, height = abs(here.track[nearest, 1]), here.track[nearest, 2]
                view = stretch.views[here.view[nearest]]
                rows.append(Clearance(metre, side, "infringed", lateral, 0.1))
                findings.append(
                    Finding(
                        metre,
                        metre + 1,
                        side,
                        lateral,
                        0.1,
                        height,
                        "profile" if lateral < 1.645 else "margin",
                        "unknown",
                        view.placement.stamp_ns,
                        here.world[nearest],
                        view.image,
                        here.track[:300, 1:],
                    )
                )
            elif space.empty[index * SLICES : (index + 1) * SLICES, wanted].mean() > 0.9:
                rows.append(Clearance(metre, side, "clear", None, None))
    return rows, findings

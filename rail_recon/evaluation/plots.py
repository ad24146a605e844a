"""An evaluation as one picture: the two routes, the error along the way, and drift by distance."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rail_recon.errors import RailReconError
from rail_recon.evaluation.results import Evaluation, TurnEvaluation


def plot_evaluation(evaluation: Evaluation | TurnEvaluation, path: Path) -> None:
    """The suffix of `path` picks the format: PNG, SVG or PDF."""
    if isinstance(evaluation, TurnEvaluation):
        raise RailReconError(f"cannot draw {path}: the reference has no positions")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RailReconError(f"cannot draw into {path}: name a .png, .svg or .pdf file")
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    axes = figure.subplot_mosaic([["route", "error"], ["route", "drift"]])
    alignment = evaluation.alignment

    across, ahead = sorted(np.argsort(np.abs(alignment.up))[:2])
    for points, label, style in ((alignment.reference, "reference", "k--"), (alignment.estimate, "estimate", "C0-")):
        axes["route"].plot(points[:, across], points[:, ahead], style, label=label, linewidth=1.2)
    axes["route"].set(title="Route, after the Sim(3) fit", xlabel=f"{'xyz'[across]}, m", ylabel=f"{'xyz'[ahead]}, m")
    axes["route"].set_aspect("equal", adjustable="datalim")

    errors_m = np.linalg.norm(alignment.estimate - alignment.reference, axis=1)
    axes["error"].plot(alignment.travelled_m, errors_m, ".", markersize=2)
    axes["error"].axhline(evaluation.ate_sim3_m, color="C1", label=f"ATE {evaluation.ate_sim3_m:.3f} m")
    axes["error"].set(title="Position error", xlabel="distance travelled, m", ylabel="m", ylim=(0, None))

    stretches = [f"{drift.stretch_m:g}" for drift in evaluation.drift]
    axes["drift"].plot(stretches, [drift.distance_pct for drift in evaluation.drift], "o-", label="distance")
    if positions := [drift.position_pct for drift in evaluation.drift if drift.position_pct is not None]:
        axes["drift"].plot(stretches, positions, "o-", label="position")
    axes["drift"].set(title="Drift", xlabel="stretch, m", ylabel="% of the stretch", ylim=(0, None))

    for chart in axes.values():
        chart.grid(alpha=0.3)
        chart.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)

"""The ablation of the context policy: a fixed interval and window, each part alone, and both."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from rail_recon.columns import aligned_columns
from rail_recon.config import GeoreferenceSettings, Settings
from rail_recon.errors import RailReconError
from rail_recon.evaluation.files import read_reference
from rail_recon.evaluation.recorded import evaluate
from rail_recon.evaluation.results import Evaluation
from rail_recon.runs import layout
from rail_recon.runs.staging import write_whole
from rail_recon.runs.summary import Summary, read_summary

VARIANTS = {"fixed": (False, False), "keyframes": (True, False), "window": (False, True), "both": (True, True)}
"""Whether keyframes are chosen by motion, and whether the window adapts."""
LONGEST_INTERVAL = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    source: Path
    reference: Path
    settings: Settings
    """Their `georeference` section gives the reference's clock offset and lever arm."""


@dataclass(frozen=True)
class Ablation:
    names: list[str]
    evaluations: dict[str, list[Evaluation]]
    """By variant, one for each recording."""

    def table(self) -> str:
        """The Sim(3) ATE of each recording, and means over them."""
        rows = [("variant", "keyframe selection", "adaptive window", *self.names, "mean ATE", "keyframe ratio")]
        for variant, switches in VARIANTS.items():
            errors_m = [evaluation.ate_sim3_m for evaluation in self.evaluations[variant]]
            kept = fmean(each.context.keyframe_ratio for each in self.evaluations[variant] if each.context)
            figures = (f"{error_m:.3f} m" for error_m in (*errors_m, fmean(errors_m)))
            rows.append((variant, *("yes" if on else "no" for on in switches), *figures, f"{kept:.1%}"))
        return aligned_columns(rows)


def ablate(
    recordings: Sequence[Recording],
    out: Path,
    *,
    interval: int | None = None,
    on_run: Callable[[], None] = lambda: None,
) -> Ablation:
    """Four runs of each recording, each with its `evaluation.json`, in `out`. Those that it holds already are kept.

    Without an `interval`, the fixed variants take the one that keeps the share of frames nearest to the policy's.
    """
    for recording in recordings:
        if not recording.source.exists():
            raise RailReconError(f"{recording.source} does not exist")
        read_reference(recording.reference)
    names = [f"{number}-{recording.source.resolve().stem}" for number, recording in enumerate(recordings, 1)]
    evaluations: dict[str, list[Evaluation]] = {variant: [] for variant in VARIANTS}
    for name, recording in zip(names, recordings, strict=True):
        every, rig = interval, recording.settings.georeference
        for variant, (selection, window) in reversed(VARIANTS.items()):
            changes: dict[str, int | None] = {"keyframe_selection": selection, "adaptive_window": window}
            if not selection:
                changes["keyframe_interval"] = every
            context = recording.settings.context.model_copy(update=changes)
            folder = out / name / variant
            sections = {"context": context, "georeference": GeoreferenceSettings()}
            summary = _run(recording.source, folder, recording.settings.model_copy(update=sections))
            every = every or _interval_keeping(summary.keyframe_ratio)
            evaluation = evaluate(
                folder, recording.reference, clock_offset_s=rig.clock_offset_s or 0, lever_arm_m=rig.lever_arm_m
            )
            assert isinstance(evaluation, Evaluation)  # `read_reference` has found positions.
            write_whole(folder / "evaluation.json", evaluation.json().encode())
            evaluations[variant].append(evaluation)
            on_run()
    return Ablation(names, evaluations)


def _interval_keeping(ratio: float) -> int:
    return min(range(1, LONGEST_INTERVAL + 1), key=lambda interval: abs(1 / interval - ratio))


def _run(source: Path, folder: Path, settings: Settings) -> Summary:
    from rail_recon import pipeline

    if (folder / layout.SUMMARY).is_file():
        summary = read_summary(folder)
        if summary.interrupted or not summary.complete:  # Resumed, it would have a seam that the others lack.
            raise RailReconError(f"{folder} was cut off: delete that folder, and repeat the command")
        if summary.settings == settings and Path(summary.source).name == source.name:
            log.info("Keeping %s, which was made with the same settings.", folder)
            return summary
    return pipeline.run(source, folder, settings)

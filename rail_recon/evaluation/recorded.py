"""The evaluation of a run folder or a trajectory file."""

from dataclasses import replace
from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.evaluation.files import read_pair
from rail_recon.evaluation.results import ContextUse, Evaluation
from rail_recon.evaluation.trajectory import evaluate_trajectory
from rail_recon.runs import layout


def evaluate(
    estimate: Path,
    reference: Path,
    *,
    clock_offset_s: float = 0.0,
    lever_arm_m: tuple[float, float, float] = (0.0, 0.0, 0.0),
    topic: str | None = None,
    cloud: Path | None = None,
    cloud_threshold_m: float = 0.25,
) -> Evaluation:
    """A run folder, TUM or KITTI file against a TUM or KITTI file, a GNSS log, a bag or another run.

    `cloud` is a LAS, LAZ or PLY file in the reference's frame, against which the run's map is scored.
    """
    trajectory, truth = read_pair(estimate, reference, topic)
    folder = estimate.parent if estimate.name == layout.TRAJECTORY else estimate
    if not (folder / layout.SUMMARY).is_file():
        if cloud:
            raise RailReconError(f"{estimate} has no map to compare with {cloud}: name a run folder")
        return evaluate_trajectory(trajectory, truth, clock_offset_s=clock_offset_s, lever_arm_m=lever_arm_m)

    from rail_recon.runs.folder import Run

    run = Run(folder)
    evaluation = evaluate_trajectory(
        trajectory, truth, clock_offset_s=clock_offset_s, lever_arm_m=lever_arm_m, metric=run.summary.metric
    )
    context = ContextUse.of((placement.decision for placement in run.placements()), run.settings.context)
    evaluation = replace(evaluation, context=context, fps=run.summary.fps)
    if cloud is None:
        return evaluation
    if not truth.has_height:
        raise RailReconError(f"{reference} has no altitude, so the map cannot be laid onto {cloud}")

    from rail_recon.evaluation.cloud import read_cloud, score_cloud

    alignment = evaluation.alignment
    tiles = (alignment.reference_from_estimate.points(tile.points) for tile in run.tiles())
    scores = score_cloud(tiles, read_cloud(cloud, truth.origin), alignment.reference, cloud_threshold_m)
    return replace(evaluation, cloud=scores)

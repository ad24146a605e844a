"""The evaluation of a run folder or a trajectory file."""

import logging
from dataclasses import replace
from pathlib import Path

from rail_recon.errors import RailReconError
from rail_recon.evaluation.files import bag_topics, read_pair, read_trajectory
from rail_recon.evaluation.imu import IMU, evaluate_turns, read_imu
from rail_recon.evaluation.reference import MESSAGE_TYPES
from rail_recon.evaluation.results import ContextUse, Evaluation, TurnEvaluation
from rail_recon.evaluation.trajectory import evaluate_trajectory
from rail_recon.runs import layout

log = logging.getLogger(__name__)


def evaluate(
    estimate: Path,
    reference: Path,
    *,
    clock_offset_s: float = 0.0,
    lever_arm_m: tuple[float, float, float] = (0.0, 0.0, 0.0),
    topic: str | None = None,
    cloud: Path | None = None,
    cloud_threshold_m: float = 0.25,
) -> Evaluation | TurnEvaluation:
    """A run folder, TUM or KITTI file against a TUM or KITTI file, a GNSS log, a bag or another run.

    `cloud` is a LAS, LAZ or PLY file in the reference's frame, against which the run's map is scored.
    A bag's Imu adds the errors in the angle turned. Where the bag has no positions, those are the whole result.
    """
    types = bag_topics(reference)
    has_imu = IMU in types.values()
    topic, imu_topic = (None, topic) if topic and types.get(topic) == IMU else (topic, None)
    if has_imu and not topic and not cloud and set(MESSAGE_TYPES).isdisjoint(types.values()):
        return TurnEvaluation(evaluate_turns(read_trajectory(estimate), read_imu(reference, imu_topic), clock_offset_s))

    trajectory, truth = read_pair(estimate, reference, topic)
    turns = []
    if has_imu:
        try:
            turns = evaluate_turns(trajectory, read_imu(reference, imu_topic), clock_offset_s)
        except RailReconError as error:
            log.warning("The Imu is left out: %s", error)
    folder = estimate.parent if estimate.name == layout.TRAJECTORY else estimate
    if not (folder / layout.SUMMARY).is_file():
        if cloud:
            raise RailReconError(f"{estimate} has no map to compare with {cloud}: name a run folder")
        evaluation = evaluate_trajectory(trajectory, truth, clock_offset_s=clock_offset_s, lever_arm_m=lever_arm_m)
        return replace(evaluation, turns=turns)

    from rail_recon.runs.folder import Run

    run = Run(folder)
    evaluation = evaluate_trajectory(
        trajectory, truth, clock_offset_s=clock_offset_s, lever_arm_m=lever_arm_m, metric=run.summary.metric
    )
    context = ContextUse.of((placement.decision for placement in run.placements()), run.settings.context)
    evaluation = replace(evaluation, turns=turns, context=context, fps=run.summary.fps)
    if cloud is None:
        return evaluation
    if not truth.has_height:
        raise RailReconError(f"{reference} has no altitude, so the map cannot be laid onto {cloud}")

    from rail_recon.evaluation.cloud import read_cloud, score_cloud

    alignment = evaluation.alignment
    tiles = (alignment.reference_from_estimate.points(tile.points) for tile in run.tiles())
    scores = score_cloud(tiles, read_cloud(cloud, truth.origin), alignment.reference, cloud_threshold_m)
    return replace(evaluation, cloud=scores)

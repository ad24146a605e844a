"""How far an estimate is from a reference: one implementation for `rail-recon evaluate` and the evaluator node."""

from rail_recon.evaluation.recorded import evaluate
from rail_recon.evaluation.reference import Reference
from rail_recon.evaluation.results import ContextUse, Evaluation, TurnEvaluation
from rail_recon.evaluation.trajectory import evaluate_trajectory

__all__ = ["ContextUse", "Evaluation", "Reference", "TurnEvaluation", "evaluate", "evaluate_trajectory"]

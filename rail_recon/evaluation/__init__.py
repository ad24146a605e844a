"""How far an estimate is from a reference: one implementation for `rail-recon evaluate` and the evaluator node.

    evaluate(Path("ride"), Path("gnss.csv")).table()                    # from files
    evaluate_trajectory(trajectory, collector.reference()).table()      # in memory; a ReferenceCollector takes messages

The second form knows nothing of the context policy or the rate: add them with
`dataclasses.replace(evaluation, context=ContextUse.of(decisions, settings.context), fps=fps)`.
"""

from rail_recon.evaluation.files import read_reference
from rail_recon.evaluation.recorded import evaluate
from rail_recon.evaluation.reference import Reference, ReferenceCollector
from rail_recon.evaluation.results import ContextUse, Evaluation
from rail_recon.evaluation.trajectory import evaluate_trajectory

__all__ = [
    "ContextUse",
    "Evaluation",
    "Reference",
    "ReferenceCollector",
    "evaluate",
    "evaluate_trajectory",
    "read_reference",
]

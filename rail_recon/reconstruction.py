"""The reconstruction stage: a backbone under the context policy."""

from collections.abc import Iterable, Iterator

from rail_recon.backbones.protocol import Backbone
from rail_recon.config import ContextSettings
from rail_recon.context.policy import ContextPolicy
from rail_recon.records import DepthMap, Estimate, Frame, Solution


class Reconstruction:
    def __init__(self, backbone: Backbone, settings: ContextSettings) -> None:
        self.backbone = backbone
        self._policy = ContextPolicy(settings)

    def process(self, frame: Frame) -> tuple[list[Estimate], list[DepthMap]]:
        """Take one rectified frame; give what is ready, which is that frame's estimate once start-up is over."""
        return self._decide(self.backbone.estimate(frame)), self.backbone.depth_maps()

    def finish(self) -> tuple[list[Estimate], list[DepthMap]]:
        return self._decide(self.backbone.finish()), self.backbone.depth_maps(wait=True)

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[list[Estimate], list[DepthMap]]]:
        yield from map(self.process, frames)
        yield self.finish()

    def _decide(self, solutions: Iterator[Solution]) -> list[Estimate]:
        estimates = []
        for solution in solutions:
            decision = self._policy.decide(solution)
            self.backbone.commit(decision)
            estimates.append(Estimate(solution, decision))
        return estimates

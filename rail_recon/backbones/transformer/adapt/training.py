"""Training an adapter, in a way that survives an interruption."""

import logging
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rail_recon.backbones.transformer.adapt import lora
from rail_recon.backbones.transformer.adapt.loss import compare
from rail_recon.backbones.transformer.adapt.samples import Samples
from rail_recon.backbones.transformer.assembly import checked_device, empty_model
from rail_recon.backbones.transformer.device import using
from rail_recon.backbones.transformer.layers.operations import Operations
from rail_recon.backbones.transformer.published import published_weights
from rail_recon.backbones.transformer.weights import fill, fingerprint, read_checkpoint
from rail_recon.config import BackboneSettings
from rail_recon.errors import RailReconError
from rail_recon.runs.staging import staged_file, write_whole

MIN_SAMPLES = 5
MAX_HELD_OUT = 200
SAVE_EVERY_STEPS = 50

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    held_out: int
    error_before: float
    error_after: float
    """Mean relative depth errors on the pictures held out."""


class Training:
    """One picture a step. The last fifth is held out as one stretch, since neighbouring frames look alike."""

    def __init__(
        self, network: str, settings: BackboneSettings, samples: Samples, out: Path, steps: int, learning_rate: float
    ) -> None:
        if out.exists():
            raise RailReconError(f"{out} exists, and results are never overwritten: choose another name")
        if len(samples) < MIN_SAMPLES:
            raise RailReconError(f"adapting takes {MIN_SAMPLES} pictures with depth or more; found {len(samples)}")
        out.parent.mkdir(parents=True, exist_ok=True)
        self._out, self._state_path = out, out.with_name(f"{out.name}.resume")
        self._steps, self._learning_rate, self._side_px = steps, learning_rate, settings.network_width_px
        readers, held_out = list(samples.values()), min(len(samples) // 5, MAX_HELD_OUT)
        self._training, self._held_out = readers[:-held_out], readers[-held_out:]

        self._device = checked_device(network, settings)
        model = empty_model(network, Operations())
        tensors = read_checkpoint(settings.weights or published_weights(network), model)
        self._fingerprint = fingerprint(tensors)
        self.model = fill(model, tensors, self._device, torch.float32)
        self._adapters = lora.attach(self.model)
        self._optimiser = torch.optim.Adam(self._adapters.parameters())
        self._task = [self._fingerprint, list(samples), steps, learning_rate, self._side_px]
        self.steps_done = 0
        if self._state_path.exists():
            self._resume()
        else:
            self._error_before = self._held_out_error()
            self._save()

    def run(self, on_step: Callable[[], None] = lambda: None) -> Outcome:
        while self.steps_done < self._steps:
            self._step()
            self.steps_done += 1
            if self.steps_done % SAVE_EVERY_STEPS == 0:
                self._save()
            on_step()
        outcome = Outcome(len(self._held_out), self._error_before, self._held_out_error())
        write_whole(self._out, lora.serialise(self._adapters, self.model.name, self._fingerprint))
        self._state_path.unlink()
        return outcome

    def _step(self) -> None:
        epoch, place = divmod(self.steps_done, len(self._training))
        sample = self._training[np.random.default_rng(epoch).permutation(len(self._training))[place]]()
        self._optimiser.param_groups[0]["lr"] = self._learning_rate * (1 - self.steps_done / self._steps)
        with using(self._device):
            if comparison := compare(self.model, sample, self._side_px):
                self._optimiser.zero_grad()
                torch.autograd.backward(comparison.loss())
                if torch.nn.utils.clip_grad_norm_(self._adapters.parameters(), 1.0).isfinite():
                    self._optimiser.step()

    def _held_out_error(self) -> float:
        with using(self._device), torch.no_grad():
            comparisons = (compare(self.model, read(), self._side_px) for read in self._held_out)
            errors = [comparison.error() for comparison in comparisons if comparison]
        if not errors:
            raise RailReconError("the last fifth of the pictures, which is held out, has no depth")
        return float(np.mean(errors))

    def _save(self) -> None:
        parts = {"adapters": self._adapters.state_dict(), "optimiser": self._optimiser.state_dict()}
        with staged_file(self._state_path) as file:
            torch.save({"task": self._task, "steps_done": self.steps_done, "before": self._error_before, **parts}, file)

    def _resume(self) -> None:
        remedy = "remove it to start afresh, or choose another name"
        try:
            state = torch.load(self._state_path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise RailReconError(f"{self._state_path} is damaged: {remedy}") from error
        if state.get("task") != self._task:
            raise RailReconError(f"{self._state_path} was begun with other weights, pictures or options: {remedy}")
        self._adapters.load_state_dict(state["adapters"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.steps_done, self._error_before = state["steps_done"], state["before"]
        logger.info("Resuming at step %d of %d.", self.steps_done, self._steps)

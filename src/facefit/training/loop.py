"""The one training loop, for every stage and recipe.

A step's faces, augmentation and learning rate depend only on the seed and the step's number. That number is
therefore the whole random state, the schedule's state and the position in the data.
"""

import math
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from facefit.data.anatomy import eye_distance
from facefit.data.augment import Batch, Batches
from facefit.evaluation.metrics import face_errors
from facefit.models.network import Network
from facefit.recipes.schema import STAGES, StageName
from facefit.training.callback import Callback, DivergedError, StoppedError
from facefit.training.checkpoint import DamagedFileError, checkpoints, load_tensors, save_checkpoint, within
from facefit.training.distributed import SharedBatchNorm, rank_and_size, summed
from facefit.training.graph import Replayed
from facefit.training.hardware import has_bfloat16
from facefit.training.optimizer import learning_rate, make_optimizers

_LOG_POINTS, _VALIDATIONS, _VALIDATION_FACES = 50, 10, 2000
# Validation and checkpoints are spaced out so that neither takes more than this share of the time.
_OVERHEAD = 0.04
# A loss of this many times the first step's has diverged.
_EXPLOSION = 100


class Objective(nn.Module):
    """The network and its losses as one module, for DistributedDataParallel and `torch.compile` to wrap."""

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        self.network = network
        wanted = {"never": False, "gpu": device.type == "cuda", "always": True}[network.recipe.train.bfloat16]
        self.mixed = wanted and has_bfloat16(device)

    def precision(self, batch: Batch) -> torch.autocast:
        return torch.autocast(batch.images.device.type, torch.bfloat16, self.mixed)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with self.precision(batch):
            outputs = self.network(batch.images, batch.mirrored)
        return self.network.losses(outputs, batch)


class Trainer:
    """Trains `network` in place for one stage, on `faces`."""

    def __init__(
        self, network: Network, name: StageName, batches: Batches, faces: np.ndarray, callback: Callback
    ) -> None:
        self.network, self.name, self.batches, self.faces = network, name, batches, faces
        self.recipe, self.stage = network.recipe, network.recipe.train.stage(name)
        self.steps, self.step = self.stage.steps or 0, 0
        self.rank, self.size = rank_and_size()
        self.callback = callback if self.rank == 0 else Callback()
        self.best_nme, self.best = math.inf, dict[str, Tensor]()
        self.first_loss = 0.0

        # The offset network's own stage leaves the first stage as it is, batch-norm statistics included.
        self.trained: nn.Module = network.offsets if name == "offsets" and network.offsets else network
        network.to(batches.device, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
        self.trained.requires_grad_(True)
        for layer in network.encoder.frozen:
            layer.requires_grad_(False)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.rate = torch.zeros((), device=batches.device)
        self.optimizers = make_optimizers(network, self.recipe.train, self.rate)
        self.objective = Objective(network, batches.device)
        self.compute: Any = self.objective
        if self.size > 1:
            self.compute = nn.parallel.DistributedDataParallel(self.objective)
        if self.recipe.train.compile:
            self.compute = torch.compile(self.compute)
        self.learn: Callable[[Batch], dict[str, Tensor]] = self._learn
        if self.recipe.train.cuda_graph and batches.device.type == "cuda" and self.size == 1:
            self.learn = Replayed(self._learn)
        self._enter_training_mode()

    def run(self, folder: Path | None = None) -> None:
        """Train to the stage's end. With a `folder`, carry on from its checkpoints and save more there."""
        if folder is not None:
            self._resume(folder)
        interval = float(os.environ.get("FACEFIT_CHECKPOINT_SECONDS", 30))
        next_save = time.monotonic() + interval
        held_out = np.flatnonzero(~self.batches.crops.training)[: min(_VALIDATION_FACES, 16 * self.steps)]
        log_every = min(100, math.ceil(self.steps / _LOG_POINTS))
        cheap = math.ceil(len(held_out) / 3 / self.recipe.train.batch / _OVERHEAD)
        validate_every = log_every * math.ceil(max(self.steps / _VALIDATIONS, cheap) / log_every)
        recent = []
        while self.step < self.steps:
            recent.append(self.update())
            self.callback.progress(self.step, self.steps)
            last = self.step == self.steps
            stop, save = self._agree(self.callback.should_stop(), time.monotonic() >= next_save)
            validate = last or self.step % validate_every == 0 or self.callback.wants_validation()
            if validate or stop or save or self.step % log_every == 0:
                values = self._mean_losses(recent)
                recent = []
                if validate and len(held_out):
                    values["val_nme"] = self.validate(held_out)
                self.callback.metrics(self.step, values)
            if folder is not None and (stop or save) and not last:
                began = time.monotonic()
                self._save(folder)
                spacing = (time.monotonic() - began) / _OVERHEAD if interval else 0
                next_save = time.monotonic() + max(interval, spacing)
            if stop and not last:
                raise StoppedError
        if self.best:
            self.network.load_state_dict(self.best)

    def update(self) -> dict[str, Tensor]:
        train, stage_number = self.recipe.train, STAGES.index(self.name)
        rng = np.random.default_rng([self.recipe.seed, stage_number, 1, self.step])
        positions = range(self.step * train.batch, (self.step + 1) * train.batch)
        count = len(self.faces)
        order = [_shuffle(self.recipe.seed, stage_number, at // count, count)[at % count] for at in positions]
        batch = self.batches.draw(
            self.faces[order], rng, self.recipe.augment, slice(self.rank, None, self.size)
        )
        torch.default_generator.manual_seed(int(rng.integers(2**62)))  # for an encoder that has dropout
        self.rate.fill_(learning_rate(self.stage, self.step, self.steps))
        self.step += 1
        return {name: loss.clone() for name, loss in self.learn(batch).items()}

    def _learn(self, batch: Batch) -> dict[str, Tensor]:
        with SharedBatchNorm() if self.size > 1 else nullcontext():
            losses = self.compute(batch)
        torch.stack(list(losses.values())).sum().backward()
        if self.recipe.train.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.train.clip, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    def _enter_training_mode(self) -> None:
        self.network.eval()
        self.trained.train()
        for layer in self.network.encoder.frozen:
            layer.eval()

    def _agree(self, stop: bool, save: bool) -> tuple[bool, bool]:
        """Every process has to stop, or save, at the same step."""
        if self.size == 1:
            return stop, save
        votes = summed(torch.tensor([stop, save], dtype=torch.int32, device=self.batches.device))
        return bool(votes[0]), bool(votes[1])

    def _mean_losses(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        """Read back only here, so that a GPU is not kept waiting at every step."""
        means = (
            summed(torch.stack([torch.stack(list(losses.values())) for losses in recent]).mean(0)) / self.size
        )
        self.first_loss = (
            self.first_loss or float(summed(torch.stack(list(recent[0].values())).sum())) / self.size
        )
        finite = torch.stack([parameter.detach().sum() for parameter in self.parameters]).isfinite().all()
        # Normalisation and clipping can keep a ruined network's loss finite for ever.
        if not (finite and means.sum() <= _EXPLOSION * self.first_loss):
            raise self._diverged()
        values = {f"loss_{name}": mean for name, mean in zip(recent[0], means.tolist(), strict=True)}
        return values | {"lr": learning_rate(self.stage, self.step - 1, self.steps)}

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"the loss diverged by step {self.step} of the {self.name} stage: lower train.{self.name}.lr"
        )

    @torch.no_grad()
    def validate(self, faces: np.ndarray) -> float:
        self.network.eval()
        errors = []
        for chunk in np.array_split(faces, math.ceil(len(faces) / self.recipe.train.batch)):
            batch, crops = self.batches.plain(chunk), self.batches.crops
            with self.objective.precision(batch):
                found = self.network(batch.images).points
            if not found.isfinite().all():  # weights can be finite, and still so large that they overflow
                raise self._diverged()
            truth = np.where(crops.labelled[chunk, :, None], crops.points[chunk], np.nan)
            eyes = eye_distance(crops.points[chunk], crops.scheme)[:, None, None]
            gaps = ((found - batch.points) * batch.units).cpu().numpy() * eyes
            errors.append(face_errors(crops.points[chunk] + gaps, truth, crops.scheme, crops.boxes[chunk]))
        self._enter_training_mode()
        nme = float(np.nanmean(np.concatenate(errors)))
        if self.recipe.train.keep == "best" and nme < self.best_nme:
            self.best_nme = nme
            self.best = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        return nme

    def _save(self, folder: Path) -> None:
        if self.rank:
            return
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        tensors |= {f"best/{name}": tensor for name, tensor in self.best.items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in state.items()}
        self.callback.saved(save_checkpoint(folder, self.step, tensors, {"best_nme": self.best_nme}))

    def _resume(self, folder: Path) -> None:
        for path in checkpoints(folder):
            try:
                tensors, about = load_tensors(path)
            except DamagedFileError as error:
                self.callback.note(f"{error}; going back to the state before it")
                if self.rank == 0:
                    path.unlink()
                continue
            self.network.load_state_dict(within(tensors, "network/"))
            self.step, self.best_nme, self.best = about["step"], about["best_nme"], within(tensors, "best/")
            for number, optimizer in enumerate(self.optimizers):
                parameters = [p for group in optimizer.param_groups for p in group["params"]]
                for index, parameter in enumerate(parameters):
                    for name, saved in within(tensors, f"optimizer{number}/{index}/").items():
                        # Fused Adam walks raw memory, so its state must be laid out as the parameter is.
                        like = torch.empty_like(parameter if saved.ndim else saved, device=parameter.device)
                        optimizer.state[parameter][name] = like.copy_(saved)
            self.callback.note(f"resuming at step {self.step} of {self.steps}")
            return


@lru_cache(maxsize=2)
def _shuffle(seed: int, stage: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, stage, 0, epoch]).permutation(count)

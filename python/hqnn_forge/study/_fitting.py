"""One training of one variant on one fold. It gives the same result in any process."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hqnn_forge._engine import (
    Forward,
    Model,
    NotApplicableError,
    cause_of,
    check_local,
    keeping_random_state,
    recording_gradients,
)
from hqnn_forge._training import LossFunction, Targets

from ._validation import Array, Split
from ._variants import VARIANTS, Variant

Build = Callable[[], nn.Module]
PREDICTED_ROWS = 512


class Fitted(NamedTuple):
    """Each held-out row's class or real targets, and the training loss of each epoch."""

    predictions: Array
    losses: list[float]
    n_parameters: int


class DivergedError(Exception):
    pass


@dataclass(frozen=True)
class Training:
    """What all the trainings of an ablation share."""

    X: Array
    targets: Targets
    loss: LossFunction | None
    forward: Forward | None
    epochs: int
    lr: float
    batch_size: int
    needs_gradient: bool
    default_dtype: torch.dtype

    def model(self, build: Build, rows: Array) -> Model:
        """A new model, whose circuits are found on these rows alone."""
        module = build()
        if not isinstance(module, nn.Module):
            raise TypeError(f"build must return a torch module, got {type(module).__name__}")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError("the model has lazy parameters; in build, call it once on a batch")
        model = Model(module, self.forward)
        model.checked("X", self.X[rows], self.needs_gradient)
        model.passes.needs_gradient = self.needs_gradient
        for circuit in model.circuits:
            check_local(circuit.qnode.device)
        return model

    def reading(self, model: Model, rows: Array) -> "Training":
        """With targets that know what this model's outputs stand for."""
        with keeping_random_state():
            found = self.targets.take(rows).as_read_from(model, self.X[rows], self.loss)
        return replace(self, targets=replace(self.targets, reading=found.reading))

    def attempt(self, build: Build, variant: str, split: Split, seed: int) -> Fitted | str:
        """The result, or the reason why there is none."""
        try:
            with self.seeded(seed):
                model = self.model(build, split[0])
                reading = self.reading(model, split[0])
                return reading._fit(model, VARIANTS[variant](model), split, seed)
        except (NotApplicableError, DivergedError) as error:
            return str(error)
        except Exception as error:  # the other variants may still have something to say
            return f"it failed ({cause_of(error)})"

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """For the first weights and for dropout. torch's sums also depend on its threads."""
        n_threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
        with keeping_random_state(), recording_gradients():
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            torch.set_num_threads(1)
            torch.set_default_dtype(self.default_dtype)
            try:
                yield
            finally:
                torch.set_num_threads(n_threads)
                torch.set_default_dtype(dtype)

    def _fit(self, model: Model, variant: Variant, split: Split, seed: int) -> Fitted:
        seen, unseen = split
        losses = self._train(model, variant, seen, seed) if variant.parameters else []
        model.module.eval()
        parts = []
        for rows in np.array_split(unseen, -(-len(unseen) // PREDICTED_ROWS)):
            outputs = variant.run(model.passes.tensor(self.X[rows]))
            parts.append(self.targets.take(rows).predictions(outputs).numpy(force=True))
        predictions = np.concatenate(parts)
        if np.isnan(predictions).any() or np.isposinf(np.abs(predictions).min(axis=1)).any():
            raise DivergedError("its held-out outputs are not finite")
        if self.targets.labels is not None:
            predictions = predictions.argmax(axis=1)
        return Fitted(predictions, losses, sum(p.numel() for p in variant.parameters))

    def _train(self, model: Model, variant: Variant, seen: Array, seed: int) -> list[float]:
        X, targets = model.passes.tensor(self.X[seen]), self.targets.take(seen)
        class_weights: Tensor | None = None
        if targets.labels is not None:  # as the score is a balanced accuracy
            class_weights = torch.from_numpy(1 / np.bincount(targets.labels))
        optimizer = torch.optim.Adam(variant.parameters, self.lr)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.epochs)
        rng, n_batches = np.random.default_rng(seed), max(len(seen) // self.batch_size, 1)
        model.module.train()
        for layer in filter(None, (circuit.layer for circuit in model.circuits)):
            layer.eval()  # its training noise would go around the variant's changes
        losses = []
        for epoch in range(1, self.epochs + 1):
            total = 0.0
            for rows in np.array_split(rng.permutation(len(seen)), n_batches):
                value = targets.take(rows).loss(variant.run(X[rows]), self.loss, class_weights)
                total += value.item()
                optimizer.zero_grad()
                if value.requires_grad:
                    value.backward(inputs=variant.parameters)
                optimizer.step()
                if not np.isfinite(total + _sum_of(variant.parameters)):
                    raise DivergedError(f"its training diverged in epoch {epoch}; try a lower lr")
            schedule.step()
            losses.append(total / n_batches)
        return losses


def _sum_of(parameters: list[Tensor]) -> float:
    return sum(parameter.detach().sum().item() for parameter in parameters)

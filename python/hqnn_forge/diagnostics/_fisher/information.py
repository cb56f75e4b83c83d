"""Fisher matrices of a model, at one or many values of its parameters."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from hqnn_forge import _progress
from hqnn_forge._checks import check_choice, check_finite, check_fits_in_memory, to_numpy
from hqnn_forge._engine import (
    Forward,
    Jacobians,
    Model,
    NotApplicableError,
    row_blocks,
    take_rows,
    trainable_or_all,
    undisturbed,
)

from .likelihood import Likelihood, Scores, choose_likelihood, scores_for

Scope = Literal["quantum", "model"]
VANISHING = 1e-15  # a probability that may be rounding error alone
NEAR = 1e-5  # a step of the weights, after which such a probability has six good digits


class Information:
    """A model, its data and its measured tensors.

    Attributes
    ----------
    tensors
        By the names of the circuits' weights or, with ``scope="model"``, by parameter name.
    """

    def __init__(
        self,
        target: nn.Module | Model,
        data_sample: Any,
        parameters: Sequence[str] | None,
        likelihood: Likelihood | None,
        scope: Scope,
        forward: Forward | None,
    ) -> None:
        check_choice("scope", scope, get_args(Scope))
        self.model = model = target if isinstance(target, Model) else Model(target, forward)
        if len(model.circuits) == 1 and model.quantum_layer is None and not model.layer_circuit:
            choose_likelihood(model, likelihood)  # a refusal that needs no run
        self.data = model.checked("data_sample", data_sample)
        with undisturbed(model.module):
            if scope == "quantum":
                model.require_circuits()
                self.tensors = selected_tensors(model.quantum_parameters(), parameters)
            else:
                self.tensors = selected_tensors(dict(model.module.named_parameters()), parameters)
            self._jacobians = Jacobians(model, list(self.tensors.values()))
            self.likelihood = choose_likelihood(model, likelihood)
        self.n_params = self._jacobians.n_entries

    def matrix(self) -> Tensor:
        """The Fisher matrix at the current values."""
        (block,) = self._products({}, 1, may_transpose=False)
        return block[0]

    def spectra(self, draws: dict[str, Tensor], n_draws: int) -> Tensor:
        """Each draw's eigenvalues, descending. Tensors not in `draws` keep their values."""
        blocks = self._products(draws, n_draws, may_transpose=True)
        largest = torch.cat(list(map(descending_eigenvalues, blocks)))
        return nn.functional.pad(largest, (0, self.n_params - largest.shape[1]))

    def _products(
        self, draws: dict[str, Tensor], n_draws: int, may_transpose: bool
    ) -> Iterator[Tensor]:
        """Blocks of SᵀS / n_rows for the scores S, or of SSᵀ / n_rows if allowed and smaller."""
        n_rows, n_outputs = len(self.data), self._jacobians.n_outputs
        for name, parameter in self.model.module.named_parameters():
            check_finite(f"the model's {name}", to_numpy(parameter))
        scores = scores_for(self.likelihood, *self._jacobians.example)
        transposed = may_transpose and n_rows * n_outputs < self.n_params
        side = n_rows * n_outputs if transposed else self.n_params
        check_fits_in_memory(
            f"a Fisher matrix of {self.n_params:,} parameters",
            3 * 8 * side * self.n_params,
            "measure fewer with parameters=",
        )
        values = [draws.get(name, tensor.detach()[None]) for name, tensor in self.tensors.items()]
        row_bytes, budget = self._jacobians.row_bytes, self.model.block_bytes

        def each_score(some: slice) -> Iterator[Tensor]:
            own = [take_rows(value, some) for value in values]
            for rows in row_blocks(n_rows, row_bytes, budget):
                yield self._scores(scores, rows, own).expand(some.stop - some.start, -1, -1)
                update((some.stop - 1 + rows.stop / n_rows) / n_draws)

        with _progress.task("Fisher information") as update:
            for some in row_blocks(n_draws, n_rows * row_bytes + 8 * side**2, budget):
                factors = each_score(some)
                if transposed:
                    factors = iter([torch.cat(list(factors), dim=1).mT])
                total = functools.reduce(Tensor.add_, (factor.mT @ factor for factor in factors))
                if not total.diagonal(dim1=1, dim2=2).isfinite().all():  # which bounds the rest
                    raise ValueError("the model's derivatives on data_sample are not finite")
                yield (total + total.mT).div_(2 * n_rows)

    def _scores(self, scores: Scores, rows: slice, values: list[Tensor]) -> Tensor:
        """As (n_sets, n_rows * n_outputs, n_params).

        Where a probability is 0, its score is 0 / 0. The limit is taken along one generic line.
        """

        def at(values: list[Tensor]) -> tuple[Tensor, Tensor]:
            outputs, jacobian = self._jacobians.at(self.data, rows, values)
            found = scores.of(outputs.flatten(0, 1), jacobian.flatten(0, 1))
            return outputs.flatten(1), found.reshape(len(outputs), -1, self.n_params)

        outputs, found = at(values)
        if scores.divisor is None or not (vanishes := scores.divisor(outputs) < VANISHING).any():
            return found
        generator = torch.Generator().manual_seed(0)
        steps = [NEAR * (0.5 + torch.rand(v.shape[1:], generator=generator)) for v in values]
        above, below = (
            at(
                [
                    v.double() + sign * step.to(v.device)
                    for v, step in zip(values, steps, strict=True)
                ]
            )[1]
            for sign in (1, -1)
        )
        return torch.where(vanishes[:, :, None], (above - below) / 2, found)  # they differ in sign


def descending_eigenvalues(matrices: Tensor) -> Tensor:
    is_large = matrices.ndim == 2 and len(matrices) > 256
    if is_large and not (moves := matrices.diagonal() != 0).all():  # as outside a light cone
        found = descending_eigenvalues(matrices[moves][:, moves])
        return torch.nn.functional.pad(found, (0, len(matrices) - len(found)))
    # Not NumPy's, whose threads would compete with torch's.
    ascending: Tensor = torch.linalg.eigvalsh(matrices)
    return ascending.flip(-1).clamp(min=0)


def selected_tensors(tensors: dict[str, Tensor], names: Sequence[str] | None) -> dict[str, Tensor]:
    if names is None:
        if not tensors:
            raise NotApplicableError("the model has no weights to measure")
        return trainable_or_all(tensors)
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or len(set(chosen)) < len(chosen) or not set(chosen) <= set(tensors):
        raise ValueError(f"parameters must name some of {list(tensors)}, each once, got {names!r}")
    return {name: tensors[name] for name in chosen}


def tensor_slices(tensors: dict[str, Tensor]) -> dict[str, slice]:
    """Where each tensor lies when all are flattened and joined."""
    ends = itertools.accumulate((tensor.numel() for tensor in tensors.values()), initial=0)
    return dict(zip(tensors, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))

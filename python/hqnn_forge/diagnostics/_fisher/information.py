"""Fisher matrices of a model, at one or many values of its parameters."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from hqnn_forge import _progress
from hqnn_forge._checks import check_choice, check_finite, check_fits_in_memory, data_rows, to_numpy
from hqnn_forge._engine import (
    Circuit,
    Network,
    NotApplicableError,
    exclusively,
    row_blocks,
    take_rows,
    torch_layers,
)

from .likelihood import Likelihood, Scores, choose_likelihood, scores_for

Scope = Literal["quantum", "model"]


class Information:
    """A model, its data and its measured tensors. Construction only checks the arguments.

    Attributes
    ----------
    tensors
        By `TorchLayer` argument name or, with ``scope="model"``, by parameter name.
    """

    def __init__(
        self,
        model: nn.Module,
        data_sample: Any,
        parameters: Sequence[str] | None,
        likelihood: Likelihood | None,
        scope: Scope,
    ) -> None:
        check_choice("scope", scope, get_args(Scope))
        classical = scope == "model" and isinstance(model, nn.Module) and not torch_layers(model)
        self.circuit = circuit = None if classical else Circuit(model)
        self.model = circuit.model if circuit else model
        self.likelihood = choose_likelihood(model, circuit, likelihood)
        self._is_layer = circuit is not None and circuit.model is circuit.layer
        own_shapes = circuit is None or not (self._is_layer or circuit.is_classifier)
        self.data = data_rows("data_sample", data_sample, matrix=not own_shapes)
        if circuit and self._is_layer:
            circuit.check_width("data_sample", self.data.shape[1])
        every = circuit.weights if circuit and scope == "quantum" else self.model.named_parameters()
        with exclusively:  # another thread's diagnostic may have stand-ins in the model
            self.tensors = selected_tensors(dict(every), parameters)
            self._network = Network(self.model, circuit, list(self.tensors.values()))
        self.n_params = self._network.n_entries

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
        circuit, n_rows = self.circuit, len(self.data)
        for name, parameter in self.model.named_parameters():
            check_finite(f"the model's {name}", to_numpy(parameter))
        scores, n_outputs = self._scores()
        transposed = may_transpose and n_rows * n_outputs < self.n_params
        side = n_rows * n_outputs if transposed else self.n_params
        check_fits_in_memory(
            f"a Fisher matrix of {self.n_params:,} parameters",
            3 * 8 * side * self.n_params,
            "measure fewer with parameters=",
        )
        values = [draws.get(name, tensor.detach()[None]) for name, tensor in self.tensors.items()]
        row_bytes = 16 * n_outputs * self.n_params + (circuit.row_bytes if circuit else 0)
        data, blocks = self._network.data(self.data), circuit.blocks if circuit else row_blocks

        def each_score(some: slice) -> Iterator[Tensor]:
            count, own = some.stop - some.start, [take_rows(value, some) for value in values]
            for rows in blocks(n_rows, row_bytes):
                period = rows.stop - rows.start
                outputs, jacobian = self._network.jacobian(
                    data[rows] if count == 1 else torch.cat([data[rows]] * count),
                    [v if len(v) == 1 else v.repeat_interleave(period, dim=0) for v in own],
                    period=period,
                )
                yield scores(outputs, jacobian).reshape(count, -1, self.n_params)
                update((some.stop - 1 + rows.stop / n_rows) / n_draws)

        with _progress.task("Fisher information") as update:
            for some in blocks(n_draws, n_rows * row_bytes + 8 * side**2):
                factors = each_score(some)
                if transposed:
                    factors = iter([torch.cat(list(factors), dim=1).mT])
                total = functools.reduce(Tensor.add_, (factor.mT @ factor for factor in factors))
                if not total.diagonal(dim1=1, dim2=2).isfinite().all():  # which bounds the rest
                    raise ValueError("the model's derivatives on data_sample are not finite")
                yield (total + total.mT).div_(2 * n_rows)

    def _scores(self) -> tuple[Scores, int]:
        """The likelihood's scores, and about how many outputs a row has."""
        if self.likelihood == "gaussian":
            return lambda _, jacobian: jacobian, self._network.usual_output_count(self.data)
        example, circuit = self._network.probe(self.data), self.circuit
        measured = circuit is not None and self._network.is_bare and circuit.returns_probabilities
        return scores_for(self.likelihood, example, measured), example.numel()


def descending_eigenvalues(matrices: Tensor) -> Tensor:
    # Not NumPy's, whose threads would compete with torch's.
    ascending: Tensor = torch.linalg.eigvalsh(matrices)
    return ascending.flip(-1).clamp(min=0)


def selected_tensors(tensors: dict[str, Tensor], names: Sequence[str] | None) -> dict[str, Tensor]:
    if names is None:
        if not tensors:
            raise NotApplicableError("the model has no weights to measure")
        return {name: t for name, t in tensors.items() if t.requires_grad} or tensors
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or len(set(chosen)) < len(chosen) or not set(chosen) <= set(tensors):
        raise ValueError(f"parameters must name some of {list(tensors)}, each once, got {names!r}")
    return {name: tensors[name] for name in chosen}


def tensor_slices(tensors: dict[str, Tensor]) -> dict[str, slice]:
    """Where each tensor lies when all are flattened and joined."""
    ends = itertools.accumulate((tensor.numel() for tensor in tensors.values()), initial=0)
    return dict(zip(tensors, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))

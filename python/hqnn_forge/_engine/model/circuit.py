"""Finds the quantum layer of any accepted model, and what there is to know about it."""

import copy
import itertools
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from typing import Any, TypeVar

import pennylane as qml
import torch
from numpy.typing import NDArray
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.operation import Channel
from pennylane.ops import MidMeasure
from pennylane.qnn import TorchLayer
from pennylane.tape import QuantumScript
from torch import Tensor, nn

from hqnn_forge._checks import data_rows
from hqnn_forge._engine.backends.batch import Batch, NotApplicableError, row_blocks
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.isolation import exclusively, undisturbed
from hqnn_forge._engine.trace.devices import check_local, is_transformed
from hqnn_forge._engine.trace.reuse import kept_tape
from hqnn_forge._engine.trace.tapes import example_rows, record, used_wires

from .interception import first_inputs
from .layer import input_name, make_request, weights_of

MAX_GUESSED_WIDTH = 64
T = TypeVar("T")


class _cached(cached_property[T]):
    """Takes the engine's lock first: Python 3.11 takes one of its own, which could deadlock."""

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> T:  # type: ignore[override]
        with exclusively:
            value: T = super().__get__(instance, owner)
        return value


def _is_encoding_layer(module: object) -> bool:
    return isinstance(getattr(module, "qlayer", None), TorchLayer) and isinstance(
        getattr(module, "n_qubits", None), int
    )


def torch_layers(model: nn.Module) -> dict[str, TorchLayer]:
    return {n: m for n, m in model.named_modules() if isinstance(m, TorchLayer)}


def _untied(qnode: qml.QNode, weights: dict[str, Tensor]) -> tuple[qml.QNode, dict[str, Tensor]]:
    """The same circuit, with only the first name of a tensor that has several."""
    first = {id(value): name for name, value in reversed(weights.items())}
    if len(first) == len(weights):
        return qnode, weights
    sources = {name: first[id(value)] for name, value in weights.items()}

    @wraps(qnode.func)
    def circuit(**arguments: Tensor) -> Any:
        return qnode.func(**arguments | {name: arguments[s] for name, s in sources.items()})

    untied = copy.copy(qnode)
    untied.func = circuit
    return untied, {name: weights[name] for name in sources.values()}


class Circuit:
    """The circuit of a model.

    Parameters
    ----------
    target
        A `TorchLayer`, a module that holds exactly one, or an object whose `quantum_layer` is such.

    Attributes
    ----------
    model
        The target, as a module.
    layer
        The encoding layer (a module with `qlayer` and `n_qubits`) if there is one, else
        `torch_layer`.
    weights
        The tensors that the circuit takes, by argument name.
    """

    def __init__(self, target: Any) -> None:
        self.is_classifier = isinstance(getattr(target, "quantum_layer", None), nn.Module)
        held = self.is_classifier and not isinstance(target, nn.Module)
        self.model: nn.Module = target.quantum_layer if held else target
        found = torch_layers(self.model) if isinstance(self.model, nn.Module) else {}
        if not found:
            hint = "; wrap a QNode with hqnn_forge.as_layer" * isinstance(target, qml.QNode)
            raise TypeError(
                f"expected a TorchLayer or a torch module that holds one, "
                f"got {type(target).__name__}{hint}"
            )
        if len(found) > 1:
            raise TypeError(
                f"{type(target).__name__} holds {len(found)} quantum layers "
                f"({', '.join(found)}); pass one of them"
            )
        ((name, self.torch_layer),) = found.items()
        parent = self.model.get_submodule(name.rpartition(".")[0])
        self.layer: nn.Module = parent if _is_encoding_layer(parent) else self.torch_layer
        with exclusively:
            self.qnode, self.weights = _untied(self.torch_layer.qnode, weights_of(self.torch_layer))

    @property
    def transformed(self) -> bool:
        return is_transformed(self.qnode)

    @property
    def trainable(self) -> list[str]:
        """The tensors that a diagnostic measures: those not frozen, or all if all are."""
        return [n for n, value in self.weights.items() if value.requires_grad] or list(self.weights)

    @_cached
    def n_features(self) -> int:
        """The width of the layer's input. Set it, before use, where data shows it."""
        if (stated := self.stated_features) is not None:
            return stated
        if self.fed_features is not None:
            return self.fed_features
        declared = self.qnode.device.wires
        if declared:
            widths = [len(declared), 2 ** min(len(declared), 20)]
        else:
            widths = [len(self._first_tape(range(1, MAX_GUESSED_WIDTH + 1))[1].wires)]
        # An embedding takes fewer inputs than it has wires, so of those the widest is meant.
        widths += [*range(widths[0] - 1, 0, -1), *range(widths[0] + 1, MAX_GUESSED_WIDTH + 1)]
        width, self._example = self._first_tape(widths)
        return width

    @_cached
    def fed_features(self) -> int | None:
        """The width that the model gives its layer, if a `Linear` before the layer fixes it."""
        sizes = {m.in_features for m in self.model.modules() if isinstance(m, nn.Linear)}
        widths = set()
        for size in sizes | {size + 1 for size in sizes}:  # if these pass too, nothing is fixed
            with suppress(Exception), undisturbed(self.model), torch.no_grad():
                widths.add(first_inputs(self.model, self.torch_layer, torch.ones(2, size)).shape[1])
        return widths.pop() if len(widths) == 1 else None

    @property
    def stated_features(self) -> int | None:
        """The width of the layer's input, unless it has to be guessed."""
        if input_name(self.qnode) is None:
            return 0
        for name in ("n_features", "n_qubits"):
            if isinstance(width := getattr(self.layer, name, None), int):
                return width
        return None

    def check_width(self, name: str, width: int) -> None:
        """Refuse data for the layer that it would silently read only part of."""
        if self.stated_features not in (None, 0, width):
            raise ValueError(f"{name} must have {self.stated_features} features, got {width}")

    def checked_data(self, name: str, values: Any) -> NDArray[Any]:
        """Data for the model. Only a model with classical layers takes rows of any shape."""
        is_layer = self.model is self.layer
        is_layer &= len(list(self.model.parameters())) == len(self.weights)
        data = data_rows(name, values, matrix=is_layer)
        if is_layer:
            self.check_width(name, data.shape[1])
        return data

    def _first_tape(self, widths: Sequence[int]) -> tuple[int, QuantumScript]:
        """The first of `widths` that the circuit accepts, and its tape."""
        errors = []
        for width in widths:
            for candidate in example_rows(width):
                try:
                    with undisturbed(self.layer), torch.no_grad():
                        return width, self._outline(self.prepare(candidate[None]))
                except Exception as error:
                    errors.append(error)
        if isinstance(errors[0], NotApplicableError):
            raise errors[0]
        raise ValueError(
            f"the circuit fails on an input of width {widths[0]} ({errors[0]}); "
            "if that is not its width, give n_features to hqnn_forge.as_layer"
        ) from errors[0]

    def _outline(self, row: Tensor) -> QuantumScript:
        """A tape for the gates and measurements of `row`, but not for its angles."""
        current = {name: value[None] for name, value in self.weights.items()}
        kept = kept_tape(self.qnode, make_request(self.qnode, row, current).arguments)
        return self.tape(row[0]) if kept is None else kept

    @_cached
    def _example(self) -> QuantumScript:
        width = self.n_features  # guessing it leaves an example
        return vars(self).get("_example") or self._first_tape([width])[1]

    @_cached
    def wires(self) -> Sequence[Hashable]:
        """Those that the device declares, or else those used."""
        return list(self.qnode.device.wires or used_wires(self._example))

    @property
    def n_qubits(self) -> int:
        return len(self.wires)

    @property
    def n_weights(self) -> int:
        return sum(value.numel() for value in self.weights.values())

    @property
    def block_scale(self) -> int:
        """How many times the usual memory a block of rows may take.

        Each block may be traced. If a deep circuit's blocks held ever fewer rows, the time of those
        traces would grow with the square of its depth.
        """
        return min(max(self.n_weights // 1000, 1), 32)

    def blocks(self, n_rows: int, row_bytes: int = 0) -> list[slice]:
        """The rows in blocks to bind. `row_bytes` defaults to what binding alone takes."""
        return row_blocks(n_rows, (row_bytes or self.row_bytes) // self.block_scale)

    @property
    def row_bytes(self) -> int:
        """About what binding one row takes. Only a prepared state is held in full."""
        n_numbers = self.n_weights + self.n_features
        small = self.n_qubits <= 8  # not worth a look at the tape
        if small or any(isinstance(op, qml.StatePrep) for op in self._example.operations):
            n_numbers += 2**self.n_qubits
        return 32 * n_numbers

    @property
    def measurements(self) -> list[MeasurementProcess]:
        return list(self._example.measurements)

    @property
    def returns_probabilities(self) -> bool:
        return all(isinstance(m, ProbabilityMP) for m in self.measurements)

    @property
    def may_be_mixed(self) -> bool:
        """Whether the state can take a density matrix to describe."""
        return self.qnode.device.name == "default.mixed" or any(
            isinstance(op, Channel | MidMeasure) for op in self._example.operations
        )

    @property
    def default_likelihood(self) -> str | None:
        """What the model's outputs mean, where that needs no guess."""
        if self.is_classifier:
            return "bernoulli"
        if self.model is self.layer:
            return "categorical" if self.returns_probabilities else "gaussian"
        return None

    def prepare(self, X: Tensor) -> Tensor:
        prepare = getattr(self.layer, "prepare_inputs", None)
        if prepare is None:
            return X
        home = next(itertools.chain(self.layer.buffers(), self.layer.parameters()), X).device
        prepared: Tensor = prepare(X.to(home))
        return prepared.to(X.device)

    def inputs_reaching(self, X: Any) -> Tensor:
        """The prepared inputs that the circuit gets when the whole model is called on `X`."""
        with undisturbed(self.model), torch.no_grad():
            inputs = first_inputs(self.model, self.torch_layer, X)
        self.note_inputs(inputs)
        return inputs

    def note_inputs(self, inputs: Tensor) -> None:
        """Take the width of prepared inputs as the layer's, unless it states another."""
        if self.stated_features is None and vars(self).get("n_features") != inputs.shape[1]:
            self.n_features = inputs.shape[1]
            for found_at_another_width in ("_example", "wires"):
                vars(self).pop(found_at_another_width, None)

    def tape(self, row: Tensor, weights: Mapping[str, Tensor] | None = None) -> QuantumScript:
        """The circuit function's own tape for one prepared row."""
        if weights is None:
            weights = {name: value.to(row) for name, value in self.weights.items()}
        name = input_name(self.qnode)
        return record(self.qnode, {name: row, **weights} if name else weights)[0]

    def bind(
        self,
        inputs: Tensor,
        weights: Mapping[str, Tensor] | None = None,
        *,
        wrt: Sequence[str] = (),
        period: int = 0,
    ) -> Batch:
        """The circuit's exact results for prepared `inputs` of shape (n_rows, width).

        `weights` replace the current ones, and have a leading axis of n_rows or of 1. `wrt` and
        `period` are as in `Request`.
        """
        check_local(self.qnode.device)
        self.note_inputs(inputs)
        current = {name: value[None] for name, value in self.weights.items()}
        every = current | dict(weights or {})
        return bind(
            make_request(self.qnode, inputs, every, self.wires, wrt=tuple(wrt), period=period)
        )

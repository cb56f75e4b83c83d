"""One circuit of a model, as a function of a row of inputs and of its weights."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.operation import Channel
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript
from torch import Tensor, nn

from hqnn_forge._engine.attributes import Setting, applied
from hqnn_forge._engine.backends.batch import Batch, Part
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.backends.measuring import check_real_outputs, has_real_outputs
from hqnn_forge._engine.backends.splitting import MAX_UNSPLIT_QUBITS
from hqnn_forge._engine.blocks import row_blocks
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import exclusively, undisturbed
from hqnn_forge._engine.program.cones import Extent
from hqnn_forge._engine.trace.devices import check_local, is_transformed
from hqnn_forge._engine.trace.functions import RowFunction
from hqnn_forge._engine.trace.rows import Request
from hqnn_forge._engine.trace.tapes import Recording, count_outputs, leaves, used_wires

from .angles import AngleSources
from .layer import declared_wires
from .parameters import pruning_masks, trainable_or_all

T = TypeVar("T")
_STOCK_FORWARDS = ("pennylane.", "hqnn_forge.", "torch.")


class cached(cached_property[T]):
    """Takes the engine's lock first: Python 3.11 takes one of its own, which could deadlock."""

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> T:  # type: ignore[override]
        with exclusively:
            value: T = super().__get__(instance, owner)
        return value


class Example(NamedTuple):
    """What one row's tape shows of all."""

    returned: Any
    wires: Sequence[Hashable]
    loads_state: bool
    is_mixed: bool

    @classmethod
    def of(cls, recording: Recording) -> "Example":
        kinds = {type(op) for op in recording.tape.operations}
        return cls(
            recording.returned,
            used_wires(recording.tape),
            any(issubclass(kind, qml.StatePrep) for kind in kinds),
            any(issubclass(kind, Channel | MidMeasure) for kind in kinds),
        )


class Weights(NamedTuple):
    """A circuit's weights by name, the parameters behind each, and the function that takes them."""

    tensors: dict[str, Tensor]
    leaves: dict[str, list[Tensor]]
    function: RowFunction


class Circuit(ABC):
    """A QNode with its weights.

    Attributes
    ----------
    module
        The model that it belongs to.
    layer
        Its encoding layer if it has one, else its `TorchLayer`. None for a bare QNode.
    input_name
        The key of its inputs among a request's arguments; None if it takes none.
    calls_per_row
        How often the model runs it for one row of data; None if no forward pass was seen.
    variants
        Itself, and the same circuit for each other set of constant arguments that it is given.
    data_inputs
        If there is data, gives some of the prepared inputs that it makes for the circuit: from rows
        all over the data or, if asked for telling ones, from those with rare and extreme values.
    calls
        Some of its recorded calls, which running it apart from the model must be able to repeat.
    fed_parameters
        For a circuit without weights, the trainable tensors behind its inputs.
    """

    name: str
    layer: nn.Module | None = None
    calls_per_row: int | None = None
    data_inputs: Callable[[bool], Tensor] | None = None
    stated_features: int | None
    """The width of a row, if any other is an error."""
    is_width_guessed = False
    calls: Sequence[Any] = ()
    fed_parameters: Sequence[Tensor] = ()

    def __init__(
        self,
        module: nn.Module,
        qnode: qml.QNode,
        input_name: str | None,
        settings: Sequence[Setting],
    ) -> None:
        self.module, self.qnode, self.input_name = module, qnode, input_name
        self.variants, self._settings = [self], settings

    def _as_in_forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """The user's function, among the attributes that `forward` sets before it calls it."""
        with exclusively, applied(self._settings):
            return self.qnode.func(*args, **kwargs)

    @abstractmethod
    def _repeats(self, call: Any) -> bool:
        """Whether its inputs and weights are all that it takes to make that call's circuit."""

    @cached
    def _obstacle(self) -> str | None:
        if any(value.is_complex() for value in self.weights.values()):
            return "takes complex weights, which cannot be drawn; pass it the real ones behind them"
        if not all(map(self._repeats, self.calls)):
            return (
                "reads something that changes between its calls, so it cannot be run apart from "
                "the model; pass that as an argument"
            )
        return None

    def _check_runs_alone(self) -> None:
        if self.calls and self._obstacle:
            raise NotApplicableError(f"the circuit {self.name!r} {self._obstacle}")

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def inputs_of(self, call: Any) -> Tensor:
        """The rows of prepared inputs in one of its calls."""

    @abstractmethod
    def weights_in(self, call: Any) -> list[Any]:
        """The values that were its weights in one of its calls."""

    @abstractmethod
    def _find_weights(self) -> Weights: ...

    @abstractmethod
    def _find_example(self) -> Example: ...

    def mixes_rows(self) -> bool:
        """Whether plain PennyLane, given a batch, would silently not run each row's own circuit."""
        return False

    def note_inputs(self, inputs: Tensor) -> None:  # noqa: B027
        """Learn the width from prepared inputs, where it is not known."""

    def prepare(self, X: Tensor) -> Tensor:
        """Rows after the layer's own `prepare_inputs`, if it has one."""
        prepare = getattr(self.layer, "prepare_inputs", None)
        if self.layer is None or prepare is None:
            return X
        home = next(itertools.chain(self.layer.buffers(), self.layer.parameters()), X).device
        prepared: Tensor = prepare(X.to(home))
        return prepared.to(X.device)

    @cached
    def _weights(self) -> Weights:
        """A pruned entry stays zero, whatever is drawn for it."""
        tensors, sources, function = self._find_weights()
        pruned = pruning_masks(self.module)
        masks = {
            name: pruned[own[0]].to("cpu", torch.float64)
            for name, own in sources.items()
            if len(own) == 1 and own[0] in pruned and own[0] is not tensors[name]
            if own[0].shape == tensors[name].shape
        }
        if not masks:
            return Weights(tensors, sources, function)

        def masked(row: Mapping[str, Tensor]) -> Recording:
            return function.build({**row, **{n: row[n] * mask for n, mask in masks.items()}})

        return Weights(tensors, sources, function.through(masked))

    @cached
    def example(self) -> Example:
        return self._find_example()

    @property
    def has_data(self) -> bool:
        """Whether it takes inputs, and the model's data shows which."""
        return self.data_inputs is not None and self.n_features > 0

    @cached
    def data_rows(self) -> Tensor:
        assert self.data_inputs is not None
        return self.data_inputs(False)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The tensors that it takes or reads and that do not depend on the data."""
        return self._weights.tensors

    @property
    def leaves(self) -> dict[str, list[Tensor]]:
        """The parameters that each of the weights is, or is computed from."""
        return self._weights.leaves

    @property
    def trainable(self) -> list[str]:
        return list(trainable_or_all(self.weights))

    @property
    def angle_names(self) -> list[str]:
        """The trainable tensors to draw. Beside an argument named ``weights``, none are angles."""
        named = "weights" in self.trainable and self._is_argument("weights")
        return [name for name in self.trainable if name == "weights" or not named]

    @abstractmethod
    def _is_argument(self, name: str) -> bool: ...

    @property
    def layer_type(self) -> str:
        return "QNode" if self.layer is None else type(self.layer).__name__

    @property
    def has_own_steps(self) -> bool:
        """Whether its layer has hooks, or a `forward` that may do more than run the circuit."""
        if self.layer is None:
            return False
        if any(own._forward_pre_hooks or own._forward_hooks for own in self.layer.modules()):
            return True
        return not type(self.layer).forward.__module__.startswith(_STOCK_FORWARDS)

    @property
    def transformed(self) -> bool:
        return is_transformed(self.qnode)

    @property
    def wires(self) -> Sequence[Hashable]:
        """Those that the device declares, or else those used."""
        return declared_wires(self.qnode) or self.example.wires

    @property
    def n_qubits(self) -> int:
        return len(self.wires)

    @property
    def n_weights(self) -> int:
        return sum(value.numel() for value in self.weights.values())

    @property
    def measurements(self) -> list[MeasurementProcess]:
        return leaves(self.example.returned)

    @property
    def has_real_outputs(self) -> bool:
        return has_real_outputs(self.measurements)

    @property
    def n_outputs(self) -> int:
        check_real_outputs(self.measurements)
        return count_outputs(self.measurements, self.n_qubits)

    @property
    def returns_probabilities(self) -> bool:
        return all(isinstance(m, ProbabilityMP) for m in self.measurements)

    @property
    def may_be_mixed(self) -> bool:
        """Whether the state can take a density matrix to describe."""
        return self.qnode.device.name == "default.mixed" or self.example.is_mixed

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
        is_held = self.n_qubits <= 8 or self.example.loads_state  # a small one is not worth a look
        return 32 * (self.n_weights + self.n_features + (2**self.n_qubits if is_held else 0))

    @cached
    def angle_sources(self) -> AngleSources:
        with undisturbed(self.module):
            return AngleSources(self)

    def extent(self, part: Part) -> Extent | None:
        """What is simulated for a part of it, where light cones spare some of the circuit."""
        if self.n_qubits * (1 + self.may_be_mixed) <= MAX_UNSPLIT_QUBITS:
            return None
        return None if self.example.loads_state or not self._generic else self._generic.extent(part)

    @cached
    def _generic(self) -> Batch | None:
        try:
            return self.angle_sources.batch
        except (NotApplicableError, ValueError):  # its whole state then stands for its cost
            return None

    def on(self, qnode: qml.QNode) -> "Circuit":
        """The same function, with the device and the transforms of another QNode."""
        self._weights  # noqa: B018  # found once, for both
        twin = copy.copy(self)
        twin.qnode = qnode
        for traced in ("angle_sources", "_generic"):
            vars(twin).pop(traced, None)
        return twin

    def _row_of(self, call: Any) -> dict[str, Tensor]:
        """The first row of a recorded call, with the weights."""
        weights = {name: value.detach().cpu().double() for name, value in self.weights.items()}
        row = self._named(self.inputs_of(call)[0].detach(), weights)
        return {name: value.clone() for name, value in row.items()}

    def _named(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {self.input_name: inputs, **weights} if self.input_name else {**weights}

    def tape(self, row: Tensor, weights: Mapping[str, Tensor] | None = None) -> QuantumScript:
        """The circuit function's own tape for one prepared row."""
        self._check_runs_alone()
        if weights is None:
            weights = {name: value.to(row) for name, value in self.weights.items()}
        return self._weights.function(self._named(row, weights)).tape

    def bind(
        self,
        inputs: Tensor,
        weights: Mapping[str, Tensor] | None = None,
        *,
        wrt: Sequence[str] = (),
    ) -> Batch:
        """The circuit's exact results for prepared `inputs` of shape (n_rows, width).

        `weights` replace the current ones, and have a leading axis of n_rows or of 1. `wrt` is
        as in `Request`.
        """
        check_local(self.qnode.device)
        self.note_inputs(inputs)
        self._check_runs_alone()
        given = weights or {}
        every = {n: given[n] if n in given else value[None] for n, value in self.weights.items()}
        arguments, function = self._named(inputs, every), self._weights.function
        return bind(Request(self.qnode, function, arguments, len(inputs), self.wires, tuple(wrt)))


def unique_names(stems: Sequence[str]) -> Iterator[str]:
    """The names, numbered where they repeat."""
    for position, stem in enumerate(stems):
        yield stem if stems.count(stem) == 1 else f"{stem}.{stems[:position].count(stem)}"

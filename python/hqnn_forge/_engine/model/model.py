"""All that is known about a user's model: its circuits, and how it takes its rows."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pennylane as qml
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hqnn_forge._checks import data_rows
from hqnn_forge._engine.blocks import BLOCK_BYTES, row_blocks
from hqnn_forge._engine.errors import NotApplicableError, TargetError, cause_of
from hqnn_forge._engine.isolation import exclusively, recording_gradients, undisturbed

from .calls import Call, LayerCall, Measuring
from .circuit import Circuit, cached
from .inputs import sampled_rows, telling_rows
from .layer_circuit import LayerCircuit
from .loaders import unpacked
from .parameters import leaves_of
from .passes import Forward, Passes, only_inputs, quiet_vmap
from .row_form import RowForm, find_row_form
from .survey import Survey, has_forward

PROBED_ROWS = 256
TELLING_ROWS = 4096


def module_of(target: Any) -> nn.Module:
    """The target, or the `quantum_layer` of an object that is no module."""
    module = target if isinstance(target, nn.Module) else getattr(target, "quantum_layer", None)
    if not isinstance(module, nn.Module):
        hint = "; wrap a QNode with hqnn_forge.as_layer" if isinstance(target, qml.QNode) else ""
        raise TargetError(
            "expected a TorchLayer or a torch module that calls a circuit, "
            f"got {type(target).__name__}{hint}"
        )
    return module


class Model:
    """A module whose forward pass calls QNodes. `model_of` makes one.

    Attributes
    ----------
    module
        The user's module.
    layer_circuit
        The circuit of a model that is a `TorchLayer` or an encoding layer; else None.
    why_row_by_row
        What `vmap` raised on the model, once that is known.
    """

    def __init__(self, target: Any, forward: Forward | None = None) -> None:
        if not (forward is None or callable(forward)):
            raise TypeError(f"forward must be a function of the model and X, got {forward!r}")
        self.name, self.module = type(target).__name__, module_of(target)
        inner = self.module.module if isinstance(self.module, nn.DataParallel) else self.module
        held = getattr(target if inner is self.module else inner, "quantum_layer", None)
        self.quantum_layer = held if isinstance(held, nn.Module) else None
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise ValueError(f"{self.name} has lazy parameters; call it once first")
        self.run = inner if forward is None else partial(forward, target)
        self.passes = Passes(self.module, lambda data: self.run(data))
        self.survey = Survey(inner, self.passes)
        self.survey.list_layers()
        own = [c for c in self.circuits if isinstance(c, LayerCircuit) and c.layer is inner]
        self.layer_circuit = own[0] if own and forward is None else None
        if self.layer_circuit:
            self.layer_circuit.calls_per_row = 1
        if self.layer_circuit and not has_forward(inner):
            self.run = lambda data: own[0].torch_layer(own[0].prepare(data))
        self.data: NDArray[Any] | None = None
        self.is_circuit_alone = False
        self.why_row_by_row: str | None = None

    @property
    def circuits(self) -> list[Circuit]:
        return self.survey.circuits

    def checked(self, name: str, values: Any, needs_gradient: bool = False) -> NDArray[Any]:
        """Data for the model, as an array. The first that it is given shows its circuits."""
        values, circuit = unpacked(name, values)[0], self.layer_circuit
        is_plain = circuit is not None and not circuit.has_own_steps  # those may reshape rows
        data = data_rows(name, values, matrix=is_plain)
        if circuit and is_plain:
            circuit.check_width(name, data.shape)
        if self.data is None:
            with exclusively:
                self._take_data(
                    name, data, needs_gradient or getattr(values, "requires_grad", False)
                )
        return data

    def _take_data(self, name: str, data: NDArray[Any], needs_gradient: bool) -> None:
        if self.run is self.module and not has_forward(self.module) and self.circuits:
            raise TargetError(
                f"{self.name} has no forward to take {name}, but holds the layers "
                f"{', '.join(self.survey.layers)}; pass one of them, or forward="
            )
        self.data = data
        if (circuit := self.layer_circuit) and data.ndim == 2:
            with undisturbed(self.module):
                inputs = self.circuit_inputs(data[:2])
            if inputs is not None:
                circuit.note_features(
                    inputs if circuit.layer is circuit.torch_layer else torch.tensor(data[:1])
                )
                self.is_circuit_alone = True
        if not self.is_circuit_alone:
            self.passes.needs_gradient = needs_gradient
            self.survey.record(name, data)
        for found in (variant for own in self.circuits for variant in own.variants):
            found.data_inputs = partial(self._some_inputs, found)

    def circuit_inputs(self, X: Any) -> Tensor | None:
        """What a layer gives its circuit for these rows, if it is that circuit and no more."""
        with recording_gradients():
            inputs = only_inputs(self.run, self.passes.tensor(X, in_float64=True))
        if inputs is None or inputs.requires_grad:
            return None
        if not inputs.numel():  # an ansatz, which is called once
            return inputs.new_empty(len(X), 0)
        return inputs if inputs.shape[:-1] == (len(X),) else None

    def require_circuits(self) -> None:
        if self.circuits:
            return
        if self.data is None:
            raise TargetError(
                f"expected a TorchLayer or a module that holds one, got {self.name}; "
                "if it calls a bare QNode, pass data too, as only a forward pass shows that circuit"
            )
        raise TargetError(
            f"expected a TorchLayer or a module that calls a QNode, got {self.name}, "
            "whose forward pass calls no circuit"
        )

    def circuit(self, name: str | None = None) -> Circuit:
        """The named circuit. By default the only one, or that of the `quantum_layer`."""
        self.require_circuits()
        found, names = self.circuits, ", ".join(circuit.name for circuit in self.circuits)
        if name is not None:
            found = [c for c in found if c.name in (name, f"{name}.qlayer")]
            if not found:
                raise ValueError(f"circuit must be one of {names}, got {name!r}")
        elif len(found) > 1 and self.quantum_layer is not None:
            found = [c for c in found if c.layer in set(self.quantum_layer.modules())]
        if len(found) != 1:
            raise TargetError(
                f"{self.name} has {len(self.circuits)} circuits ({names}); "
                "pass one of these names as circuit="
            )
        return found[0]

    def quantum_parameters(self) -> dict[str, Tensor]:
        """The parameters behind the circuits' weights, by the weights' names."""
        found: dict[Tensor, str] = {}
        for circuit in self.circuits:
            prefix = f"{circuit.name}." if len(self.circuits) > 1 else ""
            for name, leaves in circuit.leaves.items():
                for number, leaf in enumerate(leaves):
                    found.setdefault(leaf, f"{prefix}{name}" + (f".{number}" if leaves[1:] else ""))
        return {name: leaf for leaf, name in found.items()}

    @property
    def block_bytes(self) -> int:
        """The memory for a block of rows. More where each pass costs many traces, or a long one."""
        scale = max([self.survey.n_calls // 4, *(c.block_scale for c in self.circuits), 1])
        return BLOCK_BYTES * min(scale, 32)

    @cached
    def row_form(self) -> RowForm:
        assert self.data is not None
        sample = self.survey.sample
        return find_row_form(self.passes, self.data[:3] if sample is None else sample)

    def features(self, X: NDArray[Any], values: dict[Tensor, Tensor] | None = None) -> Tensor:
        """The outputs of all calls for each row, side by side; with no circuit, the model's."""
        if not self.circuits:
            with undisturbed(self.module), recording_gradients():
                return self.result(X, {}).detach().reshape(len(X), -1).to("cpu", torch.float64)  # type: ignore[no-any-return]
        if self.is_circuit_alone and not values:
            circuit, inputs = self.circuits[0], self.inputs_reaching(X)[0][1][:, 0]
            with torch.no_grad():
                return torch.cat(
                    [circuit.bind(inputs[b]).outputs() for b in circuit.blocks(len(X))]
                )
        parts = self._for_each_call(X, lambda call: call.features().detach().cpu(), True, values)
        return torch.cat([part.flatten(1) for _, part in parts], dim=1)

    def inputs_reaching(self, X: Any, keeps_graph: bool = False) -> list[tuple[Circuit, Tensor]]:
        """For each call, its circuit and the prepared inputs, (n_rows, runs for a row, width)."""
        if self.is_circuit_alone:
            with undisturbed(self.module):
                inputs = self.circuit_inputs(X)
                if inputs is None:  # an ordinary pass shows what is wrong with these rows
                    self.passes(self.passes.tensor(X, in_float64=True), Measuring(simulates=False))
                    raise NotApplicableError("the layer does more than its circuit for some rows")
            return [(self.circuits[0], inputs[:, None].to("cpu", torch.float64))]

        def inputs_of(call: Call) -> Tensor:
            rows = self.survey.circuit_for(call).inputs_of(call)
            return rows if keeps_graph else rows.detach()

        # A lone call's results cannot reach any circuit, so they need not be real.
        is_lone = self.survey.is_aligned and self.survey.n_calls == 1
        found = self._for_each_call(X, inputs_of, not is_lone, None)
        return [(self.survey.circuit_for(call), inputs) for call, inputs in found]

    def _some_inputs(self, circuit: Circuit, are_telling: bool) -> Tensor:
        assert self.data is not None
        n_runs = TELLING_ROWS if are_telling else PROBED_ROWS
        n_rows = min(math.ceil(n_runs / (circuit.calls_per_row or 1)), len(self.data))
        rows = (telling_rows if are_telling else sampled_rows)(self.data, max(n_rows, 2))
        if self.is_circuit_alone or self.survey.is_aligned or self.row_form.copies == 1:
            found = [(own, inputs.flatten(0, 1)) for own, inputs in self.inputs_reaching(rows)]
        else:  # it is not known which call belongs to which row, and need not be
            with undisturbed(self.module), recording_gradients():
                calls = self.survey.run(self.passes.tensor(self.survey.sample), True)[1]
            owners = map(self.survey.circuit_for, calls)
            found = [(own, own.inputs_of(call)) for own, call in zip(owners, calls, strict=True)]
        return torch.cat([inputs.detach() for own, inputs in found if own is circuit])

    def gives_batches_to(self, circuit: Circuit) -> bool | None:
        """Whether the model calls a layer's circuit on several rows at once; None if not known."""
        if circuit is self.layer_circuit:
            return True
        calls = self.survey.calls
        if self.data is None:
            calls = [call for calls, _ in self.survey.guessed_passes for call in calls]
        layers = set(() if circuit.layer is None else circuit.layer.modules())
        own = [call for call in calls if isinstance(call, LayerCall) and call.layer in layers]
        return any(call.n_rows > 1 for call in own) if own else None

    def trains_inputs_of(self, circuit: Circuit) -> bool:
        """Whether trainable parameters lie between the data and the circuit."""
        if self.is_circuit_alone or self.survey.sample is None:
            return False
        with undisturbed(self.module), recording_gradients():
            calls = self.survey.run(self.passes.tensor(self.survey.sample), False)[1]
            own = (call for call in calls if self.survey.circuit_for(call) is circuit)
            leaves = {leaf for call in own for leaf in leaves_of(circuit.inputs_of(call))}
        return any(isinstance(leaf, nn.Parameter) and leaf.requires_grad for leaf in leaves)

    def result(self, X: NDArray[Any], values: Mapping[Tensor, Tensor]) -> Any:
        """Of one batch, with `values` for some parameters, and in float64 if the model allows."""
        in_float64 = self.row_form.in_float64
        return self.passes(
            self.passes.tensor(X, in_float64), Measuring(), values, in_float64=in_float64
        )

    def _for_each_call(
        self,
        X: NDArray[Any],
        take: Callable[[Call], Tensor],
        simulates: bool,
        values: dict[Tensor, Tensor] | None,
    ) -> list[tuple[Call, Tensor]]:
        """`take` of each call, as (n_rows, runs for a row, width)."""
        seen: list[Call] = []

        def of_rows(rows: Tensor, **options: Any) -> list[Tensor]:
            seen[:] = self.survey.run(rows, simulates, values, **options)[1]
            return [take(call) for call in seen]

        def of_row(row: Tensor) -> list[Tensor]:
            return of_rows(row[None], zero=row.new_zeros(()))

        def of_block(rows: Tensor) -> list[Tensor]:
            if self.survey.is_aligned:
                parts = of_rows(rows.clone())
                if all(len(part) == len(rows) for part in parts):
                    return [part[:, None] for part in parts]
            if self.row_form.copies != 1:
                raise NotApplicableError(
                    "it is not known which call belongs to which row, as the model takes no row "
                    f"alone ({self.row_form.cause})"
                )
            if self.why_row_by_row is None:
                try:
                    with quiet_vmap():
                        return list(torch.vmap(of_row, randomness="different")(rows.clone()))
                except (NotApplicableError, MemoryError):
                    raise
                except Exception as error:  # a real fault surfaces again in a row alone
                    self.why_row_by_row = cause_of(error)
            return _joined([of_rows(row[None].clone()) for row in rows], torch.stack)

        with undisturbed(self.module), recording_gradients():
            data = self.passes.tensor(X)
            blocks = row_blocks(len(data), self.survey.row_bytes, 4 * self.block_bytes)
            parts = _joined([of_block(data[block]) for block in blocks], torch.cat)
        return list(zip(seen, parts, strict=True))


def _joined(groups: list[list[Tensor]], join: Callable[[Any], Tensor]) -> list[Tensor]:
    if len({tuple(part.shape[1:] for part in parts) for parts in groups}) > 1:
        raise NotApplicableError("the model does not make the same calls for every row")
    return [join(parts) for parts in zip(*groups, strict=True)]


def model_of(
    target: Any, X: Any, forward: Forward | None = None, name: str = "X"
) -> tuple[Model, NDArray[Any]]:
    """A model with at least one circuit, and its data."""
    model = target if isinstance(target, Model) else Model(target, forward)
    data = model.checked(name, X)
    model.require_circuits()
    return model, data


def circuit_of(
    target: Any, X: Any = None, circuit: str | None = None, forward: Forward | None = None
) -> Circuit:
    """The circuit that a measure of one circuit is about."""
    if isinstance(target, Circuit):
        return target
    model = Model(target, forward) if X is None else model_of(target, X, forward)[0]
    return model.circuit(circuit)

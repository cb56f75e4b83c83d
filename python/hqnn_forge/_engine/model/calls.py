"""The handler of a diagnostic's forward passes, and the circuit calls that it notes."""

import inspect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from pennylane.measurements import MeasurementProcess, ProbabilityMP, SampleMP, StateMP
from pennylane.qnn import TorchLayer
from torch import Tensor

from hqnn_forge._engine.attributes import Attributes, Setting
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.interception import Handler, intercepting, rewritten
from hqnn_forge._engine.trace.devices import check_local
from hqnn_forge._engine.trace.functions import any_state_preparation
from hqnn_forge._engine.trace.modes import leaves_in
from hqnn_forge._engine.trace.rows import kept_circuit
from hqnn_forge._engine.trace.tapes import (
    Recording,
    batch_size,
    leaves,
    nested_like,
    record,
    used_wires,
)

from .layer import layer_request, like_torch_layer, weights_of
from .observers import Origin, Origins, OuterTensors
from .operation import call_exactly, like_pennylane


@dataclass
class Call:
    """`outputs` holds the tensors that it returned, and `n_rows` counts its circuits.

    `settings` are the model's attributes that the pass had set by then.
    """

    qnode: qml.QNode
    n_rows: int
    gives_probabilities: bool
    outputs: list[Any] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)

    def features(self) -> Tensor:
        """The outputs as real numbers, (n_rows, n_outputs)."""
        parts = map(torch.as_tensor, self.outputs)
        real = (torch.view_as_real(part) if part.is_complex() else part for part in parts)
        return torch.cat([part.reshape(self.n_rows, -1).double() for part in real], dim=1)


@dataclass(kw_only=True)
class LayerCall(Call):
    layer: TorchLayer
    inputs: Tensor
    weights: dict[str, Tensor]

    def features(self) -> Tensor:
        (outputs,) = self.outputs
        # The results in a tuple are stacked ahead of the rows.
        by_row = outputs.movedim(0, -2) if outputs.ndim > self.inputs.ndim else outputs
        return by_row.reshape(self.n_rows, -1).double()  # type: ignore[no-any-return]


@dataclass(kw_only=True)
class QNodeCall(Call):
    """`values` are the items in the arguments, and then the tensors that the function read."""

    recording: Recording
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    values: list[Any]
    origins: list[Origin]

    def labels(self) -> list[str]:
        """The name of the argument that each of its values is in, as far as they are arguments."""
        args, kwargs = self.arguments
        names = [
            p.name
            for p in inspect.signature(self.qnode.func).parameters.values()
            if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
        ]
        owners = [names[min(i, len(names) - 1)] for i in range(len(args))] + list(kwargs)
        given = [*args, *kwargs.values()]
        return [name for name, value in zip(owners, given, strict=True) for _ in leaves_in(value)]


class Measuring(Handler):
    """Runs each circuit exactly, and notes the call.

    Without `simulates`, the results are made up, so that a circuit of any width can be found.
    With `origins`, it also notes what each bare QNode was given and read. A survey's calls can be
    used after the pass, and come with their settings.
    """

    is_measuring = True

    def __init__(
        self, simulates: bool = True, origins: Origins | None = None, is_survey: bool = False
    ) -> None:
        self.calls: list[Call] = []
        self.simulates, self.origins, self.is_survey = simulates, origins, is_survey
        self.attributes: Attributes | None = None  # as the pass found them
        self._shapes: dict[Any, tuple[Any, int]] = {}

    def layer(self, layer: TorchLayer, inputs: Tensor) -> Any:
        qnode, weights = rewritten(layer.qnode), weights_of(layer)
        with intercepting(None):
            if self.simulates:
                check_local(qnode.device)
                batch = bind(layer_request(qnode, inputs, weights))
                flat, returned, n_wires = batch.outputs(), batch.returned, len(batch.wires)
            else:
                flat, returned, n_wires = self._made_up_outputs(qnode, inputs, weights)
            outputs = like_torch_layer(flat, returned, n_wires, inputs)
        kind = inputs.shape[:-1].numel(), _are_probabilities(returned)
        call = LayerCall(qnode, *kind, layer=layer, inputs=inputs, weights=weights)
        self._note(call, outputs)
        return outputs

    def qnode(self, qnode: qml.QNode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kwargs = {name: kwargs[name] for name in sorted(kwargs) if name != "shots"}
        values, origins = leaves_in((args, kwargs)), []
        with intercepting(None), any_state_preparation():
            if self.origins is None:
                recording = record(qnode.func, *args, **kwargs)
            else:
                outer = OuterTensors(values)
                recording = outer.record(qnode.func, *args, **kwargs)
                values += outer.found
                origins = list(map(self.origins.of, values))
            results = (call_exactly if self.simulates else _made_up_results)(qnode, recording)
        call = QNodeCall(
            qnode,
            batch_size(recording.tape) or 1,
            _are_probabilities(recording.returned),
            recording=recording,
            arguments=(args, kwargs),
            values=values,
            origins=origins,
        )
        self._note(call, results)
        return results

    def _note(self, call: Call, results: Any) -> None:
        call.outputs = leaves_in(results)
        if self.is_survey and self.attributes:
            call.settings = self.attributes.changes()
        if call.n_rows:
            self.calls.append(call)
        if self.origins:
            self.origins.mark(call.outputs)

    def _made_up_outputs(
        self, qnode: qml.QNode, inputs: Tensor, weights: dict[str, Tensor]
    ) -> tuple[Tensor, Any, int]:
        key = qnode, inputs.shape[-1:]
        if key not in self._shapes:
            request = layer_request(qnode, inputs, weights)
            is_narrow = len(request.wires or ()) <= 40  # a wider one is never run, so needs no plan
            if is_narrow and (kept := kept_circuit(request)):
                self._shapes[key] = kept.returned, len(kept.plan.wires)
            else:
                tape, returned = request.function(request.first_row())
                self._shapes[key] = returned, len(request.wires or used_wires(tape))
        returned, n_wires = self._shapes[key]
        row = np.concatenate([_made_up(m, n_wires).real.ravel() for m in leaves(returned)])
        rows = torch.from_numpy(np.tile(row, (max(inputs.shape[:-1].numel(), 1), 1)))
        outputs = _linked(rows, [inputs, *weights.values()])
        return outputs, returned, n_wires


def _are_probabilities(returned: Any) -> bool:
    return all(isinstance(m, ProbabilityMP) for m in leaves(returned))


def _made_up_results(qnode: qml.QNode, recording: Recording) -> Any:
    tape = recording.tape
    n_wires, size = len(qnode.device.wires or tape.wires), batch_size(tape)
    rows = () if size is None else (size,)
    parameters = tape.get_parameters(trainable_only=False)
    made_up = (_made_up(m, n_wires) for m in tape.measurements)
    results = [
        _linked(torch.tensor(np.tile(r, (*rows, *[1] * r.ndim))), parameters) for r in made_up
    ]
    return nested_like(recording.returned, like_pennylane(qnode, tape, results))


def _made_up(measurement: MeasurementProcess, n_wires: int) -> NDArray[Any]:
    """A result that the measurement could have."""
    shape = measurement.shape(1 if isinstance(measurement, SampleMP) else None, n_wires)
    if isinstance(measurement, StateMP):
        return np.full(shape, math.prod(shape) ** -0.5, np.complex128)
    value = 1 / math.prod(shape) if isinstance(measurement, ProbabilityMP) else 0.5
    return np.full(shape, value)


def _linked(results: Tensor, parameters: list[Any]) -> Tensor:
    """The results, with derivatives of any order by the parameters, for a model that takes some."""
    sums = [p.sum() for p in parameters if isinstance(p, Tensor) and p.requires_grad]
    return results + 0 * sum(sums[1:], sums[0]).real.cpu().sin() if sums else results

"""The circuit in a model's calls of a bare QNode."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from pennylane.measurements import MeasurementProcess
from torch import Tensor, nn

from hqnn_forge._engine.trace.functions import Memory, RowFunction
from hqnn_forge._engine.trace.modes import leaves_in, map_leaves
from hqnn_forge._engine.trace.reading import Row, is_same_circuit
from hqnn_forge._engine.trace.tapes import Recording, record, used_wires

from .calls import QNodeCall
from .circuit import Circuit, Example, Weights, unique_names
from .layer import declared_wires
from .layer_circuit import parameter_name
from .observers import OuterTensors
from .roles import Role, Roles, identity

INPUTS = "<inputs>"  # which no argument can be called


class QNodeCircuit(Circuit):
    """A bare QNode, called as in `call` but on other inputs and weights.

    Its row of inputs is all the values that depend on the data, flattened in turn.
    """

    def __init__(self, module: nn.Module, call: QNodeCall, known: Roles) -> None:
        self._call, roles = call, known.of(call)
        self._forms = {
            i: known.form(call, i) for i, r in enumerate(roles) if r is not Role.CONSTANT
        }
        self._inputs = {i: form for i, form in self._forms.items() if roles[i] is Role.INPUT}
        super().__init__(module, call.qnode, INPUTS if self._inputs else None, call.settings)
        self.stated_features = sum(part.width for part in self._inputs.values())
        self._labels = call.labels()
        firsts: dict[Hashable, int] = {}  # a tensor that is passed twice counts once
        self._positions = {
            i: firsts.setdefault((identity(call, i), self._forms[i]), i)
            for i, role in enumerate(roles)
            if role is Role.WEIGHT
        }
        stems = [
            self._labels[i] if i < len(self._labels) else parameter_name(module, call.values[i])
            for i in firsts.values()
        ]
        self._names = dict(zip(firsts.values(), unique_names(stems), strict=True))

    @property
    def n_features(self) -> int:
        assert self.stated_features is not None
        return self.stated_features

    @property
    def wires(self) -> Sequence[Hashable]:
        return declared_wires(self.qnode) or used_wires(self._call.recording.tape)

    @property
    def measurements(self) -> list[MeasurementProcess]:
        return list(self._call.recording.tape.measurements)

    def _is_argument(self, name: str) -> bool:
        return name in self._labels

    def inputs_of(self, call: QNodeCall) -> Tensor:
        parts = [part.columns(call.values[i], call.n_rows) for i, part in self._inputs.items()]
        return torch.cat(parts, dim=1) if parts else torch.empty(call.n_rows, 0).double()

    def weights_in(self, call: QNodeCall) -> list[Any]:
        return [call.values[position] for position in self._names]

    def _find_weights(self) -> Weights:
        values, origins = self._call.values, self._call.origins
        tensors = {name: self._forms[i].unstretched(values[i]) for i, name in self._names.items()}
        leaves = {name: list(origins[i].leaves) for i, name in self._names.items()}
        return Weights(tensors, leaves, RowFunction(self._build, Memory()))

    def _build(self, row: Row) -> Recording:
        given = {
            i: self._forms[i].stretched(row[self._names[first]])
            for i, first in self._positions.items()
        }
        if self._inputs:
            pieces = row[INPUTS].split([part.width for part in self._inputs.values()])
            pairs = zip(self._inputs.items(), pieces, strict=True)
            given |= {i: part.value(piece) for (i, part), piece in pairs}
        n_arguments, positions = len(self._labels), iter(range(len(self._labels)))
        args, kwargs = map_leaves(lambda old: given.get(next(positions), old), self._call.arguments)
        if not (read := {i - n_arguments: v for i, v in given.items() if i >= n_arguments}):
            return record(self._as_in_forward, *args, **kwargs)
        expected = self._call.values[n_arguments:]
        outer = OuterTensors(leaves_in((args, kwargs)), expected, read)
        return outer.record(self._as_in_forward, *args, **kwargs)

    def _find_example(self) -> Example:
        return Example.of(self._call.recording)

    def _repeats(self, call: QNodeCall) -> bool:
        return is_same_circuit(call.recording.tape, self._weights.function(self._row_of(call)).tape)

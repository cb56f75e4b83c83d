"""The circuits in a model's calls of bare QNodes: which values are inputs, and which weights."""

import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.measurements import MeasurementProcess
from torch import Tensor, nn

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.trace.functions import Memory, RowFunction
from hqnn_forge._engine.trace.modes import leaves_in, map_leaves
from hqnn_forge._engine.trace.reading import Row, is_same_circuit, structure
from hqnn_forge._engine.trace.tapes import Recording, batch_size, record, used_wires

from .calls import QNodeCall
from .circuit import Circuit, Example, Weights, unique_names
from .layer import declared_wires
from .layer_circuit import parameter_name
from .observers import DATA, OuterTensors, content_of

INPUTS = "<inputs>"  # which no argument can be called
_NUMBERS = (Tensor, np.ndarray, np.number, float, int)


class Role(enum.Enum):
    INPUT = enum.auto()
    WEIGHT = enum.auto()
    CONSTANT = enum.auto()


def _identity(call: QNodeCall, position: int) -> Hashable:
    """Weights are the same if they are computed alike, and constants if they are equal."""
    origin = call.origins[position]
    return origin.formula if origin.leaves else content_of(call.values[position])


def _role(passes: Sequence[Sequence[QNodeCall]], position: int, n_rows: int) -> Role:
    """Of one value in all the calls of a function, from passes over different rows."""
    calls = [call for calls in passes for call in calls]
    value = calls[0].values[position]
    if not all(isinstance(call.values[position], _NUMBERS) for call in calls):
        return Role.CONSTANT
    if any(call.origins[position] is DATA for call in calls):
        return Role.INPUT
    identities = [{_identity(call, position) for call in calls} for calls in passes if calls]
    if identities[0] != identities[-1]:  # the data came by way of NumPy or Python
        return Role.INPUT
    if any(call.origins[position].leaves for call in calls):
        return Role.WEIGHT
    tensor = torch.as_tensor(value)
    has_rows = calls[0].n_rows % n_rows == 0 and tensor.shape[:1] == (calls[0].n_rows,)
    changes = len(identities[0]) > 1 and tensor.is_floating_point()
    return Role.INPUT if has_rows or changes else Role.CONSTANT


class Roles:
    """Sorts calls into circuits, by what two passes over `n_rows` different rows have shown."""

    def __init__(self, passes: Sequence[Sequence[QNodeCall]], n_rows: int) -> None:
        first, second = ({call.qnode for call in calls} for calls in passes)
        self._lasting = first & second  # any other QNode was made in `forward`
        self._n_rows = n_rows
        self._groups: dict[Hashable, list[list[QNodeCall]]] = defaultdict(lambda: [[], []])
        for number, calls in enumerate(passes):
            for call in calls:
                self._groups[self._function(call)][number].append(call)
        self._roles: dict[Hashable, list[Role]] = {}

    def _function(self, call: QNodeCall) -> Hashable:
        qnode = call.qnode
        name = getattr(qnode.func, "__qualname__", None), qnode.device.wires
        return qnode if qnode in self._lasting else name, len(call.values)

    def of(self, call: QNodeCall) -> list[Role]:
        function = self._function(call)
        if function not in self._roles:
            passes = self._groups.get(function, [[call]])
            positions = range(len(call.values))
            self._roles[function] = [_role(passes, i, self._n_rows) for i in positions]
        return self._roles[function]

    def keys(self, call: QNodeCall) -> tuple[Hashable, Hashable]:
        """Of the call's circuit, and of its variant of that."""
        by_role: dict[Role, list[Hashable]] = defaultdict(list)
        for position, role in enumerate(self.of(call)):
            is_input = role is Role.INPUT
            mark = _Input.of(call, position).shape if is_input else _identity(call, position)
            by_role[role].append(mark)
        is_lasting = call.qnode in self._lasting
        gates = None if is_lasting else structure(call.recording.tape)
        function = call.qnode if is_lasting else self._function(call)
        return (function, *by_role[Role.WEIGHT]), (
            gates,
            *by_role[Role.INPUT],
            *by_role[Role.CONSTANT],
        )


class _Input(NamedTuple):
    """Where a value lies in a row of inputs. `shape` is that for a batch of one."""

    shape: torch.Size
    axis: int | None
    dtype: torch.dtype
    kind: type

    @classmethod
    def of(cls, call: QNodeCall, position: int) -> "_Input":
        value = call.values[position]
        tensor = _as_tensor(value)
        shape, size = list(tensor.shape), batch_size(call.recording.tape)
        axis = shape.index(size) if size in shape else None
        if axis is not None:
            shape[axis] = 1
        return cls(torch.Size(shape), axis, tensor.dtype, type(value))

    @property
    def width(self) -> int:
        return self.shape.numel() * (2 if self.dtype.is_complex else 1)

    def columns(self, value: Any, n_rows: int) -> Tensor:
        tensor = _as_tensor(value)
        tensor = tensor[None] if self.axis is None else tensor.movedim(self.axis, 0)
        real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        return real.reshape(len(real), -1).to("cpu", torch.float64).expand(n_rows, -1)

    def value(self, columns: Tensor) -> Any:
        if self.dtype.is_complex:
            columns = torch.complex(columns[::2], columns[1::2])
        elif not self.dtype.is_floating_point:
            columns = columns.round().to(self.dtype)
        tensor = columns.reshape(self.shape)
        if issubclass(self.kind, Tensor):
            return tensor
        return to_numpy(tensor) if issubclass(self.kind, np.ndarray) else tensor.item()


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))


class QNodeCircuit(Circuit):
    """A bare QNode, called as in `call` but on other inputs and weights.

    Its row of inputs is all the values that depend on the data, flattened in turn.
    """

    def __init__(self, module: nn.Module, call: QNodeCall, roles: Sequence[Role]) -> None:
        self._call = call
        self._inputs = {i: _Input.of(call, i) for i, role in enumerate(roles) if role is Role.INPUT}
        super().__init__(module, call.qnode, INPUTS if self._inputs else None)
        self.stated_features = sum(part.width for part in self._inputs.values())
        self._labels = call.labels()
        firsts: dict[Hashable, int] = {}  # a tensor that is passed twice counts once
        self._positions = {
            i: firsts.setdefault(_identity(call, i), i)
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
        tensors = {name: _as_tensor(values[i]) for i, name in self._names.items()}
        leaves = {name: list(origins[i].leaves) for i, name in self._names.items()}
        return Weights(tensors, leaves, RowFunction(self._build, Memory()))

    def _build(self, row: Row) -> Recording:
        given = {i: row[self._names[first]] for i, first in self._positions.items()}
        if self._inputs:
            pieces = row[INPUTS].split([part.width for part in self._inputs.values()])
            pairs = zip(self._inputs.items(), pieces, strict=True)
            given |= {i: part.value(piece) for (i, part), piece in pairs}
        n_arguments, positions = len(self._labels), iter(range(len(self._labels)))
        args, kwargs = map_leaves(lambda old: given.get(next(positions), old), self._call.arguments)
        if not (read := {i - n_arguments: v for i, v in given.items() if i >= n_arguments}):
            return record(self.qnode.func, *args, **kwargs)
        expected = self._call.values[n_arguments:]
        outer = OuterTensors(leaves_in((args, kwargs)), expected, read)
        return outer.record(self.qnode.func, *args, **kwargs)

    def _find_example(self) -> Example:
        weights = {name: value.detach().cpu().double() for name, value in self.weights.items()}
        row = self._named(self.inputs_of(self._call)[0].detach(), weights)
        recording = self._weights.function({name: value.clone() for name, value in row.items()})
        if not is_same_circuit(self._call.recording.tape, recording.tape):
            raise NotApplicableError(
                f"the circuit {self.name!r} reads something besides tensors that changes between "
                "its calls, so it cannot be run apart from the model; pass that as an argument"
            )
        return Example.of(recording)

    def tape(self, *args: Any, **kwargs: Any) -> Any:
        self.example  # noqa: B018  # refuses a circuit that cannot be repeated
        return super().tape(*args, **kwargs)

    def bind(self, *args: Any, **kwargs: Any) -> Any:
        self.example  # noqa: B018
        return super().bind(*args, **kwargs)

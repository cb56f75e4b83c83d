"""Which values in the calls of a bare QNode are inputs, weights and constants."""

import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.trace.reading import structure
from hqnn_forge._engine.trace.tapes import batch_size

from .calls import QNodeCall
from .observers import DATA, content_of

_NUMBERS = (Tensor, np.ndarray, np.number, float, int)


class Role(enum.Enum):
    INPUT = enum.auto()
    WEIGHT = enum.auto()
    CONSTANT = enum.auto()


def identity(call: QNodeCall, position: int) -> Hashable:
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
    identities = [{identity(call, position) for call in calls} for calls in passes if calls]
    if identities[0] != identities[-1]:  # the data came by way of NumPy or Python
        return Role.INPUT
    if any(call.origins[position].leaves for call in calls):
        return Role.WEIGHT
    tensor = torch.as_tensor(value)
    has_rows = calls[0].n_rows % n_rows == 0 and tensor.shape[:1] == (calls[0].n_rows,)
    changes = len(identities[0]) > 1 and tensor.is_floating_point()
    return Role.INPUT if has_rows or changes else Role.CONSTANT


class Form(NamedTuple):
    """Of an input or a weight: its `shape` for a batch of one, and the batch's `axis` in it."""

    shape: torch.Size
    axis: int | None
    dtype: torch.dtype
    kind: type

    @classmethod
    def of(cls, value: Any, axis: int | None) -> "Form":
        tensor = _as_tensor(value)
        shape = [1 if own == axis else size for own, size in enumerate(tensor.shape)]
        return cls(torch.Size(shape), axis, tensor.dtype, type(value))

    def fits(self, shape: Sequence[int], n_rows: int) -> bool:
        return [*shape] == [n_rows if i == self.axis else n for i, n in enumerate(self.shape)]

    def unstretched(self, weights: Any) -> Tensor:
        tensor = _as_tensor(weights)
        return tensor if self.axis is None else tensor.select(self.axis, 0)

    def stretched(self, weights: Tensor) -> Tensor:
        return weights if self.axis is None else weights.unsqueeze(self.axis)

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
        self._forms: dict[Hashable, set[Form]] = {}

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

    def form(self, call: QNodeCall, position: int) -> Form:
        """A form that the two passes showed counts first, as no other axis had their row count."""
        function, value = self._function(call), call.values[position]
        if (function, position) not in self._forms:
            self._forms[function, position] = {
                Form.of(own.values[position], self._batch_axis(own, position))
                for calls in self._groups.get(function, [])
                for own in calls
            }
        shape = _as_tensor(value).shape
        axes = {f.axis for f in self._forms[function, position] if f.fits(shape, call.n_rows)}
        return Form.of(value, axes.pop() if len(axes) == 1 else self._batch_axis(call, position))

    def _batch_axis(self, call: QNodeCall, position: int) -> int | None:
        tensor, size = _as_tensor(call.values[position]), batch_size(call.recording.tape)
        if size is None or size not in tensor.shape:
            return None
        axis = tensor.shape.index(size)
        if self.of(call)[position] is Role.INPUT:
            return axis
        may_be_stretched = size > 1 and size % self._n_rows == 0
        return axis if may_be_stretched and (tensor == tensor.narrow(axis, 0, 1)).all() else None

    def keys(self, call: QNodeCall) -> tuple[Hashable, Hashable]:
        """Of the call's circuit, and of its variant of that."""
        weights, shapes, constants = [], [], []
        for position, role in enumerate(self.of(call)):
            if role is Role.CONSTANT:
                constants.append(identity(call, position))
                continue
            shapes.append(self.form(call, position).shape)
            if role is Role.WEIGHT:
                weights.append(identity(call, position))
        is_lasting = call.qnode in self._lasting
        gates = None if is_lasting else structure(call.recording.tape)
        function = call.qnode if is_lasting else self._function(call)
        return (function, *weights), (gates, *shapes, *constants)


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))

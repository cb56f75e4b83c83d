"""Observers of a forward pass: where its tensors come from, and what a circuit function reads."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.operation import Operator
from pennylane.ops import Conditional
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.interception import current_handler
from hqnn_forge._engine.trace.decomposition import parameters_of, with_replaced
from hqnn_forge._engine.trace.modes import (
    Observer,
    call_widened,
    leaves_in,
    map_leaves,
    tensors_in,
    writes_in_place,
)
from hqnn_forge._engine.trace.tapes import Recording, nested_like, record
from hqnn_forge._tensors import is_batched

from .parameters import leaves_of

_FACTORIES = frozenset([torch.zeros, torch.ones, torch.empty, torch.full, Tensor.new_zeros])
_FACTORIES |= {torch.zeros_like, torch.empty_like, Tensor.new_empty}
_STRETCHING = frozenset([Tensor.expand, Tensor.expand_as, Tensor.repeat, Tensor.tile, torch.tile])
_STRETCHING |= {Tensor.broadcast_to, torch.broadcast_to}


class StandIns(Observer):
    """Gives each torch call other tensors in place of some, however the model holds those.

    With `zero`, a scalar that `vmap` runs over, a new tensor can take each row's results in place.
    `n_bytes` counts what the calls make.
    """

    def __init__(self, stand_ins: Mapping[Tensor, Tensor], zero: Tensor | None = None) -> None:
        self._stand_ins = {id(tensor): value for tensor, value in stand_ins.items()}
        self._zero, self.n_bytes = zero, 0
        self._handler = current_handler()

    def on_call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        items = leaves_in((args, kwargs) if kwargs else args)
        tensors = [item for item in items if isinstance(item, Tensor)]
        if self._stand_ins and any(id(tensor) in self._stand_ins for tensor in tensors):
            args, kwargs, tensors = map_leaves(
                lambda item: self._stand_ins.get(id(item), item), (args, kwargs, tensors)
            )
        result = call_widened(func, args, kwargs, tensors)
        if isinstance(result, Tensor) and current_handler() is self._handler:
            self.n_bytes += 8 * result.numel() * (result._base is None)
            if self._zero is not None and func in _FACTORIES and result.is_floating_point():
                return result + self._zero.to(result)
        return result


class Origin(NamedTuple):
    """Equal `formula`s mean the same calls on the same tensors. `leaves` are the parameters."""

    formula: int
    leaves: tuple[Tensor, ...] = ()


DATA = Origin(-1)
"""Of all that depends on the data, or on a circuit's results."""


class Origins(Observer):
    """Follows tensors through a forward pass. Passes that share `formulas` can be compared."""

    def __init__(self, formulas: dict[Hashable, Origin]) -> None:
        self._formulas = formulas
        self._known: dict[int, tuple[Any, Origin]] = {}  # held, so that no id is used twice
        self._handler: object = None

    def __enter__(self) -> "Origins":
        self._handler = current_handler()
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def mark(self, values: Iterable[Any], origin: Origin = DATA) -> None:
        self._known.update({id(value): (value, origin) for value in values})

    def of(self, value: Any) -> Origin:
        if self._is_data(value):
            return DATA
        if id(value) in self._known:
            return self._known[id(value)][1]
        if isinstance(value, Tensor) and (leaves := leaves_of(value)):
            return self._named(_Same(value), leaves)
        return self._named(content_of(value), ())

    def _is_data(self, value: Any) -> bool:
        if not isinstance(value, Tensor | np.ndarray):
            return False
        whole = value._base if isinstance(value, Tensor) else value.base
        if any(self._known.get(id(part), (0, 0))[1] is DATA for part in (value, whole)):
            return True
        return isinstance(value, Tensor) and id(value) not in self._known and is_batched(value)

    def _named(self, description: Hashable, leaves: Iterable[Tensor]) -> Origin:
        return self._formulas.setdefault(
            description, Origin(len(self._formulas), tuple(dict.fromkeys(leaves)))
        )

    def on_call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if current_handler() is not self._handler:  # inside a circuit's call
            return result
        # Weights that are stretched to the batch are the same weights at any size of it.
        items = list(args[:1]) if func in _STRETCHING and args else leaves_in((args, kwargs))
        made: list[Any] = [result] if isinstance(result, np.ndarray) else tensors_in(result)
        if writes_in_place(func) and args and isinstance(args[0], Tensor):
            made = [args[0]] if args[0]._base is None else [args[0], args[0]._base]
        else:
            made = [value for value in made if not any(value is item for item in items)]
        if any(map(self._is_data, items)):
            self.mark(made)
        elif made:
            parts = [self.of(item) for item in items]
            leaves = [leaf for part in parts for leaf in part.leaves]
            for position, value in enumerate(made):
                description = func, position, *(part.formula for part in parts)
                self.mark([value], self._named(description, leaves))
        return result


class _Same:
    """Compares by identity, and keeps its object alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def content_of(value: Any) -> Any:
    """Equal for constants that are equal."""
    if isinstance(value, Tensor | np.ndarray):
        if isinstance(value, Tensor) and value.layout != torch.strided:
            return _Same(value)
        with torch._C._DisableFuncTorch():
            array = to_numpy(torch.func.debug_unwrap(value) if torch.is_tensor(value) else value)
        return array.shape, hash(array.tobytes())
    if isinstance(value, Operator):
        return repr(value)
    is_plain = isinstance(value, int | float | complex | str | range | np.generic | torch.Size)
    return (type(value), value) if is_plain else _Same(value)


class OuterTensors(Observer):
    """Lists, and can replace, the tensors that a circuit function reads besides its arguments.

    `stand_ins` are by position in `expected`, the list of an earlier call. A tensor that has been
    made anew since, as each forward pass makes a pruned one, is known by its turn.
    """

    def __init__(
        self,
        arguments: Iterable[Any],
        expected: Sequence[Any] = (),
        stand_ins: Mapping[int, Any] | None = None,
    ) -> None:
        self.found: list[Tensor] = []
        self._stand_ins = stand_ins or {}
        self._positions = {id(tensor): position for position, tensor in enumerate(expected)}
        self._seen = {
            id(value): (value, value) for value in (*arguments, *self._stand_ins.values())
        }

    def record(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Recording:
        with self:
            recording = record(function, *args, **kwargs)
        return self._finished(recording)

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = map_leaves(self._swapped, (tuple(args), kwargs or {}))
        result = func(*args, **kwargs)
        for made in tensors_in(result):
            self._seen.setdefault(id(made), (made, made))
        return result

    def _swapped(self, item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        if id(item) not in self._seen:
            position = self._positions.get(id(item), len(self.found))
            self._seen[id(item)] = item, self._stand_ins.get(position, item)
            self.found.append(item)
        return self._seen[id(item)][1]

    def _finished(self, recording: Recording) -> Recording:
        """Also for the tensors that went into a gate or an observable without any torch call."""

        def rebuilt(item: Any) -> Any:
            if isinstance(item, Conditional):
                base = rebuilt(item.base)
                return item if base is item.base else Conditional(item.meas_val, base)
            held = item if isinstance(item, Operator) else item.obs
            changes = [
                self._swapped(p) is not p for p in (() if held is None else parameters_of(held))
            ]
            return with_replaced(item, self._swapped) if any(changes) else item

        operations, measurements = (
            list(map(rebuilt, items))
            for items in (recording.tape.operations, recording.tape.measurements)
        )
        tape = QuantumScript(operations, measurements)
        return Recording(tape, nested_like(recording.returned, measurements))

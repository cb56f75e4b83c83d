"""The torch calls by which a circuit function computes its angles, to make again without it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

MAX_ENTRIES = 2**15
"""Of a kept array. It bounds the memory that outlives a model."""


class UnrepeatableError(Exception):
    """The calls that were seen do not account for the results."""


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor: an argument, or the result of an earlier call."""

    key: int


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Any  # positional and named, with slots in place of tensors
    reads: list[int]
    writes: list[int]


@dataclass(frozen=True)
class Recipe:
    """A function of one row's arguments. `sources` names those that each result depends on."""

    inputs: dict[str, int]
    calls: list[_Call]
    results: list[int]
    sources: list[frozenset[str]]

    def __call__(self, row: Mapping[str, Tensor]) -> list[Tensor]:
        values = {key: row[name] for name, key in self.inputs.items()}

        def filled(item: Any) -> Any:
            return values[item.key] if type(item) is _Slot else item

        for call in self.calls:
            positional, named = map_aggregate(call.arguments, filled)
            made = _tensors_in(call.function(*positional, **named))
            values.update(zip(call.writes, made, strict=True))
        return [values[key] for key in self.results]


class Recorder(TorchFunctionMode):
    """Sees every torch call in its block. `start` names the arguments first."""

    def __init__(self) -> None:
        self._inputs: dict[str, int] = {}
        self._calls: list[_Call] = []
        # Each tensor with its storage's version. Held, so that no id is used twice.
        self._seen: dict[int, tuple[Tensor, Tensor, int]] = {}
        # The arguments that each tensor comes from. One that is missing is of unknown origin.
        self._sources: dict[int, frozenset[str]] = {}

    def start(self, row: Mapping[str, Tensor]) -> "Recorder":
        self._inputs = {name: self._note(value) for name, value in row.items()}
        self._sources = {key: frozenset([name]) for name, key in self._inputs.items()}
        return self

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        reads: list[int] = []

        def slot(item: Any) -> Any:
            if isinstance(item, np.ndarray):  # the function may go on to change it
                if item.size > MAX_ENTRIES:
                    raise UnrepeatableError
                return item.copy()
            if not isinstance(item, Tensor):
                return item
            reads.append(self._note(item))
            return _Slot(id(item))

        arguments = map_aggregate((tuple(args), kwargs or {}), slot)
        result = func(*args, **(kwargs or {}))
        if writes := [self._note(made) for made in _tensors_in(result)]:
            self._calls.append(_Call(func, arguments, reads, writes))
            if all(key in self._sources for key in reads):
                sources = frozenset[str]().union(*(self._sources[key] for key in reads))
                for key in writes:
                    self._sources.setdefault(key, sources)
        return result

    def _note(self, value: Tensor) -> int:
        plain = torch.func.debug_unwrap(value)
        self._seen.setdefault(id(value), (value, plain, plain._version))
        return id(value)

    def recipe(self, results: Sequence[Tensor]) -> Recipe:
        """Only the calls that lead to these tensors."""
        keys = list(map(id, results))
        was_written_to = any(plain._version != at for _, plain, at in self._seen.values())
        if keys and (was_written_to or not all(key in self._sources for key in keys)):
            raise UnrepeatableError
        needed, calls = set(keys), []
        for call in reversed(self._calls):
            if needed.intersection(call.writes):
                needed.update(call.reads)
                calls.append(call)
        return Recipe(self._inputs, calls[::-1], keys, [self._sources[key] for key in keys])


def _tensors_in(result: Any) -> list[Tensor]:
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if isinstance(item, Tensor)]

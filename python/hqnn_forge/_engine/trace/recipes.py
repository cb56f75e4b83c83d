"""The torch calls that lead from some tensors to a circuit's angles, to make again on others."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn_forge._engine.program.program import Column
from hqnn_forge._tensors import all_rows_of

from .decomposition import varies
from .modes import Observer, map_leaves, tensors_in

_PICKING = "__getitem__ unbind select reshape view flatten squeeze unsqueeze transpose permute t"
_SELECTIONS = {getattr(o, name, None) for o in (torch, Tensor) for name in _PICKING.split()}
_SELECTIONS.add(Tensor.T.__get__)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor: a source, or the result of an earlier call."""

    key: int


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Any  # positional and named, with slots in place of tensors
    reads: list[int]
    writes: list[int]

    def run(self, values: dict[int, Tensor]) -> None:
        positional, named = map_leaves(
            lambda item: values[item.key] if type(item) is _Slot else item, self.arguments
        )
        made = tensors_in(self.function(*positional, **named))
        values.update(zip(self.writes, made, strict=True))


@dataclass(frozen=True)
class Recipe:
    """Computes from the sources those angles that are not simply entries of them."""

    sources: list[int]
    calls: list[_Call]
    results: list[int]

    def __call__(self, sources: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(self.sources, sources, strict=True))
        for call in self.calls:
            call.run(values)
        return [values[key] for key in self.results]


class UnrepeatableError(Exception):
    """The calls that were seen may not give the right results for other values of the sources."""


class Recorder(Observer):
    """Records the torch calls of its block.

    `constants` are the ids of the further tensors that the calls may read. Without it, any may be
    read that has no gradient.
    """

    def __init__(self, sources: Sequence[Tensor], constants: Collection[int] | None = None) -> None:
        self._sources, self._constants = sources, constants
        self._calls: list[_Call] = []
        self._grad_mode, self._is_repeatable = torch.is_grad_enabled(), True
        # Each tensor with its storage's version. Held, so that no id is used twice.
        self._seen: dict[int, tuple[Tensor, Tensor, int]] = {}
        self._derived = {self._note(source) for source in sources}

    def on_call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reads: list[int] = []

        def slot(item: Any) -> Any:
            if isinstance(item, np.ndarray):  # the function may go on to change it
                return item.copy()
            if not isinstance(item, Tensor):
                return item
            if id(item) in self._seen:
                reads.append(id(item))
                return _Slot(id(item))
            self._is_repeatable &= self._is_constant(item)
            return item.detach().clone()

        arguments = map_leaves(slot, (args, kwargs))
        if not self._is_repeatable:  # the results will be thrown away, so they need no graph
            args, kwargs = map_leaves(lambda a: a.detach() if varies(a) else a, (args, kwargs))
        result = func(*args, **kwargs)
        writes = [self._note(made) for made in tensors_in(result)]
        if not self._derived.isdisjoint(reads):
            # Either a value has left torch, or this is the inside of someone's autograd function.
            self._is_repeatable &= bool(writes) and torch.is_grad_enabled() == self._grad_mode
            self._derived.update(writes)
        self._calls.append(_Call(func, arguments, reads, writes))
        return result

    def _is_constant(self, value: Tensor) -> bool:
        return not varies(value) if self._constants is None else id(value) in self._constants

    def _note(self, value: Tensor) -> int:
        plain = torch.func.debug_unwrap(value)
        self._seen.setdefault(id(value), (value, plain, _version(plain)))
        return id(value)

    def recipe(
        self, angles: Sequence[Tensor], further: Sequence[Tensor]
    ) -> tuple[Recipe, list[Column]]:
        """The recipe, and where each angle is: in a source, or in a result that follows them."""
        keys, last = list(map(id, angles)), list(map(id, further))
        is_known = self._is_repeatable and self._seen.keys() >= {*keys, *last}
        if not is_known or any(_version(plain) != at for _, plain, at in self._seen.values()):
            raise UnrepeatableError
        places = self._entries(keys)
        computed = list(dict.fromkeys(key for key in keys if key not in places))
        places |= {key: Column(table, 0) for table, key in enumerate(computed, len(self._sources))}
        results = computed + last
        recipe = Recipe(list(map(id, self._sources)), self._leading_to(results), results)
        for found, expected in zip(recipe(self._sources), results, strict=True):
            with all_rows_of(found) as one, all_rows_of(self._seen[expected][0]) as other:
                if not torch.allclose(one, other, equal_nan=True):  # as after a write by NumPy
                    raise UnrepeatableError
        return recipe, [places[key] for key in keys]

    def _leading_to(self, keys: Sequence[int]) -> list[_Call]:
        needed, calls = set(keys), []
        for call in reversed(self._calls):
            if needed.intersection(call.writes):
                needed.update(call.reads)
                calls.append(call)
        return calls[::-1]

    def _entries(self, keys: Sequence[int]) -> dict[int, Column]:
        """Finds the plain entries of a source, by selecting in the same way from its indices."""
        owner = {id(source): table for table, source in enumerate(self._sources)}
        with torch._C._DisableFuncTorch():
            indices = {id(s): torch.arange(s.numel()).reshape(s.shape) for s in self._sources}
            for call in self._leading_to(keys):
                if call.function in _SELECTIONS and len(call.reads) == 1 and call.reads[0] in owner:
                    call.run(indices)
                    owner |= dict.fromkeys(call.writes, owner[call.reads[0]])
            picked: dict[int, Any] = {key: indices[key].tolist() for key in keys if key in owner}
        places: dict[int, Column] = {}
        keeps_batch: dict[int, bool] = {}
        for key, found in picked.items():
            source, is_batch = self._sources[owner[key]], isinstance(found, list)
            first = found[0] if is_batch else found
            if is_batch and not _is_column(found, source.shape):
                continue
            if keeps_batch.setdefault(owner[key], is_batch) == is_batch:
                places[key] = Column(owner[key], first)
        return places


def _is_column(indices: list[int], shape: torch.Size) -> bool:
    """Whether these are the same entry of each row."""
    every = range(indices[0], shape.numel(), shape[1:].numel())
    return shape[:1] == (len(indices),) and indices == list(every)


def _version(value: Tensor) -> int:
    return 0 if value.is_inference() else value._version

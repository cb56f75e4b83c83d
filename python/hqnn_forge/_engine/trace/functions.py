"""A user's circuit function, called on one row of named tensors."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from hqnn_forge._engine.interception import intercepting
from hqnn_forge._engine.isolation import patched
from hqnn_forge._tensors import is_wrapped

from .decomposition import varies
from .modes import Observer, call_widened, leaves_in, map_leaves, tensors_in
from .plans import Plans
from .reading import Row, takes_batches
from .tapes import Recording, of_one_row, record


class Memory:
    """What earlier calls of one function have shown."""

    def __init__(self, takes_batches: dict[Hashable, bool] | None = None) -> None:
        self.takes_batches = {} if takes_batches is None else takes_batches  # by a row's shape
        self.steady_mark: object = None  # of the last call that was seen to draw nothing at random
        self.plans = Plans()  # of a static function


class Static(partial[Any]):
    """A circuit function that builds the same circuit from its arguments on every call."""

    @property
    def __name__(self) -> str:  # a TorchLayer prints it
        return getattr(self.func, "__name__", "circuit")


class BuiltIn(Static):
    """One of ours: it is written for one row, and reads only its hashable settings."""


_memories: WeakKeyDictionary[Callable[..., Any], Memory] = WeakKeyDictionary()


@lru_cache(maxsize=64)
def _shared_memory(function: Callable[..., Any], settings: Hashable) -> Memory:
    return Memory()


def _memory_of(function: Callable[..., Any]) -> Memory:
    if isinstance(function, BuiltIn):  # so that a new layer with known settings starts warm
        return _shared_memory(function.func, function.args)
    if function not in _memories:
        _memories[function] = Memory()
    return _memories[function]


@dataclass(frozen=True)
class RowFunction:
    """Makes one row's circuit. `input_name` is the argument of a layer that may want a batch."""

    build: Callable[[Row], Recording]
    memory: Memory
    input_name: str | None = None
    is_static: bool = False
    is_built_in: bool = False

    @classmethod
    def of_layer(cls, function: Callable[..., Any], input_name: str | None) -> "RowFunction":
        is_built_in = isinstance(function, BuiltIn)
        return cls(
            lambda row: record(function, **row),
            _memory_of(function),
            None if is_built_in else input_name,
            isinstance(function, Static),
            is_built_in,
        )

    def through(self, build: Callable[[Row], Recording]) -> "RowFunction":
        """The same function of the user's, reached by way of other arguments."""
        return RowFunction(build, Memory(self.memory.takes_batches), self.input_name)

    def __call__(self, row: Row) -> Recording:
        return self.watched(row)[0]

    def watched(self, row: Row) -> tuple[Recording, "Watch"]:
        if self.wants_batch(row):
            assert self.input_name
            row = {**row, self.input_name: row[self.input_name][None]}
        with any_state_preparation(), intercepting(None):
            with Watch(row) as watch:
                recording = self.build(row)
            return of_one_row(recording), watch

    def wants_batch(self, row: Row) -> bool:
        if self.input_name is None:
            return False
        known, shape = self.memory.takes_batches, row[self.input_name].shape
        if shape not in known:
            with any_state_preparation(), intercepting(None), Watch(row):
                if (found := takes_batches(self.build, row, self.input_name)) is None:
                    return False
            known[shape] = found
        return known[shape]


class Watch(Observer):
    """Lets a function that was written for other tensors take ours, and notes what else it reads.

    Attributes
    ----------
    constants
        All that its torch calls took besides the row and the weights. A random draw shows here.
    trusts_views
        False if an autograd function of the user's may have returned a view with its own gradient.
    """

    def __init__(self, row: Mapping[str, Tensor]) -> None:
        self.constants: list[Any] = []
        self.trusts_views, self._grad_mode = True, torch.is_grad_enabled()
        self._known = {id(value): value for value in row.values()}

    def on_call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors = []
        for item in leaves_in((args, kwargs) if kwargs else args):
            if isinstance(item, Tensor):
                tensors.append(item)
            self.note(item)
        if len(tensors) > 1 and len({tensor.is_cpu for tensor in tensors}) > 1:
            args, kwargs = map_leaves(_on_cpu, (args, kwargs))
        self.trusts_views &= torch.is_grad_enabled() == self._grad_mode
        result = call_widened(func, args, kwargs, tensors)
        for made in tensors_in(result):
            self._known[id(made)] = made
        return result

    def note(self, item: Any) -> None:
        if isinstance(item, Tensor):
            if id(item) in self._known:
                return
            self._known[id(item)] = item
            self.trusts_views &= item._base is None
            if varies(item):
                return
            with torch._C._DisableFuncTorch(), torch._C.DisableTorchFunction():
                item = item.double() if item.dtype == torch.bfloat16 else item
                item = item.numpy(force=True) if item.layout == torch.strided else None
        self.constants.append(hash(item.tobytes()) if isinstance(item, np.ndarray) else item)


def _on_cpu(item: Any) -> Any:
    return item.cpu() if isinstance(item, Tensor) else item


def any_state_preparation(as_pennylane: bool = False) -> AbstractContextManager[None]:
    """Let `StatePrep` and `AmplitudeEmbedding` be built inside `vmap`: they branch on the norm.

    `as_pennylane` keeps that branch, which leaves the norm out of a unit vector's gradient, and
    only takes it faster.
    """
    return patched(qml.StatePrep, "_preprocess", _PREPROCESS[as_pennylane])


_pennylane_preprocess = qml.StatePrep._preprocess


def _preprocess(
    as_pennylane: bool, state: Any, wires: Any, pad_with: Any, normalize: bool, validate_norm: bool
) -> Any:
    if not (isinstance(state, Tensor) and (state.is_floating_point() or state.is_complex())):
        return _pennylane_preprocess(state, wires, pad_with, normalize, validate_norm)
    missing = 2 ** len(qml.wires.Wires(wires)) - state.shape[-1]
    if pad_with is not None and missing > 0:
        state = torch.nn.functional.pad(state, (0, missing), value=pad_with)
    state = _pennylane_preprocess(state, wires, None, False, False)
    if normalize or pad_with is not None:
        norms = torch.linalg.vector_norm(state, dim=-1, keepdim=True)
        is_unit = as_pennylane and not is_wrapped(norms) and (norms - 1).abs().max() <= 1e-5
        return state if is_unit else state / norms
    return _with_unit_norm(state) if validate_norm else state


_PREPROCESS = [staticmethod(partial(_preprocess, flag)) for flag in (False, True)]


def _with_unit_norm(state: Tensor) -> Tensor:
    if has_torch_function((state,)):  # so that a recipe has the check as one of its calls
        checked: Tensor = handle_torch_function(_with_unit_norm, (state,), state)
        return checked
    norms = torch.func.debug_unwrap(torch.linalg.vector_norm(state, dim=-1))
    with torch._C._DisableFuncTorch():
        if not ((norms - 1).abs() < 1e-5).all():
            raise ValueError("a prepared state does not have norm 1")
    return state.view_as(state)

"""Keeps a diagnostic from leaving marks on the user's model."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from hqnn_forge._tensors import is_wrapped

from .attributes import Attributes

T = TypeVar("T")

exclusively = threading.RLock()
"""Held while circuits are built: PennyLane has one recording state for all threads, and a
diagnostic borrows its model. The core spreads each call over the cores, so little is lost."""


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restore the global generators of torch, NumPy and Python after the block.

    Only for filling or building a module. Another thread that draws meanwhile is rewound too.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def restoring(model: torch.nn.Module) -> Iterator[Attributes]:
    """Undo what forward passes do to the modules' attributes and buffers, such as a kept state."""
    with exclusively:
        attributes = Attributes(model)
        buffers = [(b, b._version, b.detach().clone()) for b in model.buffers() if _is_plain(b)]
        try:
            yield attributes
        finally:
            attributes.restore()
            for buffer, version, values in buffers:
                if buffer._version != version:
                    buffer.detach().copy_(values)


@contextmanager
def _keeping_values(model: torch.nn.Module) -> Iterator[None]:
    """Also against writes that autograd does not count, such as ``weights.data.clamp_(0, 1)``."""
    held = [value for own in model.modules() for value in vars(own).values()]
    every = *model.parameters(), *model.buffers(), *filter(torch.is_tensor, held)
    dense = [t for t in every if _is_plain(t) and t.layout == torch.strided and not t.is_meta]
    with torch._C._DisableFuncTorch():
        saved = [(t, t.data, t.data.clone()) for t in dense if not is_wrapped(t)]
    try:
        yield
    finally:
        with torch._C._DisableFuncTorch():
            for tensor, memory, values in saved:
                if tensor.data_ptr() != memory.data_ptr():
                    tensor.data = memory
                if not torch.equal(memory, values) and not values.isnan().any():
                    memory.copy_(values)


def _is_plain(tensor: torch.Tensor) -> bool:
    return not (torch.nn.parameter.is_lazy(tensor) or tensor.is_inference())


@contextmanager
def undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Run the block in eval mode, and leave the model as it was."""
    with exclusively:
        if id(model) in _borrowed:  # an outer block sees to both
            yield
            return
        with _keeping_values(model), restoring(model), _in_eval_mode(model):
            yield


_borrowed: set[int] = set()


@contextmanager
def _in_eval_mode(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    _borrowed.add(id(model))
    try:
        model.eval()
        yield
    finally:
        _borrowed.remove(id(model))
        for module, mode in modes:
            if module.training != mode:
                module.training = mode


@contextmanager
def patched(owner: object, name: str, replacement: object) -> Iterator[None]:
    """Stand in for an attribute of another library's class or module, during the block."""
    with exclusively:
        original = vars(owner)[name]
        setattr(owner, name, replacement)
        try:
            yield
        finally:
            setattr(owner, name, original)


def unless_random(call: Callable[[], T]) -> T | None:
    """The result of `call`, or None if it draws from a global generator."""
    for _ in range(5):  # another thread's draws come and go
        before = _random_state_mark()
        result = call()
        if _random_state_mark() == before:
            return result
    return None


def _random_state_mark() -> object:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    with torch._C._DisableFuncTorch():  # which would hide the state's bytes
        torch_state = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), np.asarray(key).tobytes(), position, torch_state


@contextmanager
def recording_gradients() -> Iterator[None]:
    """Switch autograd on, also inside the caller's `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield

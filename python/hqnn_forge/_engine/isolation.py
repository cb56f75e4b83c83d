"""Keeps a diagnostic from leaving marks on the user's model."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

T = TypeVar("T")

exclusively = threading.RLock()
"""Held while circuits are built: PennyLane has one recording state for all threads, and a
diagnostic borrows its model. Lightning holds the GIL, so threads lose nothing by taking turns."""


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
def restoring(model: torch.nn.Module) -> Iterator[None]:
    """Undo what forward passes do to the modules' attributes and buffers, such as a kept state."""
    with exclusively:
        modules = list(model.modules())
        tables = [table for m in modules for table in (vars(m), m._buffers) if type(table) is dict]
        before = [table.copy() for table in tables]
        held = [b for m in modules for b in m._buffers.values() if b is not None]
        buffers = [(b, b._version, b.detach().clone()) for b in held if not b.is_inference()]
        try:
            yield
        finally:
            for table, content in zip(tables, before, strict=True):
                for name in table.keys() - content.keys():
                    del table[name]
                table.update(content)
            for buffer, version, values in buffers:
                if buffer._version != version:
                    buffer.detach().copy_(values)


@contextmanager
def undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Run the block in eval mode, and leave the model as it was."""
    with exclusively:
        if id(model) in _borrowed:  # an outer block sees to both
            yield
            return
        with restoring(model), _in_eval_mode(model):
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
def patched(owner: type, name: str, replacement: object) -> Iterator[None]:
    """Stand in for a method of PennyLane's that fails on our tensors, during the block."""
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

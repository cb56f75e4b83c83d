"""All that a circuit function can read besides its arguments, as one value to compare.

A function whose snapshot is unchanged makes the same circuit again. Only what is known to be plain
has one: numbers, containers, arrays, PennyLane's operators, and functions that read nothing else.
"""

import builtins
import dis
import functools
import sys
from collections.abc import Hashable, Iterator
from dataclasses import is_dataclass
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator

MAX_ARRAY_BYTES = 2**16

_ATOMS = {type(None), bool, int, float, complex, str, range}
_PURE_PACKAGES = ("math", "cmath", "itertools", "hqnn_forge.encoding", "pennylane.measurements")
_PURE_NAMES = {
    builtins: """abs all any bool dict divmod enumerate filter float getattr int isinstance len list
        map max min pow range reversed round slice sorted str sum tuple zip TypeError ValueError""",
    np: "arange array asarray diag dot eye kron linspace mean ones outer prod roll sum zeros",
    torch: """abs acos arange arccos arcsin arctan as_tensor asin atan atan2 cat clamp cos dot exp
        linspace log matmul mean ones outer prod relu sigmoid sin softmax sqrt stack sum tan tanh
        tensor where zeros float32 float64 complex64 complex128""",
    qml: "adjoint apply cond ctrl dot evolve exp layer pow prod s_prod sum",
}
_RANDOM = ("QDrift", "RandomLayers")  # templates that draw from a generator of their own
_AUTOGRAD_STATE = ("grad", "grad_fn", "is_leaf", "requires_grad", "requires_grad_")
_PURE = {id(getattr(owner, name)) for owner, names in _PURE_NAMES.items() for name in names.split()}
_PURE |= {id(qml), id(qml.noise.insert.tape_transform)}


class _NotPlainError(Exception):
    pass


class _Parts(list[object]):
    limit: int


def snapshot(value: object, max_parts: int) -> Hashable | None:
    """Equal for equal contents of `value` and of all that it can reach, or None if not plain."""
    parts = _Parts()
    parts.limit = max_parts
    try:
        _describe(value, parts)
    except Exception:  # also from an attribute that the function would read only in another branch
        return None
    return tuple(parts)


def _describe(value: Any, parts: _Parts) -> None:
    kind = type(value)
    if kind in _ATOMS and value not in _RANDOM:  # a name may be meant for `getattr`
        parts.append(repr(value))  # which tells 1 from 1.0 and True
    elif kind is bytes:
        parts.append(value)
    elif kind is tuple or kind is list or kind is dict:
        # A trace may refer to a list, array or operator, so an equal copy does not stand for it.
        parts += kind, len(value), id(value) if kind is list else None
        for item in value.items() if kind is dict else value:
            _describe(item, parts)
    elif id(value) in _PURE or (callable(value) and _is_pure_library_code(value)):
        parts.append(value)
    elif kind is FunctionType:
        _describe_function(value, parts)
    elif kind is MethodType:
        parts.append(kind)
        _describe_function(value.__func__, parts, value.__self__)
    else:
        parts.append(kind)
        _describe(_contents(value), parts)
    if len(parts) > parts.limit:
        raise _NotPlainError


def _contents(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if kind is functools.partial:
        return value.func, value.args, value.keywords, vars(value)
    if isinstance(value, np.number):
        return (value.tobytes(),)
    if kind is np.ndarray:
        if not value.dtype.hasobject and value.nbytes <= MAX_ARRAY_BYTES:
            return value.ctypes.data, value.dtype.str, value.shape, value.tobytes()
    elif kind is qml.wires.Wires:
        return (value.labels,)
    elif kind is BuiltinMethodType and type(value.__self__) in (list, dict, tuple, str):
        return value.__name__, value.__self__
    elif _is_pure_library_code(kind):
        if isinstance(value, Operator):
            return id(value), value._flatten()
        if is_dataclass(value):
            return tuple(vars(value).values())
    raise _NotPlainError


def _is_pure_library_code(value: Any) -> bool:
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    module = getattr(value, "__module__", None) or ""
    # A wrapper borrows the module and the name of what it wraps, but is not found under them.
    if getattr(sys.modules.get(module), getattr(value, "__name__", ""), None) is not value:
        return False
    if isinstance(value, type) and issubclass(value, Operator):
        return module.startswith("pennylane.") and value.__name__ not in _RANDOM
    return module in _PURE_PACKAGES or module.rpartition(".")[0] in _PURE_PACKAGES


def _describe_function(function: FunctionType, parts: _Parts, *owner: object) -> None:
    """Its code and defaults, and each `name.attribute` that it takes from outside, or `owner`."""
    code = function.__code__
    parts.append(code)
    _describe((function.__defaults__, function.__kwdefaults__, vars(function)), parts)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    known = {name: cell.cell_contents for name, cell in cells}
    known.update(zip(code.co_varnames[: min(code.co_argcount, 1)], owner, strict=bool(owner)))
    for is_global, name, *attributes in _reads(code):
        if is_global:
            scope = function.__globals__ if name in function.__globals__ else vars(builtins)
        elif name in known:
            scope = known
        else:
            continue
        _describe(functools.reduce(getattr, attributes, scope[name]), parts)


@functools.lru_cache(maxsize=1024)
def _reads(code: CodeType) -> tuple[tuple[Any, ...], ...]:
    """Each use of a variable, in nested code too: whether it is global, and its dotted name."""
    return tuple(dict.fromkeys(_each_read(code)))


def _each_read(code: CodeType) -> Iterator[tuple[Any, ...]]:
    # Autograd's state is no part of a snapshot, and double underscores lead anywhere.
    if any(name in _AUTOGRAD_STATE or name.startswith("__") for name in code.co_names):
        raise _NotPlainError
    if any(name in repr(code.co_consts) for name in _RANDOM):
        raise _NotPlainError
    attributes: list[str] = []
    for step in reversed(list(dis.get_instructions(code))):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.insert(0, step.argval)
            continue
        if step.opname in ("IMPORT_NAME", "LOAD_BUILD_CLASS", "STORE_GLOBAL"):
            raise _NotPlainError
        if isinstance(step.argval, CodeType):
            yield from _each_read(step.argval)
        elif step.opname == "LOAD_GLOBAL":
            yield True, step.argval, *attributes
        elif _uses_a_variable(step):
            *others, last = step.argval if isinstance(step.argval, tuple) else [step.argval]
            yield from ((False, name) for name in others)
            yield False, last, *attributes
        attributes = []


def _uses_a_variable(step: dis.Instruction) -> bool:
    """A cell that is only handed to nested code is not used here: that code's reads count."""
    is_variable = step.opcode in dis.haslocal or step.opcode in dis.hasfree
    return is_variable and step.opname not in ("LOAD_CLOSURE", "MAKE_CELL")

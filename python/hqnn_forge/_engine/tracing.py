"""One call of the circuit function, under `torch.vmap`, gives the gates and every row's angles."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._tensors import is_wrapped

from .batch import NotApplicableError, Request
from .decomposition import UnsupportedError
from .isolation import exclusively, unless_random
from .program import Column
from .tapes import record

Rewrite = Callable[[qml.QNode, QuantumScript], list[Operator]]


class UntraceableError(Exception):
    """One tape cannot stand for all the rows."""


@dataclass(frozen=True)
class Trace:
    """A circuit's operations, with their tensor parameters for all rows.

    Attributes
    ----------
    operations
        Their own tensor parameters are valid only inside `vmap`: use `parameters`.
    parameters
        For each operation's parameter, a `Column`, a tensor with a leading axis of rows (or of 1),
        or the constant itself.
    tables
        Matrices of n_rows rows or of one: each argument, flattened, then the computed angles. A
        parameter that is simply an entry of an argument costs no copy and no autograd node.
    derived
        A place for what follows from all but the tables, which a reused trace shares.
    """

    operations: list[Operator]
    parameters: list[list[Any]]
    tables: list[Tensor]
    tape: QuantumScript
    returned: Any
    derived: dict[Hashable, Any] = field(default_factory=dict)


def varies(value: object) -> bool:
    """Whether a parameter differs between rows or carries a gradient."""
    return isinstance(value, Tensor) and (value.requires_grad or is_wrapped(value))


def copied_arguments(request: Request) -> dict[str, Tensor]:
    """Copies, so that neither the function nor its caller can write to the other's tensors."""
    return {
        name: value.clone(memory_format=torch.contiguous_format)
        for name, value in request.arguments.items()
    }


def argument_tables(arguments: Mapping[str, Tensor]) -> list[Tensor]:
    return [value.reshape(len(value), value.shape[1:].numel()) for value in arguments.values()]


def trace(request: Request, rewrite: Rewrite) -> Trace:
    """Trace the request's circuit, with its operations as `rewrite` makes them of a row's tape."""
    arguments = copied_arguments(request)
    shared = {name: value[0] for name, value in arguments.items() if len(value) == 1}
    own = {name: value for name, value in arguments.items() if name not in shared}
    seen: list[tuple[QuantumScript, Any, list[Operator]]] = []

    def tensor_parameters(*row: Tensor) -> tuple[Tensor, ...]:
        tape, returned = record(request.qnode, shared | dict(zip(own, row, strict=True)))
        operations = _rewritten(request.qnode, tape, rewrite)
        seen.append((tape, returned, operations))
        distinct = {id(p): p for op in operations for p in op.data if isinstance(p, Tensor)}
        return (*distinct.values(), _NOTHING)

    if own:
        try:
            with _traceable_state_preparation():
                values = torch.vmap(tensor_parameters)(*own.values())[:-1]
        except (UnsupportedError, NotApplicableError):
            raise
        except Exception as error:  # a real fault surfaces again when the rows run one by one
            raise UntraceableError("the circuit function needs the values of one row") from error
    else:
        values = tuple(value[None] for value in tensor_parameters()[:-1])
    tape, returned, operations = seen[0]
    parameters, tables = _tabulate(operations, values, arguments)
    result = Trace(operations, parameters, tables, tape, returned)
    if own and _checked.get(request.qnode) != _structure(result):
        check(result, request, rewrite)
    return result


_NOTHING = torch.empty(0)  # vmap refuses a function that returns no tensor


def _rewritten(qnode: qml.QNode, tape: QuantumScript, rewrite: Rewrite) -> list[Operator]:
    if any(varies(p) for m in tape.measurements if m.obs is not None for p in m.obs.data):
        raise UnsupportedError("an observable depends on weights or inputs")
    with qml.QueuingManager.stop_recording():
        return rewrite(qnode, tape)


def _tabulate(
    operations: list[Operator],
    values: Sequence[Tensor],
    arguments: Mapping[str, Tensor],
) -> tuple[list[list[Any]], list[Tensor]]:
    tables = argument_tables(arguments)
    untouched = {
        id(value): table
        for table, value in enumerate(arguments.values())
        if not value.is_inference() and value._version == 0
    }
    computed: dict[int, list[Tensor]] = {}  # by their number of rows

    def locate(value: Tensor) -> Column | Tensor:
        is_angle = value.ndim == 1 and not value.is_complex()
        if is_angle and (table := untouched.get(id(value._base))) is not None:
            return Column(table, int(value.storage_offset()))
        value = value[:1] if value.stride(0) == 0 else value  # vmap repeats what all rows share
        if not is_angle:
            return value.cpu()
        columns = computed.setdefault(len(value), [])
        columns.append(value.to("cpu", torch.float64))
        return Column(len(arguments) + list(computed).index(len(value)), len(columns) - 1)

    data = [op.data for op in operations]
    distinct = dict.fromkeys(id(p) for own in data for p in own if isinstance(p, Tensor))
    places = dict(zip(distinct, map(locate, values), strict=True))
    parameters = [[places.get(id(p), p) for p in own] for own in data]
    tables += [torch.stack(columns, dim=1) for columns in computed.values()]
    return parameters, tables


def bound_operations(trace: Trace, tables: Sequence[Tensor]) -> list[Operator]:
    """The operations with real tensors, broadcast over the rows where these differ."""

    def value(parameter: Any) -> Any:
        if isinstance(parameter, Column):
            parameter = tables[parameter.table][:, parameter.column]
        if not isinstance(parameter, Tensor):
            return parameter
        return parameter[0] if len(parameter) == 1 else parameter

    return [
        with_parameters(op, [value(p) for p in own]) if own else op
        for op, own in zip(trace.operations, trace.parameters, strict=True)
    ]


def with_parameters(op: Operator, parameters: Sequence[Any]) -> Operator:
    if any(isinstance(p, Tensor) for p in parameters) and isinstance(op, ROTATIONS):
        # PennyLane's matrices of these fail on a mixture of floats and tensors.
        parameters = [torch.as_tensor(p, dtype=torch.float64) for p in parameters]
    with qml.QueuingManager.stop_recording():
        return qml.ops.functions.bind_new_parameters(op, parameters)


ROTATIONS = (qml.Rot, qml.CRot, qml.U2, qml.U3)
_checked: "WeakKeyDictionary[qml.QNode, object]" = WeakKeyDictionary()


def _structure(traced: Trace) -> object:
    return [(op.name, op.wires) for op in traced.operations]


def check(traced: Trace, request: Request, rewrite: Rewrite) -> None:
    """Compare a trace with an ordinary tape of the last row."""
    last = slice(request.n_rows - 1, request.n_rows)
    ordinary = unless_random(lambda: trace(request.rows(last), rewrite))
    if ordinary is None:
        raise UntraceableError("the circuit function draws random numbers")
    same = _structure(ordinary) == _structure(traced)
    if not (same and np.allclose(_last_row(traced), _last_row(ordinary), equal_nan=True)):
        raise UntraceableError("the circuit function makes another circuit at each call")
    _checked[request.qnode] = _structure(traced)


def _last_row(traced: Trace) -> Any:
    tables = [table[-1].tolist() for table in traced.tables]
    numbers: list[complex] = []
    for p in (p for own in traced.parameters for p in own):
        if isinstance(p, Column):
            numbers.append(tables[p.table][p.column])
        else:
            numbers += p[-1].flatten().tolist() if isinstance(p, Tensor) else np.ravel(p).tolist()
    return numbers


@contextmanager
def _traceable_state_preparation() -> Iterator[None]:
    """Let `StatePrep` and `AmplitudeEmbedding` be built inside `vmap`.

    Their constructor branches on the norm. Here it normalises without looking, and a norm that it
    was to validate is checked where the states are loaded.
    """

    def preprocess(
        state: Any, wires: Any, pad_with: Any, normalize: bool, validate_norm: bool
    ) -> Any:
        if not (isinstance(state, Tensor) and is_wrapped(state)):
            return original(state, wires, pad_with, normalize, validate_norm)
        missing = 2 ** len(qml.wires.Wires(wires)) - state.shape[-1]
        if pad_with is not None and missing > 0:
            state = torch.nn.functional.pad(state, (0, missing), value=pad_with)
        state = original(state, wires, None, False, False)
        norm = torch.linalg.vector_norm(state)
        if normalize or pad_with is not None:
            return state / norm
        if validate_norm:
            _require_unit_norm(norm)
        return state

    with exclusively:
        original = qml.StatePrep._preprocess
        qml.StatePrep._preprocess = staticmethod(preprocess)
        try:
            yield
        finally:
            qml.StatePrep._preprocess = staticmethod(original)


def _require_unit_norm(norm: Tensor) -> None:
    if not torch.allclose(
        torch.func.debug_unwrap(norm).double(), torch.ones((), dtype=torch.float64)
    ):
        raise ValueError("a prepared state does not have norm 1")

"""One call of the circuit function, under `torch.vmap`, gives the gates and every row's angles."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from hqnn_forge._engine.backends.batch import NotApplicableError, Request
from hqnn_forge._engine.backends.jobs import Column
from hqnn_forge._engine.isolation import patched, recording_gradients, unless_random
from hqnn_forge._tensors import is_wrapped

from .decomposition import UnsupportedError
from .recipes import Recorder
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


def trace(request: Request, rewrite: Rewrite, recorder: Recorder | None = None) -> Trace:
    """Trace the request's circuit, with its operations as `rewrite` makes them of a row's tape."""
    arguments = copied_arguments(request)
    seen: list[tuple[QuantumScript, Any, list[Operator]]] = []

    def tensor_parameters(row: Mapping[str, Tensor]) -> list[Tensor]:
        with recorder.start(row) if recorder else nullcontext(), _traceable_state_preparation():
            tape, returned = record(request.qnode, row)
            operations = _rewritten(request.qnode, tape, rewrite)
        seen.append((tape, returned, operations))
        return list({id(p): p for op in operations for p in op.data if torch.is_tensor(p)}.values())

    values = for_each_row(tensor_parameters, arguments)
    tape, returned, operations = seen[0]
    parameters, tables = _tabulate(operations, values, arguments)
    result = Trace(operations, parameters, tables, tape, returned)
    stands_for_several = any(len(value) > 1 for value in arguments.values())
    if stands_for_several and _checked.get(request.qnode) != _structure(result):
        check(result, request, rewrite)
    return result


def for_each_row(
    function: Callable[[Mapping[str, Tensor]], list[Tensor]], arguments: Mapping[str, Tensor]
) -> Sequence[Tensor]:
    """The results of one call that stands for all rows, each with a leading axis of rows or 1."""
    shared = {name: value[0] for name, value in arguments.items() if len(value) == 1}
    own = {name: value for name, value in arguments.items() if name not in shared}
    if not own:
        return [value[None] for value in function(shared)]

    def of_row(*row: Tensor) -> tuple[Tensor, ...]:
        return *function(shared | dict(zip(own, row, strict=True))), _NOTHING

    try:
        values: Sequence[Tensor] = torch.vmap(of_row)(*own.values())[:-1]
    except (UnsupportedError, NotApplicableError):
        raise
    except Exception as error:  # a real fault surfaces again when the rows run one by one
        raise UntraceableError("the circuit function needs the values of one row") from error
    return values


_NOTHING = torch.empty(0)  # vmap refuses a function that returns no tensor


def unrepeated(value: Tensor) -> Tensor:
    """One row of a result that `vmap` has repeated, as all rows share it."""
    return value[:1] if value.stride(0) == 0 else value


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
        whole = value if value._base is None else value._base
        if is_angle and (table := untouched.get(id(whole))) is not None:
            return Column(table, int(value.storage_offset()))
        value = unrepeated(value)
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
_VARYING_ZERO = torch.zeros((), requires_grad=True)
_checked: "WeakKeyDictionary[qml.QNode, object]" = WeakKeyDictionary()


def _structure(traced: Trace) -> object:
    return [(op.name, op.wires) for op in traced.operations]


def check(traced: Trace, request: Request, rewrite: Rewrite) -> None:
    """Compare a trace with an ordinary tape of the last row."""
    last = {name: value[-1:].clone() for name, value in request.arguments.items()}
    with recording_gradients():
        # What differs between rows must vary here too, or `rewrite` would see constant matrices.
        for name, value in request.arguments.items():
            last[name] = last[name] + (_VARYING_ZERO if len(value) > 1 else 0)
        row = replace(request, arguments=last, n_rows=1, period=0)
        ordinary = unless_random(lambda: trace(row, rewrite))
    if ordinary is None:
        raise UntraceableError("the circuit function draws random numbers")
    same = _structure(ordinary) == _structure(traced)
    if same and not any(map(is_wrapped, traced.tables)):  # inside torch.func, numbers are hidden
        # Loose enough for sums in float32, whose order differs under vmap.
        same = np.allclose(_last_row(traced), _last_row(ordinary), 1e-4, 1e-4, equal_nan=True)
    if not same:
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


_pennylane_preprocess = qml.StatePrep._preprocess


def _traceable_state_preparation() -> AbstractContextManager[None]:
    """Let `StatePrep` and `AmplitudeEmbedding` be built inside `vmap`: they branch on the norm."""
    return patched(qml.StatePrep, "_preprocess", staticmethod(_preprocess))


def _preprocess(state: Any, wires: Any, pad_with: Any, normalize: bool, validate_norm: bool) -> Any:
    if not (isinstance(state, Tensor) and is_wrapped(state)):
        return _pennylane_preprocess(state, wires, pad_with, normalize, validate_norm)
    missing = 2 ** len(qml.wires.Wires(wires)) - state.shape[-1]
    if pad_with is not None and missing > 0:
        state = torch.nn.functional.pad(state, (0, missing), value=pad_with)
    state = _pennylane_preprocess(state, wires, None, False, False)
    if normalize or pad_with is not None:
        return state / torch.linalg.vector_norm(state)
    return _with_unit_norm(state) if validate_norm else state


def _with_unit_norm(state: Tensor) -> Tensor:
    if has_torch_function((state,)):  # so that a recipe has the check as one of its calls
        checked: Tensor = handle_torch_function(_with_unit_norm, (state,), state)
        return checked
    norms = torch.func.debug_unwrap(torch.linalg.vector_norm(state)).double()
    if not torch.allclose(norms, torch.ones((), dtype=torch.float64)):
        raise ValueError("a prepared state does not have norm 1")
    return state.view_as(state)

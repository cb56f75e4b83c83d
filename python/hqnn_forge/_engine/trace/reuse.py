"""Keeps the trace of a circuit that is run again, for as long as nothing that it reads changes.

A trace is kept only if it holds for all values of the arguments. Any other circuit function is
called for each batch.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.batch import Request
from hqnn_forge._engine.backends.jobs import Column
from hqnn_forge._engine.isolation import recording_gradients

from .devices import exact_transforms
from .recipes import MAX_ENTRIES, Recorder, UnrepeatableError
from .snapshots import snapshot
from .tracing import (
    Rewrite,
    Trace,
    argument_tables,
    check,
    copied_arguments,
    for_each_row,
    trace,
    unrepeated,
)

MAX_CIRCUITS = 16


class _Kept:
    """A trace without tables, and a recipe that gives the state it loads, then its angles."""

    def __init__(self, traced: Trace, recorder: Recorder, n_arguments: int) -> None:
        states, angles = _computed_parameters(traced, n_arguments)
        self._recipe, self._n_states = recorder.recipe([*states, *angles]), len(states)

        # Angles from the same arguments share a table, which has one row if those all have.
        self._tables: dict[frozenset[str], list[int]] = {}
        columns = {}
        for result, angle in enumerate(angles, len(states)):
            sources = self._recipe.sources[result]
            table = self._tables.setdefault(sources, [])
            columns[id(angle)] = Column(n_arguments + list(self._tables).index(sources), len(table))
            table.append(result)
        parameters = [
            [columns.get(id(value), place) for value, place in zip(op.data, places, strict=True)]
            for op, places in zip(traced.operations, traced.parameters, strict=True)
        ]
        self.trace = replace(traced, parameters=parameters, tables=[])

    def at(self, request: Request) -> Trace:
        arguments = copied_arguments(request)
        tables, parameters = argument_tables(arguments), self.trace.parameters
        if self._recipe.results:
            results = list(map(unrepeated, for_each_row(self._recipe, arguments)))
            for indices in self._tables.values():
                columns = torch.broadcast_tensors(*(results[index] for index in indices))
                tables.append(torch.stack([c.to("cpu", torch.float64) for c in columns], dim=1))
            if self._n_states:
                parameters = [[results[0].cpu()], *parameters[1:]]
        return replace(self.trace, parameters=parameters, tables=tables)


def _computed_parameters(traced: Trace, n_arguments: int) -> tuple[list[Tensor], list[Tensor]]:
    """The loaded state, if it is a tensor, and the angles that are no entry of an argument."""
    loaded = [op.data[0] for op in traced.operations[:1] if isinstance(op, qml.StatePrep)]
    if any(np.prod(np.shape(state)) > MAX_ENTRIES for state in loaded):
        raise UnrepeatableError
    angles = {}
    for op, places in zip(traced.operations, traced.parameters, strict=True):
        for value, place in zip(op.data, places, strict=True):
            if isinstance(place, Column) and place.table >= n_arguments:
                angles[id(value)] = value
            elif isinstance(place, Tensor) and not any(value is state for state in loaded):
                raise UnrepeatableError
    return [state for state in loaded if isinstance(state, Tensor)], list(angles.values())


@dataclass
class _Memory:
    """Of one circuit at one shape of its arguments. A trace is None where none can be kept."""

    seen: set[Rewrite] = field(default_factory=set)
    traces: dict[Rewrite, _Kept | None] = field(default_factory=dict)


@lru_cache(maxsize=MAX_CIRCUITS)
def _memory(key: Hashable) -> _Memory:
    return _Memory()


def _key(qnode: qml.QNode, arguments: Mapping[str, Tensor]) -> Hashable | None:
    shapes = [(name, value.shape[1:]) for name, value in arguments.items()]
    n_entries = sum(shape.numel() for _, shape in shapes)
    if n_entries > MAX_ENTRIES:
        return None
    transforms = [(t.tape_transform, t.args, dict(t.kwargs)) for t in exact_transforms(qnode)]
    # Comparing more than this would cost as much as tracing, with about a gate for each entry.
    reads = snapshot((qnode.func, *transforms), 2000 + 40 * n_entries)
    return reads and (reads, qnode.device.name, torch.get_default_dtype(), *shapes)


def reused_trace(request: Request, rewrite: Rewrite) -> Trace:
    """As `trace`. Only a second run keeps the trace, so a single one pays nothing for it."""
    if (key := _key(request.qnode, request.arguments)) is None:
        return trace(request, rewrite)
    memory = _memory(key)
    if rewrite in memory.seen and rewrite not in memory.traces:
        kept = _for_all_values(request, rewrite)
        if kept is None or _key(request.qnode, request.arguments) != key:  # it had an effect
            ordinary = trace(request, rewrite)  # raises if this batch was at fault, not the circuit
            memory.traces[rewrite] = None
            return ordinary
        memory.traces[rewrite] = kept
    memory.seen.add(rewrite)
    kept = memory.traces.get(rewrite)
    return trace(request, rewrite) if kept is None else kept.at(request)


def kept_tape(qnode: qml.QNode, arguments: Mapping[str, Tensor]) -> QuantumScript | None:
    """The gates and measurements of any row of such arguments, if known. Its angles are void."""
    key = _key(qnode, arguments)
    kept = filter(None, _memory(key).traces.values() if key else ())
    return next((one.trace.tape for one in kept), None)


def _for_all_values(request: Request, rewrite: Rewrite) -> _Kept | None:
    """With two rows of every argument, a function that looks at a value fails to trace."""
    with recording_gradients():
        pairs = {n: torch.cat([v[:1], v[-1:]]).detach() for n, v in request.arguments.items()}
        probe = Request(request.qnode, pairs, 2, request.wires)
        try:
            kept = _Kept(trace(probe, rewrite, recorder := Recorder()), recorder, len(pairs))
            check(kept.at(probe), probe, rewrite)
        except Exception:  # a real fault surfaces again in the ordinary trace
            return None
    return kept

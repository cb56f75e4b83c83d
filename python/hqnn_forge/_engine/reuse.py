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

from hqnn_forge._tensors import is_wrapped

from .batch import Request
from .devices import exact_transforms, is_transformed_device
from .isolation import recording_gradients
from .program import Column
from .recipes import Recorder, UnrepeatableError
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

# These bound the memory that outlives a model. A larger circuit's run outweighs its trace.
MAX_CIRCUITS = 16
MAX_ENTRIES = 2**15


class _Kept:
    """A trace, with the recipe for its computed angles and for the state that it may load."""

    def __init__(self, general: Trace, recorder: Recorder, n_arguments: int) -> None:
        places = {
            id(value): (value, place)
            for op, own in zip(general.operations, general.parameters, strict=True)
            for value, place in zip(op.data, own, strict=True)
            if isinstance(value, Tensor)
        }.values()
        angles = [v for v, place in places if type(place) is Column and place.table >= n_arguments]
        others = [value for value, place in places if type(place) is not Column]
        loaded = [op.data[0] for op in general.operations[:1] if isinstance(op, qml.StatePrep)]
        if not set(map(id, others)) <= set(map(id, loaded)):
            raise UnrepeatableError
        if any(np.prod(np.shape(state)) > MAX_ENTRIES for state in loaded):
            raise UnrepeatableError
        self._loads = bool(others)
        self._recipe = recorder.recipe([*angles, *others])

        # Angles from the same arguments share a table, which has one row if those all have.
        self._tables: dict[frozenset[str], list[int]] = {}
        columns = {}
        for index, (angle, sources) in enumerate(zip(angles, self._recipe.sources, strict=False)):
            table = self._tables.setdefault(sources, [])
            columns[id(angle)] = Column(n_arguments + list(self._tables).index(sources), len(table))
            table.append(index)
        parameters = [
            [columns.get(id(value), place) for value, place in zip(op.data, own, strict=True)]
            for op, own in zip(general.operations, general.parameters, strict=True)
        ]
        self.trace = replace(general, parameters=parameters, tables=[])

    def at(self, request: Request) -> Trace:
        arguments = copied_arguments(request)
        tables, parameters = argument_tables(arguments), self.trace.parameters
        if self._recipe.results:
            values = list(map(unrepeated, for_each_row(self._recipe, arguments)))
            for own in self._tables.values():
                columns = torch.broadcast_tensors(*(values[index] for index in own))
                tables.append(torch.stack([c.to("cpu", torch.float64) for c in columns], dim=1))
            if self._loads:
                parameters = [[values[-1].cpu()], *parameters[1:]]
        return replace(self.trace, parameters=parameters, tables=tables)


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
    if n_entries > MAX_ENTRIES or is_transformed_device(qnode.device):
        return None
    if any(map(is_wrapped, arguments.values())):
        return None
    transforms = [(t.tape_transform, t.args, dict(t.kwargs)) for t in exact_transforms(qnode)]
    # Comparing more than this would cost as much as tracing, with about a gate for each entry.
    reads = snapshot((qnode.func, *transforms), 2000 + 40 * n_entries)
    return reads and (reads, qnode.device.name, torch.get_default_dtype(), *shapes)


def reused_trace(request: Request, rewrite: Rewrite) -> Trace:
    """As `trace`. Only a second run keeps the trace, so a single one pays nothing for it."""
    if (key := _key(request.qnode, request.arguments)) is not None:
        memory = _memory(key)
        if rewrite in memory.seen and rewrite not in memory.traces:
            general = _for_all_values(request, rewrite)
            had_no_effect = _key(request.qnode, request.arguments) == key
            memory.traces[rewrite] = general if had_no_effect else None
        memory.seen.add(rewrite)
        if (kept := memory.traces.get(rewrite)) is not None:
            return kept.at(request)
    return trace(request, rewrite)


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
            general = trace(probe, rewrite, recorder := Recorder())
            check(general, probe, rewrite)
            return _Kept(general, recorder, len(pairs))
        except Exception:  # a real fault surfaces again in the ordinary trace
            return None

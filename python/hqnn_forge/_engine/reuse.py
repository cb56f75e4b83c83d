"""Keeps the trace of a circuit that is run again, for as long as nothing that it reads changes.

A trace is kept if it holds for all values of the arguments, and each angle is a constant or an
entry of an argument. Any other circuit function is called for each batch.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._tensors import is_wrapped

from .batch import Request
from .devices import exact_transforms, is_transformed_device
from .isolation import recording_gradients
from .snapshots import snapshot
from .tracing import Rewrite, Trace, argument_tables, check, copied_arguments, trace


@dataclass
class _Memory:
    """Of one circuit at one shape of its arguments. A trace is None where none can be kept."""

    seen: set[Rewrite] = field(default_factory=set)
    traces: dict[Rewrite, Trace | None] = field(default_factory=dict)


@lru_cache(maxsize=32)
def _memory(key: Hashable) -> _Memory:
    return _Memory()


def _key(qnode: qml.QNode, arguments: Mapping[str, Tensor]) -> Hashable | None:
    if is_transformed_device(qnode.device) or any(map(is_wrapped, arguments.values())):
        return None
    transforms = [(t.tape_transform, t.args, dict(t.kwargs)) for t in exact_transforms(qnode)]
    shapes = [(name, value.shape[1:]) for name, value in arguments.items()]
    # Comparing more than this would cost as much as tracing, with about a gate for each entry.
    reads = snapshot((qnode.func, *transforms), 2000 + 40 * sum(s.numel() for _, s in shapes))
    return reads and (reads, qnode.device.name, *shapes)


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
            return replace(kept, tables=argument_tables(copied_arguments(request)))
    return trace(request, rewrite)


def kept_tape(qnode: qml.QNode, arguments: Mapping[str, Tensor]) -> QuantumScript | None:
    """The gates and measurements of any row of such arguments, if known. Its angles are void."""
    key = _key(qnode, arguments)
    kept = filter(None, _memory(key).traces.values() if key else ())
    return next((traced.tape for traced in kept), None)


def _for_all_values(request: Request, rewrite: Rewrite) -> Trace | None:
    """With two rows of every argument, a function that looks at a value fails to trace."""
    with recording_gradients():
        pairs = {n: torch.cat([v[:1], v[-1:]]).detach() for n, v in request.arguments.items()}
        probe = Request(request.qnode, pairs, 2, request.wires)
        try:
            general = trace(probe, rewrite)
            check(general, probe, rewrite)
        except Exception:  # a real fault surfaces again in the ordinary trace
            return None
    computes = any(isinstance(p, Tensor) for own in general.parameters for p in own)
    return None if computes or len(general.tables) > len(pairs) else general

"""Whether a layer's circuit function is written for one row or for a batch.

It means what it means for one row, so that ``inputs[i]`` is a feature. But if it gives each row of
a batch a circuit of its own, and not that one, then PennyLane's meaning stands.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from .decomposition import parameters_of
from .tapes import Recording, of_one_row

Row = Mapping[str, Tensor]


def takes_batches(build: Callable[[Row], Recording], row: Row, name: str) -> bool | None:
    """Whether the inputs, `row[name]`, need a batch axis. None if `build` fails either way."""
    with torch._C._DisableFuncTorch(), torch.no_grad():
        for first, second in _trial_rows(row, name):

            def tape(inputs: Tensor, one: bool = True, row: Row = first) -> QuantumScript | None:
                try:
                    made = build({k: v.clone() for k, v in {**row, name: inputs}.items()})
                    return (of_one_row(made) if one else made).tape
                except Exception:  # this reading is wrong, or the caller is about to meet the fault
                    return None

            alone, as_batch = tape(first[name]), tape(first[name][None])
            if alone is None and as_batch is None:
                continue
            if as_batch is None or (alone is not None and is_same_circuit(alone, as_batch)):
                return False
            both, other = tape(torch.stack([first[name], second]), one=False), tape(second[None])
            if both is None or other is None:
                return None if alone is None else False
            if is_same_circuit(both, as_batch, 0) and is_same_circuit(both, other, 1):
                return True
            if alone is not None:
                return False
    return None


def _trial_rows(row: Row, name: str) -> Iterator[tuple[Row, Tensor]]:
    """Arguments, and a second row of inputs. Moved first, as at 0 the readings agree by chance."""
    generator = torch.Generator().manual_seed(0)

    def plain(value: Tensor) -> Tensor:
        return torch.func.debug_unwrap(value).detach().flatten()[: value.numel()].view(value.shape)

    def moved(value: Tensor) -> Tensor:
        return 0.95 * value + 0.05 * torch.rand(value.shape, generator=generator)

    given = {key: plain(value) for key, value in row.items()}
    generic = {key: moved(value) for key, value in given.items()}
    yield generic, moved(given[name])
    yield generic | {name: given[name]}, given[name].flip(0)
    yield given, given[name]


def is_same_circuit(tape: QuantumScript, single: QuantumScript, row: int = 0) -> bool:
    """Whether a tape, or one row of it if it is broadcast, is the circuit of `single`."""
    if structure(tape) != structure(single):
        return False
    for found, expected in zip(_numbers(tape), _numbers(single), strict=True):
        if found.ndim > expected.ndim:
            found = found[row]
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-5, 1e-6, True):
            return False
    return True


def structure(tape: QuantumScript) -> tuple[Any, ...]:
    """The tape without its numbers."""
    gates = [(op.name, op.wires, len(op.data)) for op in tape.operations]
    measured = [(type(m), m.wires, _letters(m.obs)) for m in tape.measurements]
    return *gates, *measured


def _letters(observable: Any) -> Any:
    if observable is None or observable.pauli_rep is None:
        return type(observable)
    return frozenset(observable.pauli_rep)


def _numbers(tape: QuantumScript) -> list[Any]:
    operators = [*tape.operations, *(m.obs for m in tape.measurements if m.obs is not None)]
    values = [p for op in operators for p in parameters_of(op)]
    return [
        torch.func.debug_unwrap(p).numpy(force=True) if isinstance(p, Tensor) else np.asarray(p)
        for p in values
        if isinstance(p, Tensor | np.ndarray | np.number | int | float | complex)
    ]

"""Pauli channels as random gates on pure states.

Up to a phase, a Pauli is RX(πa) RZ(πb) with a and b in {0, 1}. So every sample has the same gates,
and the drawn Paulis are further columns of its input: the batch stays on the fast path.
"""

import copy
import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import pennylane as qml
import torch
from pennylane.tape import QuantumScript, make_qscript
from torch import Tensor

from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine import Static, run_qnode

from .channels import Noise

Gates = tuple[type[qml.operation.Operation], ...]

# Kept, so that each is traced only once.
_derived: WeakKeyDictionary[qml.QNode, dict[tuple[str, Gates], tuple[qml.QNode, int]]]
_derived = WeakKeyDictionary()


def mean_of_trajectories(
    qnode: qml.QNode, inputs: Tensor, weights: Mapping[str, Tensor], noise: Noise, n_runs: int
) -> Tensor:
    """The outputs for `inputs`, averaged over `n_runs` draws from the global torch generator."""
    x, y, z = noise.pauli_chances()
    # One uniform number for each site picks X, Y or Z in turn, and Y takes both gates.
    spans = {qml.RX: (0, x + y), qml.RZ: (x, x + y + z)}
    spans = {gate: (low, high) for gate, (low, high) in spans.items() if low < high}
    derived, n_sites = _derive(qnode, inputs.shape[-1], weights, noise.position, tuple(spans))

    n_values = n_runs * inputs.shape[:-1].numel() * (inputs.shape[-1] + 3 * n_sites)
    check_fits_in_memory(f"{n_runs:,} trajectories", 3 * 8 * n_values, "lower noise_trajectories")
    runs = inputs.expand(n_runs, *inputs.shape)
    draws = torch.rand(*runs.shape[:-1], n_sites, dtype=torch.float64)
    flips = torch.stack([(low <= draws) & (draws < high) for low, high in spans.values()], dim=-1)
    angles = math.pi * flips.flatten(-2).to(inputs.device, torch.float64)
    outputs = run_qnode(derived, torch.cat([runs.double(), angles], dim=-1), weights)
    return outputs.mean(dim=0).to(inputs.dtype)


def _derive(
    qnode: qml.QNode, width: int, weights: Mapping[str, Tensor], position: str, gates: Gates
) -> tuple[qml.QNode, int]:
    """A QNode that reads an angle for each of `gates` at each site, and the number of sites."""
    known = _derived.setdefault(qnode, {})
    if (position, gates) not in known:
        sites: list[Hashable] = []
        unit_row = torch.eye(1, width)[0]  # also a valid state
        _insert(make_qscript(qnode.func)(unit_row, **weights), position, sites.append)
        derived = copy.copy(qnode)
        derived.func = Static(partial(_with_paulis, qnode.func, width, position, gates))
        known[position, gates] = derived, len(sites)
    return known[position, gates]


def _with_paulis(
    circuit: Callable[..., Any],
    width: int,
    position: str,
    gates: Gates,
    inputs: Tensor,
    **weights: Tensor,
) -> list[qml.measurements.MeasurementProcess]:
    angles = inputs.detach()  # or the parameter-shift rule would shift these gates too
    columns = itertools.count(width)

    def pauli(wire: Hashable) -> None:
        for gate in gates:
            gate(angles[..., next(columns)], wire)

    tape = _insert(make_qscript(circuit)(inputs[..., :width], **weights), position, pauli)
    for operation in tape.operations:
        qml.apply(operation)
    return [qml.apply(measurement) for measurement in tape.measurements]


def _insert(tape: QuantumScript, position: str, site: Callable[[Hashable], None]) -> QuantumScript:
    """The tape with the gates that `site` makes wherever the exact method puts a channel."""
    with qml.QueuingManager.stop_recording():
        (noisy,), _ = qml.noise.insert(tape, lambda wires: site(wires), (), position)
    return noisy

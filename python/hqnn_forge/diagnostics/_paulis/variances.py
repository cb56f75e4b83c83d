"""The draws and the cost of `gradient_variance`, as Pauli walks take them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hqnn_forge._engine import Circuit, NotApplicableError
from hqnn_forge.diagnostics._sampling.draws import InitFn, InitName, layer_count
from hqnn_forge.initializers.spread import block_local_stds, restricted_std

from .observables import Observable, first_output, weighted_sum
from .walks import UNIFORM, Law

MAX_WEIGHED_OUTPUTS = 2**16


def weight_laws(circuit: Circuit, init: InitName | InitFn) -> list[Law | None]:
    """For each trainable entry."""
    if callable(init):
        raise NotApplicableError("Pauli walks cannot know how a function given as init draws")
    laws: list[Law | None] = []
    for name in circuit.trainable:
        tensor = torch.atleast_1d(circuit.weights[name])
        if name not in circuit.angle_names:
            laws += [None] * tensor.numel()
        elif init == "uniform":
            laws += [UNIFORM] * tensor.numel()
        elif init == "restricted":
            std = restricted_std(circuit.n_qubits, layer_count(circuit))
            laws += [Law(0, std, is_normal=True)] * tensor.numel()
        else:
            for std in block_local_stds(circuit.n_qubits, len(tensor)):
                laws += [Law(0, std, is_normal=True)] * tensor[0].numel()
    return laws


def cost_observable(circuit: Circuit, slopes_at: Callable[[Tensor], Tensor] | None) -> Observable:
    """`slopes_at` gives the cost's derivatives at rows of outputs; None takes the first output."""
    if circuit.has_own_steps:
        raise NotApplicableError("Pauli walks cannot follow the layer's own forward or hooks")
    if slopes_at is None:
        return first_output(circuit.measurements[0], circuit.wires)
    if circuit.n_outputs > MAX_WEIGHED_OUTPUTS:
        raise NotApplicableError("the circuit has too many outputs for a cost_fn")
    unit = torch.rand(8, circuit.n_outputs, generator=torch.Generator().manual_seed(0)).double()
    sizes = torch.tensor([1, -1, 0.01, -0.01, math.pi, -math.pi, 100, -100])[:, None]
    slopes = slopes_at(sizes * (unit - 0.2))[:, 0]
    if not torch.allclose(slopes, slopes[:1].expand_as(slopes), rtol=1e-6, atol=0):
        raise NotApplicableError("Pauli walks need a cost_fn that is linear in the outputs")
    return weighted_sum(circuit.measurements, slopes[0].tolist(), circuit.wires)

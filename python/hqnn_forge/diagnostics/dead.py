"""Which weights, and which inputs, never change a circuit's outputs."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript
from torch import Tensor, nn

from hqnn_forge._engine import (
    Circuit,
    Forward,
    check_local,
    check_real_outputs,
    circuit_of,
    split_columns,
    superoperator,
    undisturbed,
)

from ._sampling.probes import Probes, output_size, probe_rounds, results_where_accepted
from ._structure.gates import MAX_MATRIX_WIRES
from ._structure.samples import Trial, generic_trial, inert_masks, trial_on

ROUNDING = 1e-13  # of an output of size 1, after thousands of gates
MANY_INPUTS = 32  # more are first tried in groups


def dead_weights(
    target: nn.Module | Circuit,
    *,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> dict[str, Tensor]:
    """Mark the weights on which the circuit's outputs depend at no input and no weights.

    To what `count_inert_weights` proves, this adds the entries whose gradient is rounding error at
    generic values of several sizes. Noise is honoured, and the current weights play no part.

    Parameters
    ----------
    target
        A layer or a model. The answer is about the circuit's outputs, whatever the rest of the
        model does with them.
    X, circuit, forward
        As for `circuit_summary`.

    Returns
    -------
    dict of str to Tensor
        A boolean mask for each trainable tensor, by the name of its argument.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> dead_weights(QuantumEncodingLayer(2, 1))["weights"].tolist()
    [[[True, False, True], [False, False, True]]]
    """
    return _in_all_variants(circuit_of(target, X, circuit, forward), simulates=True)


def inert_weights(circuit: Circuit) -> dict[str, Tensor]:
    """Those of the `dead_weights` that are known to be so without a simulation."""
    return _in_all_variants(circuit, simulates=False)


def _in_all_variants(circuit: Circuit, simulates: bool) -> dict[str, Tensor]:
    first, *others = circuit.variants
    dead = _dead_in(first, simulates)
    for variant in others:
        if any(mask.any() for mask in dead.values()):
            dead = {name: dead[name] & mask for name, mask in _dead_in(variant, simulates).items()}
    return dead


def _dead_in(circuit: Circuit, simulates: bool) -> dict[str, Tensor]:
    names = circuit.trainable
    if not names:
        return {}
    trial = generic_trial(circuit, names)
    tensors = [circuit.weights[name] for name in names]
    dead = torch.zeros(sum(tensor.numel() for tensor in tensors), dtype=torch.bool)
    if not (trial.read_values or circuit.transformed):  # one tape then shows all that is run
        dead = torch.cat([m.flatten() for m in inert_masks(circuit, names, trial).values()])
    if simulates:
        dead |= _without_effect(circuit, ~dead, trial.is_smooth, _slopes)
    return dict(zip(names, split_columns(dead, tensors), strict=True))


def unused_inputs(circuit: Circuit) -> Tensor:
    """A mask of the layer's inputs that change no output, also by way of a branch or a bit."""
    every = torch.ones(circuit.n_features, dtype=torch.bool)
    trial = generic_trial(circuit)
    unused = _without_effect(circuit, every, trial.is_smooth, _changes)
    if circuit.is_width_guessed and not unused.all():  # the guess may be too wide
        unused[_width_read(circuit, trial) :] = False
    return unused


def _width_read(circuit: Circuit, trial: Trial) -> int:
    """How much of the trial's sample it takes to make the same circuit."""
    width = len(trial.sample)
    with suppress(Exception):  # a layer may refuse a narrower row in any way it likes
        while width > 1:
            narrower = trial_on(circuit, [trial.sample[: width - 1]], trial.weights)
            if not qml.equal(narrower.tape, trial.tape):
                break
            width -= 1
    return width


def _without_effect(
    circuit: Circuit,
    suspects: Tensor,
    is_smooth: bool,
    effects: Callable[[Circuit, Tensor, Probes], Tensor],
) -> Tensor:
    """Those of `suspects` whose `effects`, in units of their rounding error, never pass 1."""
    check_local(circuit.qnode.device)
    check_real_outputs(circuit.measurements)
    suspects, seen = suspects.clone(), torch.zeros_like(suspects)
    # Noise can damp a gradient to below rounding error, which does not make it zero.
    variants = [circuit, _undamped(circuit)] if circuit.may_be_mixed else [circuit]
    with undisturbed(circuit.module), torch.no_grad():
        for probes in probe_rounds(circuit, is_smooth):
            for variant in variants:
                if not suspects.any():
                    return suspects
                run = partial(effects, variant, suspects)
                for sizes in results_where_accepted(variant, probes, run):
                    suspects &= ~(sizes > 1).any(dim=0)
                    if not probes.are_whole():  # at 0, many a live weight has no effect
                        seen |= sizes.isfinite().any(dim=0)
    if not seen[suspects].all():
        generic = next(probe_rounds(circuit, is_smooth))
        effects(circuit, suspects, generic)  # raises the circuit's own error, if it has one
        raise ValueError("the circuit's outputs or their derivatives are not finite at any probe")
    return suspects


def _mixture(circuit: Circuit) -> Tensor:
    """Weights of a generic sum of the outputs, in which each is of size 1."""
    levels = 3 if "qutrit" in circuit.qnode.device.name else 2
    sizes = []
    for m in circuit.measurements:
        n_wires = math.prod(m.shape(None, circuit.n_qubits)).bit_length() - 1  # 0 for one number
        sizes += [output_size(m)] * levels**n_wires
    return torch.from_numpy(np.random.default_rng(0).uniform(0.5, 1.5, len(sizes)) / sizes)


def _rounding(probes: Probes) -> Tensor:
    """For each row. A large angle is rounded coarsely, and as a factor it magnifies errors."""
    columns = [probes.inputs, *(w.reshape(len(w), -1) for w in probes.weights.values())]
    largest = torch.cat(columns, dim=1).abs().amax(dim=1, keepdim=True)
    return ROUNDING * (largest / math.pi).clamp(min=1).square()


def _slopes(circuit: Circuit, _suspects: Tensor, probes: Probes) -> Tensor:
    batch = circuit.bind(circuit.prepare(probes.inputs), probes.weights, wrt=circuit.trainable)
    slopes = batch.jacobian(_mixture(circuit)[None, None])[1][:, 0].abs()
    steepest = slopes.nan_to_num(0, 0).amax(dim=1, keepdim=True)
    return slopes / (_rounding(probes) * steepest.clamp(min=1))


def _changes(circuit: Circuit, suspects: Tensor, probes: Probes) -> Tensor:
    """What it does to each row's outputs to take one input from another row."""
    n_rows, mixture = len(probes.inputs), _mixture(circuit)

    def outputs(some: Probes) -> Tensor:
        return circuit.bind(circuit.prepare(some.inputs), some.weights).outputs() @ mixture

    before, others = outputs(probes), probes.inputs.roll(1, dims=0)
    changes = torch.zeros_like(probes.inputs)
    if suspects.sum() > MANY_INPUTS and (extent := circuit.extent("outputs")):
        groups = torch.arange(len(suspects)) // max(extent.n_wires // 2, 4)
        tried = groups[suspects].unique()
        masks = (suspects & (groups == tried[:, None])).repeat_interleave(n_rows, dim=0)
        changed = probes.rows(torch.arange(len(masks)) % n_rows)
        inputs = torch.where(masks, others.repeat(len(tried), 1), changed.inputs)
        differs = outputs(changed._replace(inputs=inputs)).view(-1, n_rows) != before
        suspects = suspects & torch.isin(groups, tried[differs.any(dim=1)])
    pairs = suspects.expand(n_rows, -1).nonzero()
    for block in circuit.blocks(len(pairs)):
        rows, features = pairs[block].unbind(1)
        changed = probes.rows(rows)
        changed.inputs[torch.arange(len(rows)), features] = others[rows, features]
        changes[rows, features] = (outputs(changed) - before[rows]).abs()
    return changes / _rounding(probes)


def _undamped(circuit: Circuit) -> Circuit:
    """The circuit without those channels that only damp, and erase nothing."""
    return circuit.on(_drop_damping(circuit.qnode))


@qml.transform  # type: ignore[untyped-decorator]
def _drop_damping(tape: QuantumScript) -> tuple[list[QuantumScript], Callable[[Any], Any]]:
    kept = [op for op in tape.operations if not _only_damps(op)]
    return [tape.copy(operations=kept)], lambda results: results[0]


def _only_damps(op: Operator) -> bool:
    if not isinstance(op, Channel) or len(op.wires) > MAX_MATRIX_WIRES // 2:
        return False
    if any(map(qml.math.requires_grad, op.data)):
        return False
    return bool(np.linalg.svd(superoperator(op), compute_uv=False)[-1] > 1e-6)

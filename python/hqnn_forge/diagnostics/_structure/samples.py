"""Tapes of a model's circuit for made-up samples, and the inert weights that they show."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine import (
    Circuit,
    example_rows,
    exclusively,
    recording_gradients,
    shown_rows,
    undisturbed,
)

from .gates import LOGICAL_GATE_SET, expanded, is_trainable
from .inert import inert_entries
from .value_reads import ValueReads

_PROBE_SCALES = (0.0, 0.1, -0.1, 1.0, -1.0, 3.0, -3.0, 10.0, -10.0, 1000.0, -1000.0)


class Trial(NamedTuple):
    """One call of the circuit function, on copies of the weights."""

    sample: Tensor
    weights: dict[str, Tensor]
    tape: QuantumScript
    read_values: bool  # if not, the function makes the same gates for all samples and weights
    is_smooth: bool  # then a derivative that vanishes at generic values vanishes at all


def trial_on(circuit: Circuit, samples: Iterable[Tensor], weights: dict[str, Tensor]) -> Trial:
    """The trial of the first sample that the layer accepts. If none, the first one's error."""
    errors = []
    with undisturbed(circuit.module), recording_gradients():
        for sample in samples:
            try:
                row = circuit.prepare(sample[None].clone())[0].detach()
                with ValueReads() as reads:
                    tape = circuit.tape(row, weights)
                _check_states(tape)
            except Exception as error:  # a layer may refuse a sample in any way it likes
                errors.append(error)
            else:
                return Trial(sample, weights, tape, reads.seen, not (reads.seen or reads.piecewise))
    raise errors[0]


def default_trial(circuit: Circuit) -> Trial:
    """On zeros if the layer accepts them, or else on [-1, 2, 3, ...] in a form that it accepts."""
    return trial_on(
        circuit, _or_data(circuit, shown_rows(circuit.n_features)), own_weights(circuit)
    )


def generic_trial(circuit: Circuit, trainable: Collection[str] | None = None) -> Trial:
    samples = _or_data(circuit, example_rows(circuit.n_features))
    return trial_on(circuit, samples, own_weights(circuit, trainable))


def _or_data(circuit: Circuit, samples: Iterable[Tensor]) -> Iterator[Tensor]:
    yield from samples
    if circuit.has_data:
        yield circuit.data_rows[0]


def own_weights(circuit: Circuit, trainable: Collection[str] | None = None) -> dict[str, Tensor]:
    """Float64 copies of the weights. Those named, by default the unfrozen, require gradients."""
    with recording_gradients():
        return {
            name: value.detach()
            .to("cpu", torch.float64, copy=True)
            .requires_grad_(value.requires_grad if trainable is None else name in trainable)
            for name, value in circuit.weights.items()
        }


def inert_masks(
    circuit: Circuit, names: Sequence[str], trial: Trial | None = None
) -> dict[str, Tensor]:
    """For each named weight tensor, frozen or not, a mask of the entries that are provably inert.

    One tape, that of `trial` if given, stands for all inputs and weights unless the circuit
    looks at their values. Then others are tried, and if any changes the masks, nothing is marked.
    """
    trial = trial or generic_trial(circuit, names)
    masks = _masks(trial, names)
    if trial.read_values and any(mask.any() for mask in masks):
        others = (_masks(probe, names) for probe in varied_trials(circuit, names))
        if not all(all(map(torch.equal, masks, other)) for other in others):
            masks = [torch.zeros_like(mask) for mask in masks]
    return dict(zip(names, masks, strict=True))


def _masks(trial: Trial, names: Sequence[str]) -> list[Tensor]:
    # What precedes every trainable gate decides nothing, and may be a costly state preparation.
    relevant = dropwhile(lambda op: not is_trainable(op), trial.tape.operations)
    with exclusively, recording_gradients():
        gates = expanded(relevant, lambda op: op.name in LOGICAL_GATE_SET, any_weights=True)
        return inert_entries(gates, trial.tape.measurements, [trial.weights[n] for n in names])


def _check_states(tape: QuantumScript) -> None:
    """`AmplitudeEmbedding` normalises zeros to NaN without complaint."""
    for op in tape.operations:
        if isinstance(op, qml.StatePrep) and not abs(qml.math.norm(op.data[0]) - 1) < 1e-3:
            raise ValueError(f"the state that {op.name} prepares is not normalised")


def varied_trials(circuit: Circuit, names: Sequence[str]) -> Iterator[Trial]:
    """Trials at random samples and weights of several sizes, each also with its signs turned."""
    for scale in _PROBE_SCALES:
        generator = torch.Generator().manual_seed(round(10 * abs(scale)))
        sample = torch.empty(circuit.n_features, dtype=torch.float64)
        weights = own_weights(circuit, names)
        for value in (sample, *(weights[name] for name in names)):
            value.detach().normal_(generator=generator).mul_(scale)
        try:
            yield trial_on(circuit, [sample, (sample > 0).double()], weights)
        except Exception:  # values that the layer refuses say nothing about it
            continue

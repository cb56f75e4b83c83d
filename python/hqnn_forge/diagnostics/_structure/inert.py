"""Finds the gate parameters and the weights that cannot reach a tape's measurements."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._core import Content, GateKind
from hqnn_forge._engine import parameters_of, recording_gradients

from .dependence import entries_feeding
from .gates import expanded, gate_kind, measured_content

_ROT_FACTORS = (GateKind.DIAGONAL, GateKind.MIXING, GateKind.DIAGONAL)  # RZ(φ), RY(θ), RZ(ω)
_MARKERS = (qml.Barrier, qml.Snapshot, qml.WireCut)


def count_inert_parameters(tape: QuantumScript) -> int:
    """Count the trainable gate parameters that cannot affect any measurement of `tape`.

    The measured observables are carried backwards through the gates, noting for each wire whether
    they hold nothing there, only Z, or possibly X and Y. A parameter is inert if its gate meets
    nothing, or if it turns about Z (as does the last angle of a `Rot`) and meets only Z.

    The count is a lower bound: what it includes has a zero gradient at all inputs and weights, but
    it leaves out what is dead for other reasons, such as a Z rotation of the initial state.

    Parameters
    ----------
    tape : QuantumScript
        Its trainable parameters are those that require gradients. Gates with array parameters,
        such as templates, are decomposed first, so that each counted parameter is a scalar.

    Raises
    ------
    ValueError
        If the tape is broadcast, or a gate with an array parameter has no such decomposition.

    Examples
    --------
    >>> import pennylane as qml, torch
    >>> w = torch.ones(4, requires_grad=True)
    >>> gates = [qml.Rot(w[0], w[1], w[2], wires=0), qml.RX(w[3], wires=1)]
    >>> count_inert_parameters(qml.tape.QuantumScript(gates, [qml.expval(qml.Z(0))]))
    2
    """
    _check_tape(tape)
    with recording_gradients():
        inert, _ = _split_parameters(_scalar_gates(tape), tape.measurements)
    return sum(map(qml.math.requires_grad, inert))


def count_inert_weights(tape: QuantumScript, weights: Sequence[Tensor]) -> int:
    """Count the entries of `weights` that feed only inert gate parameters of `tape`, or none.

    What an entry feeds is read from the structure of the autograd graph and not from derivatives,
    so the count holds at all values: both entries of `RX(w[0] * w[1])` are live also at zero. An
    entry that feeds an observable is live. The weights and their gradients are left alone.

    Parameters
    ----------
    tape : QuantumScript
        As for `count_inert_parameters`, computed from `weights` by torch with autograd on. Its
        list of gates, and any indices into the weights, are taken as fixed.
    weights : sequence of Tensor
        Only those that require gradients are counted.

    Examples
    --------
    >>> import pennylane as qml, torch
    >>> w = torch.zeros(4, requires_grad=True)
    >>> gates = [qml.RX(w[0] * w[1], wires=0), qml.RZ(w[1] + w[2], wires=0)]
    >>> count_inert_weights(qml.tape.QuantumScript(gates, [qml.expval(qml.Z(0))]), [w])
    2
    """
    _check_tape(tape)
    tensors = [weights] if isinstance(weights, Tensor) else list(weights)
    if strangers := [type(w).__name__ for w in tensors if not isinstance(w, Tensor)]:
        raise TypeError(f"weights must be a sequence of tensors, but holds a {strangers[0]}")
    trainable = [w for w in dict.fromkeys(tensors) if w.requires_grad]
    if trainable:
        _check_recorded(tape)
    with recording_gradients():
        masks = inert_entries(_scalar_gates(tape, any_weights=True), tape.measurements, trainable)
    return sum(int(mask.sum()) for mask in masks)


def inert_entries(
    operations: Sequence[Operator],
    measurements: Sequence[MeasurementProcess],
    weights: Sequence[Tensor],
) -> list[Tensor]:
    """A mask of the inert entries of each tensor, taking the operations as they are."""
    _, live = _split_parameters(operations, measurements)
    live += [
        value for m in measurements for term in _observables(m) for value in parameters_of(term)
    ]
    recorded = [value for value in live if isinstance(value, Tensor) and value.requires_grad]
    return [~mask for mask in entries_feeding(recorded, weights)]


def _split_parameters(
    operations: Sequence[Operator], measurements: Sequence[MeasurementProcess]
) -> tuple[list[Any], list[Any]]:
    """The inert parameters of the operations, and the others."""
    index: dict[Hashable, int] = defaultdict(count().__next__)
    gates: list[tuple[GateKind, list[int]]] = []
    parameters: list[Sequence[Any]] = []
    for op in operations:
        # A global phase may name wires, but does not act on them.
        wires = [] if isinstance(op, qml.GlobalPhase) else [index[wire] for wire in op.wires]
        if type(op) is qml.Rot:
            gates += [(kind, wires) for kind in _ROT_FACTORS]
            parameters += [[angle] for angle in op.data]
        elif not isinstance(op, _MARKERS):
            gates.append((gate_kind(op), wires))
            parameters.append(parameters_of(op))

    measured = dict.fromkeys(index, Content.NONE)
    for measurement in measurements:
        content = measured_content(measurement)
        for wire in measured.keys() & (measurement.wires or index):
            measured[wire] = max(measured[wire], content)

    inert: list[Any] = []
    live: list[Any] = []
    for own, is_inert in zip(
        parameters, _core.inert_gates(gates, list(measured.values())), strict=True
    ):
        (inert if is_inert else live).extend(own)
    return inert, live


def _observables(measurement: MeasurementProcess) -> list[Operator]:
    held = getattr(measurement, "H", measurement.obs)  # a classical shadow keeps one or more in H
    return [held] if isinstance(held, Operator) else list(held or [])


def _has_scalar_parameters(op: Operator) -> bool:
    return all(qml.math.ndim(value) == 0 for value in op.data)


def _scalar_gates(tape: QuantumScript, *, any_weights: bool = False) -> list[Operator]:
    gates = expanded(tape.operations, _has_scalar_parameters, any_weights=any_weights)
    for op in gates:
        if not (_has_scalar_parameters(op) or (any_weights and op.has_decomposition)):
            raise ValueError(
                f"tape holds {op.name}, which has an array parameter and cannot be decomposed "
                "into gates with scalar parameters"
            )
    return gates


def _check_tape(tape: object) -> None:
    if not isinstance(tape, QuantumScript):
        raise TypeError(f"tape must be a QuantumScript, got {type(tape).__name__}")
    if tape.batch_size is not None:
        raise ValueError(
            f"tape must not use parameter broadcasting, got a batch of {tape.batch_size}; "
            "build it for one sample"
        )


def _check_recorded(tape: QuantumScript) -> None:
    """Refuse a tape that was built with autograd off, in which every weight would look unused."""
    values = [p for p in tape.get_parameters(trainable_only=False) if isinstance(p, Tensor)]
    severed = any(
        p.grad_fn is None and p._base is not None and p._base.requires_grad for p in values
    )
    unrecorded = values and not any(p.requires_grad for p in values)
    if severed or (unrecorded and not torch.is_grad_enabled()):
        raise ValueError(
            "tape was built with autograd off, so it does not show which weights its gates use; "
            "build it outside torch.no_grad and torch.inference_mode"
        )

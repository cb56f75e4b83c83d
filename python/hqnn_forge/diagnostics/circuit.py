"""What a model's circuit costs, what it looks like, and which of its weights do nothing.

Everything here describes the logical circuit: what the circuit function makes for one sample,
before any transform of the QNode or the device, decomposed to `LOGICAL_GATE_SET`.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.ops import Conditional, MidMeasure, PauliMeasure
from pennylane.tape import QuantumScript
from torch import Tensor, nn

from hqnn_forge._checks import check_count, to_numpy
from hqnn_forge._engine import Circuit, Forward, circuit_of, exclusively, recording_gradients

from ._structure.gates import LOGICAL_GATE_SET, expanded
from ._structure.inert import count_inert_parameters, count_inert_weights
from ._structure.samples import (
    Trial,
    default_trial,
    generic_trial,
    inert_masks,
    own_weights,
    trial_on,
)
from ._structure.value_reads import ValueReads
from ._structure.wiring import Wiring
from .dead import dead_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "LOGICAL_GATE_SET",
    "CircuitSummary",
    "circuit_summary",
    "count_inert_parameters",
    "count_inert_weights",
    "draw_circuit",
    "sample_input",
]


@dataclass(frozen=True)
class CircuitSummary:
    """The resources of a logical circuit. It holds a mapping, and so is not hashable.

    Attributes
    ----------
    layer_type : str
        The class of the quantum layer.
    n_qubits : int
        The wires that its device declares or, if it declares none, those used.
    n_trainable_params : int
        The entries of its weight tensors that require gradients.
    depth : int
        The most gates on any path through the circuit.
    n_gates, n_two_qubit_gates : int
        All gates, and those on two wires. A wider gate with no decomposition counts once in both.
    gate_counts : mapping of str to int
        The gates by name, in sorted order.
    device_name, diff_method : str
        What the layer's QNode is set to.
    n_inert_params : int
        The trainable entries that provably affect no measurement: see `count_inert_weights`.
    """

    layer_type: str
    n_qubits: int
    n_trainable_params: int
    depth: int
    n_gates: int
    n_two_qubit_gates: int
    gate_counts: Mapping[str, int] = field(default_factory=dict)
    device_name: str = ""
    diff_method: str = ""
    n_inert_params: int = 0

    __hash__ = None  # type: ignore[assignment]

    @property
    def n_effective_params(self) -> int:
        """The trainable entries that are not known to be inert."""
        return self.n_trainable_params - self.n_inert_params

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, and `n_effective_params`."""
        plain = replace(self, gate_counts=dict(self.gate_counts))
        return asdict(plain) | {"n_effective_params": self.n_effective_params}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_target"}

    def __str__(self) -> str:
        rows = {
            "qubits": self.n_qubits,
            "trainable params": self.n_trainable_params,
            "inert params": self.n_inert_params,
            "effective params": self.n_effective_params,
            "depth": self.depth,
            "gates": self.n_gates,
            "two-qubit gates": self.n_two_qubit_gates,
            **{f"  {name}": count for name, count in self.gate_counts.items()},
        }
        width = max(map(len, rows))
        title = f"Circuit summary: {self.layer_type} on {self.device_name} ({self.diff_method})"
        return "\n".join([title, *(f"  {label:{width}} : {n}" for label, n in rows.items())])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the circuit, with the angles of its `dead_weights` marked.

        This runs the model that `circuit_summary` was given. A copy of the summary has none.
        """
        from hqnn_forge.plots.circuit import plot_circuit

        if (circuit := vars(self).get("_target")) is None:
            raise ValueError(
                "a copied or rebuilt summary has no circuit; use circuit_summary(model)"
            )
        return plot_circuit(Wiring(circuit).diagram(dead_weights(circuit)), ax)


def circuit_summary(
    target: nn.Module | Circuit,
    *,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> CircuitSummary:
    """Count the gates, the depth and the trainable and inert weights of a model's circuit.

    No circuit is run, and the counts do not depend on the device.

    Parameters
    ----------
    target : Module
        An encoding layer, a `TorchLayer`, or any model that calls a QNode.
    X : array-like or DataLoader, optional
        Data for the model. A few rows are run to find its circuits, which a bare QNode needs.
    circuit : str, optional
        The name of the circuit, if the model has several.
    forward : callable, optional
        ``forward(model, X)``, for a model that is not called as ``model(X)``.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> summary = circuit_summary(QuantumEncodingLayer(n_qubits=4, n_layers=2))
    >>> summary.n_two_qubit_gates, summary.depth, summary.n_inert_params
    (8, 11, 4)
    """
    found = circuit_of(target, X, circuit, forward)
    names = [name for name, value in found.weights.items() if value.requires_grad]
    trial = generic_trial(found)
    masks = inert_masks(found, names, trial).values()
    gates = _default_gates(found, trial)
    summary = CircuitSummary(
        layer_type=found.layer_type,
        n_qubits=found.n_qubits,
        n_trainable_params=sum(mask.numel() for mask in masks),
        depth=_depth(gates),
        n_gates=len(gates),
        n_two_qubit_gates=sum(len(op.wires) >= 2 for op in gates),
        gate_counts=dict(sorted(Counter(op.name for op in gates).items())),
        device_name=found.qnode.device.name,
        diff_method=str(found.qnode.diff_method),
        n_inert_params=sum(int(mask.sum()) for mask in masks),
    )
    vars(summary)["_target"] = found  # for `plot` alone: no field, so not compared or stored
    return summary


def draw_circuit(
    target: nn.Module,
    inputs: Tensor | None = None,
    decimals: int = 2,
    *,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> str:
    """Draw a model's logical circuit as text, for one sample and the current weights.

    Parameters
    ----------
    target, X, circuit, forward
        As for `circuit_summary`.
    inputs : array-like of shape (n_features,), optional
        A sample as the quantum layer gets it, before its `prepare_inputs`. By default,
        `sample_input(target)`.
    decimals : int
        The digits shown after the point of each angle.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> layer = QuantumEncodingLayer(2, 1, entangler="hardware_efficient")
    >>> print(draw_circuit(layer, [0.5, -1.0], decimals=1))
    0: ──RX(0.5)──╭●──RY(...)─┤  <Z>
    1: ──RX(-1.0)─╰Z──RY(...)─┤  <Z>
    """
    found = circuit_of(target, X, circuit, forward)
    if decimals is not None:  # as in PennyLane, None leaves the angles out
        decimals = check_count("decimals", decimals, minimum=0)
    tape = (default_trial(found) if inputs is None else _given_trial(found, inputs)).tape
    tape = QuantumScript(_logical_gates(tape), tape.measurements)
    with exclusively:
        return str(qml.drawer.tape_text(tape, decimals=decimals))


def sample_input(layer: nn.Module | Circuit) -> Tensor:
    """The float64 sample on which a model's circuit is summarised and, by default, drawn.

    It is zeros if the quantum layer accepts them. Otherwise, as for an amplitude encoding, it is
    ``[-1, 2, 3, ..., n_features]``, which needs every gate of a state preparation.
    """
    return default_trial(circuit_of(layer)).sample


def _default_gates(circuit: Circuit, generic: Trial) -> list[Operator]:
    """The gates for `sample_input`, taken from the tape at hand if no value had a say in them."""
    if not generic.read_values:
        with ValueReads() as reads:
            gates = _logical_gates(generic.tape)
        if not reads.seen:
            return gates
    return _logical_gates(default_trial(circuit).tape)


def _logical_gates(tape: QuantumScript) -> list[Operator]:
    with exclusively, recording_gradients():
        return [op for op in expanded(tape.operations, _is_logical) if not _is_global_phase(op)]


def _given_trial(circuit: Circuit, inputs: Any) -> Trial:
    values = to_numpy(inputs)
    refusal = ValueError(
        f"inputs must be one sample of {circuit.n_features} real numbers, "
        f"got shape {values.shape} and dtype {values.dtype}"
    )
    fits = values.shape == (circuit.n_features,)
    may_fit = values.ndim == 1 and circuit.is_width_guessed  # the width was only a guess
    if values.dtype.kind not in "biuf" or not (fits or may_fit):
        raise refusal
    try:
        return trial_on(circuit, [torch.from_numpy(values.astype(float))], own_weights(circuit))
    except (IndexError, RuntimeError, ValueError) as error:
        if fits:
            raise
        raise refusal from error


def _is_logical(op: Operator) -> bool:
    return op.name in LOGICAL_GATE_SET and len(op.wires) <= 2


def _is_global_phase(op: Operator) -> bool:
    return isinstance(op.base if isinstance(op, Conditional) else op, qml.GlobalPhase)


def _depth(gates: Sequence[Operator]) -> int:
    level: dict[Hashable, int] = {}
    for op in gates:
        # A conditional gate waits for the measurements that it depends on.
        awaited = op.meas_val.measurements if isinstance(op, Conditional) else ()
        places = [*op.wires.labels, *map(_outcome, awaited)]
        height = 1 + max((level.get(place, 0) for place in places), default=0)
        level |= dict.fromkeys(op.wires.labels, height)
        if isinstance(op, MidMeasure | PauliMeasure):
            level[_outcome(op)] = height
    return max(level.values(), default=0)


def _outcome(measurement: Operator) -> Hashable:
    return MidMeasure, measurement.meas_uid

"""A model as it is, and with one part of its circuits taken away."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import pennylane as qml
import torch
from pennylane.operation import Operator, StatePrepBase
from pennylane.tape import QuantumScript
from torch import Tensor, nn

from hqnn_forge._engine import Circuit, Model, NotApplicableError, decompose, training_pass


class Variant(NamedTuple):
    """A function of a batch, and the parameters to train it by."""

    run: Callable[[Tensor], Any]
    parameters: list[Tensor]


def _trained(model: Model) -> list[Tensor]:
    return [parameter for parameter in model.module.parameters() if parameter.requires_grad]


def _classical(model: Model) -> list[Tensor]:
    quantum = set(model.quantum_parameters().values())
    return [parameter for parameter in _trained(model) if parameter not in quantum]


def whole(model: Model) -> Variant:
    return Variant(lambda rows: training_pass(model, rows), _trained(model))


def frozen_circuit(model: Model) -> Variant:
    classical = _classical(model)
    if len(classical) == len(_trained(model)):
        raise NotApplicableError("the circuit has no trained weights to freeze")
    return whole(model)._replace(parameters=classical)


def no_entanglement(model: Model) -> Variant:
    """Without every gate on several wires. A loaded state stays, as it is the data."""
    rewritten = WeakKeyDictionary[qml.QNode, qml.QNode]()
    has_dropped = False

    def one_wire_gates(tape: QuantumScript) -> tuple[list[QuantumScript], Callable[[Any], Any]]:
        nonlocal has_dropped
        gates = decompose(tape.operations, _is_settled)
        kept = [op for op in gates if len(op.wires) < 2 or isinstance(op, _NOT_ENTANGLERS)]
        has_dropped |= len(kept) < len(gates)
        return [tape.copy(operations=kept)], lambda results: results[0]

    def rewrite(qnode: qml.QNode) -> qml.QNode:
        if qnode not in rewritten:
            rewritten[qnode] = qml.transform(one_wire_gates)(qnode)
        return rewritten[qnode]

    def run(rows: Tensor) -> Any:
        result = training_pass(model, rows, rewrite)
        if not has_dropped:
            raise NotApplicableError("the circuit has no gate on two wires")
        return result

    return Variant(run, _trained(model))


_NOT_ENTANGLERS = StatePrepBase, qml.Barrier, qml.Identity, qml.GlobalPhase


def _is_settled(op: Operator) -> bool:
    """Templates and products are opened, for the one-wire gates in them. A gate goes whole."""
    if len(op.wires) < 2 or isinstance(op, _NOT_ENTANGLERS) or not op.has_decomposition:
        return True
    if isinstance(op, qml.ops.Adjoint | qml.ops.Pow):
        return _is_settled(op.base)
    return type(op).__module__.startswith("pennylane.ops.") and not isinstance(op, qml.ops.Prod)


def no_circuit(model: Model) -> Variant:
    """A classical layer of about as many weights stands in for each circuit."""
    layers = {
        variant: _stand_in(variant, circuit.n_weights // len(circuit.variants))
        for circuit in model.circuits
        for variant in circuit.variants
    }

    def stand_in(circuit: Circuit, inputs: Tensor) -> Tensor:
        given = inputs if inputs.shape[1] else inputs.new_ones(len(inputs), 1)
        outputs: Tensor = layers[circuit](given)
        return outputs

    added = [parameter for layer in layers.values() for parameter in layer.parameters()]
    return Variant(
        lambda rows: training_pass(model, rows, None, stand_in), _classical(model) + added
    )


def _stand_in(circuit: Circuit, n_weights: int) -> nn.Sequential:
    """With one layer or two, whichever comes nearer, and outputs in the range of the circuit's."""
    n_inputs = circuit.data_rows.shape[1] if circuit.has_data else 1
    n_outputs = circuit.n_outputs
    n_hidden = max(round((n_weights - n_outputs) / (n_inputs + 1 + n_outputs)), 2)
    with_hidden = n_hidden * (n_inputs + 1 + n_outputs) + n_outputs
    layers: list[nn.Module] = [nn.Linear(n_inputs, n_outputs)]
    if abs(with_hidden - n_weights) < abs((n_inputs + 1) * n_outputs - n_weights):
        layers = [nn.Linear(n_inputs, n_hidden), nn.Tanh(), nn.Linear(n_hidden, n_outputs)]
    is_distribution = circuit.returns_probabilities and len(circuit.measurements) == 1
    squash = nn.Sigmoid() if circuit.returns_probabilities else nn.Tanh()
    return nn.Sequential(*layers, nn.Softmax(1) if is_distribution else squash).to(torch.float64)


VARIANTS: dict[str, Callable[[Model], Variant]] = {
    "model": whole,
    "frozen_circuit": frozen_circuit,
    "no_entanglement": no_entanglement,
    "no_circuit": no_circuit,
}

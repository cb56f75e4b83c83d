"""Which of a circuit's weights, inputs and wires take part in its outputs."""

from collections.abc import Hashable, Mapping
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn_forge._engine import Backend, Circuit, NotApplicableError, undisturbed

from ._structure.samples import own_weights, trial_on
from ._structure.wiring import Wiring as Wiring
from .dead import unused_inputs


def usage_of(wiring: Wiring, dead: Mapping[str, Tensor], simulates: bool) -> dict[str, Any]:
    """In plain types. Nothing counts as unused that any variant of the circuit uses.

    Without `simulates`, no input counts as unused.
    """
    circuit, final_z = wiring.circuit, wiring.final_z_weights()
    outer_z = {name: final_z[name] | own for name, own in wiring.opening_z_weights().items()}
    idle, unread = wiring.unused_wires()
    unused = unused_inputs(circuit) if simulates else torch.zeros(0, dtype=torch.bool)
    for variant in circuit.variants[1:]:
        if idle or unread:
            also_idle, also_unread = Wiring(variant).unused_wires()
            unread = [w for w in idle + unread if w in also_idle + also_unread]
            idle = [w for w in idle if w in also_idle]
            unread = [w for w in unread if w not in idle]
        if unused.any():
            unused &= variant.n_features == circuit.n_features and unused_inputs(variant)
    return {
        "n_weights": sum(mask.numel() for mask in dead.values()),
        "n_dead_weights": sum(int(mask.sum()) for mask in dead.values()),
        "dead_weights": {name: m.nonzero().tolist() for name, m in dead.items() if m.any()},
        "dead_only_in_final_z": not any((dead[name] & ~final_z[name]).any() for name in dead),
        "dead_only_in_outer_z": not any((dead[name] & ~outer_z[name]).any() for name in dead),
        "is_simulated": simulates,
        "n_inputs": circuit.n_features,
        "n_inputs_guessed": circuit.is_width_guessed,
        "may_be_wider": circuit.is_width_guessed and _takes_wider_rows(wiring),
        "may_need_other_values": _is_guessing(circuit) and not wiring.trial.is_smooth,
        "unused_inputs": unused.nonzero().flatten().tolist(),
        "idle_wires": list(map(_label, idle)),
        "unread_wires": list(map(_label, unread)),
    }


def _is_guessing(circuit: Circuit) -> bool:
    return circuit.n_features > 0 and not circuit.has_data


def _takes_wider_rows(wiring: Wiring) -> bool:
    """Whether the function makes another circuit of a row with one more input."""
    trial = wiring.trial
    try:
        wider = trial_on(
            wiring.circuit, [torch.cat([trial.sample, trial.sample[-1:]])], trial.weights
        )
    except Exception:  # a layer may refuse a row in any way it likes
        return False
    return not qml.equal(wider.tape, trial.tape)


def _label(wire: Hashable) -> int | str:
    return wire if isinstance(wire, int) else str(wire)


def check_takes_random_inputs(circuit: Circuit) -> None:
    """Refuse a circuit that wants bits or a unit vector, unless there is data to draw from."""
    if circuit.has_data:
        return
    row = torch.linspace(-2.9, 2.3, circuit.n_features, dtype=torch.float64)
    try:
        trial_on(circuit, [row], own_weights(circuit))
    except NotApplicableError:
        raise
    except Exception as error:  # a layer may refuse a row in any way it likes
        raise NotApplicableError(f"the circuit refuses random inputs ({error})") from error


def backend_of(wiring: Wiring) -> Backend:
    """How the circuit runs when each row has weights of its own, which some gates make slower."""
    circuit = wiring.circuit
    with undisturbed(circuit.module), torch.no_grad():
        rows = circuit.prepare(torch.stack([wiring.trial.sample] * 2))
        weights = {n: torch.stack([circuit.weights[n].detach()] * 2) for n in circuit.trainable}
        batch = circuit.bind(rows, weights)
        if batch.backend.keeps_states and circuit.n_qubits <= 8 and circuit.has_real_outputs:
            batch.outputs()  # only a run shows whether PennyLane takes the rows together
    return batch.backend

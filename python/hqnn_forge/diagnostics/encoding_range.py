"""How far the data turns the angles that encode each input."""

from typing import Any

import numpy as np
import torch

from hqnn_forge._engine import Circuit, NotApplicableError, angles_at

LEVELS = (0.05, 0.27, 0.5, 0.73, 0.95)
MAX_INPUTS = 64
_ROUNDING = 1e-12


def angle_sweeps(circuit: Circuit) -> dict[str, Any]:
    """For each input that turns a gate, the radians that the middle 90% of its values span.

    An input may turn several gates. ``widest`` is the most that it turns one, and ``narrowest`` the
    least of those that it turns alone: one slow gate tells apart the values that fast ones wrap.
    """
    rows = circuit.data_rows.numpy()
    levels = np.quantile(rows, LEVELS, axis=0, method="nearest")
    is_rare = levels[0] == levels[-1]
    levels[0, is_rare], levels[-1, is_rare] = rows.min(0)[is_rare], rows.max(0)[is_rare]
    varying = np.flatnonzero(levels[0] < levels[-1])
    inputs = varying[:: max(-(-len(varying) // MAX_INPUTS), 1)]
    found: dict[str, Any] = {"inputs": [], "widest": [], "narrowest": [], "is_trained": False}
    if not len(inputs) or circuit.example.loads_state:
        return found
    probes = np.tile(levels[len(LEVELS) // 2], (len(inputs), len(LEVELS), 1))
    probes[np.arange(len(inputs)), :, inputs] = levels[:, inputs].T

    def sweeps(weights: dict[str, torch.Tensor]) -> Any:
        angles = angles_at(circuit, torch.from_numpy(probes).flatten(0, 1), weights)
        if not np.isfinite(angles).all():
            raise NotApplicableError("the circuit's angles are not finite on the data")
        return np.ptp(angles.reshape(len(inputs), len(LEVELS), -1), axis=1)

    own = {name: value.detach()[None].double().cpu() for name, value in circuit.weights.items()}
    spans = sweeps(own)
    turns = spans > _ROUNDING
    for index, span, turned in zip(inputs.tolist(), spans, turns, strict=True):
        if turned.any():
            alone = turned & (turns.sum(axis=0) == 1)
            found["inputs"].append(index)
            found["widest"].append(float(span.max()))
            found["narrowest"].append(float(span[alone if alone.any() else turned].min()))
    moved = {name: 1.5 * own[name] + 0.3 for name in own if circuit.weights[name].requires_grad}
    other = sweeps(own | moved)
    found["is_trained"] = other.shape != spans.shape or not np.allclose(other, spans)
    return found

"""How far the data turns the angles that encode each input."""

from typing import Any

import numpy as np
import torch

from hqnn_forge._engine import Circuit, Model, NotApplicableError, angles_at

LEVELS = (0.05, 0.27, 0.5, 0.73, 0.95)
MAX_INPUTS = 64
SCALED_ROWS = 32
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


def stuck_inputs(model: Model, circuit: Circuit) -> list[int]:
    """The inputs that are the same for every row, but would not be if the data were standardised.

    A saturated `tanh` before the circuit does that. An input that is meant to be fixed does not.
    """
    is_fixed = np.ptp(circuit.data_rows.numpy(), axis=0) == 0
    if not is_fixed.any() or model.data is None or model.data.dtype.kind != "f":
        return []
    rows = model.data[:: -(-len(model.data) // SCALED_ROWS)]
    scales = rows.std(axis=0)
    try:
        reaching = model.inputs_reaching((rows - rows.mean(axis=0)) / np.where(scales, scales, 1))
    except Exception:  # a model may refuse rows that are not its own, and then scaling is no cure
        return []
    own = [inputs.flatten(0, 1) for other, inputs in reaching if other is circuit]
    moves = np.ptp(torch.cat(own).numpy(), axis=0) > 0 if own else False
    return np.flatnonzero(is_fixed & moves).tolist()

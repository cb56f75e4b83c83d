"""What feeds each angle of a circuit's simple gates."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.errors import NotApplicableError, cause_of

from .inputs import example_rows
from .parameters import split_columns

if TYPE_CHECKING:
    from .circuit import Circuit

NO_WEIGHT, TANGLED = -1, -2
N_PROBES = 5
_CLOSE: dict[str, Any] = {"rtol": 1e-5, "atol": 1e-5}  # a circuit may compute in single precision


def fast_batch(circuit: "Circuit", inputs: Tensor, weights: Mapping[str, Tensor]) -> LightningBatch:
    try:
        with torch.no_grad():
            batch = circuit.bind(inputs, weights)
    except (NotApplicableError, MemoryError):
        raise
    except Exception as error:  # a layer may refuse a row in any way it likes
        raise NotApplicableError(
            f"the circuit fails at generic values ({cause_of(error)})"
        ) from error
    if not isinstance(batch, LightningBatch):
        raise NotApplicableError(
            f"the circuit is not a fixed list of simple gates ({batch.backend})"
        )
    return batch


def slot_angles(batch: LightningBatch, slots: Any) -> NDArray[np.float64]:
    """As (n_slots, n_rows)."""
    columns = batch.trace.columns[slots]
    angles = np.empty((len(columns), batch.request.n_rows))
    for number, table in enumerate(batch.trace.tables):
        is_own = columns[:, 0] == number
        angles[is_own] = table.numpy(force=True).T[columns[is_own, 1]]
    return angles


class AngleSources:
    """Writes each slot's angle as ``factor * weight + rest``, where the rest may follow the inputs.

    That is found from one trace at a few generic rows. Use it inside `undisturbed`.

    Attributes
    ----------
    entries
        The weight's place among the trainable entries, or `NO_WEIGHT`, or `TANGLED` for an angle
        that depends on the weights in any other way.
    probed
        Each angle at all the probes.
    features
        The input that is the whole angle, or -1.
    rests
        For an angle that does not depend on the inputs; NaN for one that does.
    """

    def __init__(self, circuit: "Circuit") -> None:
        self.circuit, rng = circuit, np.random.default_rng(0)
        tensors = [circuit.weights[name] for name in circuit.trainable]
        size = sum(tensor.numel() for tensor in tensors)
        # Two steps from one point name the weight. Other points test that, with their inputs kept.
        base, marks = rng.uniform(0.5, 1.5, size), 1 + np.arange(size) / max(size, 1)
        far = rng.uniform(-2 * math.pi, 2 * math.pi, (N_PROBES, size))
        weights = np.vstack([base, base + 1, base + marks, far, *[base] * N_PROBES])
        some = self._probe_inputs(rng)
        drawn = split_columns(torch.from_numpy(weights), tensors) if tensors else []
        self.batch = fast_batch(
            circuit,
            torch.cat([some[[0, 0, 0]], some, some]),
            dict(zip(circuit.trainable, drawn, strict=True)),
        )
        self.probed = angles = slot_angles(self.batch, slice(None))
        at_far, at_base = np.split(angles[:, 3:], 2, axis=1)
        self.factors = angles[:, 1] - angles[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            places = ((angles[:, 2] - angles[:, 0]) / self.factors - 1) * size
        self.entries = np.clip(np.nan_to_num(places).round(), 0, max(size - 1, 0)).astype(int)
        steps = (far - base).T[self.entries] if size else 0
        is_linear = np.isclose(at_far - at_base, self.factors[:, None] * steps, **_CLOSE).all(
            axis=1
        )
        is_free = (at_far == at_base).all(axis=1) & (self.factors == 0)
        self._offsets = self.factors * (base[self.entries] if size else 0)
        self.entries[~is_linear], self.entries[is_free] = TANGLED, NO_WEIGHT
        self.rests = np.where(np.ptp(at_base, axis=1) == 0, at_base[:, 0] - self._offsets, np.nan)
        self.rests[np.abs(self.rests) < 1e-12] = 0
        self._base = {name: own[:1] for name, own in zip(circuit.trainable, drawn, strict=True)}
        columns = self.batch.trace.columns
        self.features = np.where((columns[:, 0] == 0) & bool(circuit.input_name), columns[:, 1], -1)
        self._is_computed = (self.features < 0) & (
            columns[:, 0] >= len(self.batch.request.arguments)
        )

    def _probe_inputs(self, rng: np.random.Generator) -> Tensor:
        circuit = self.circuit
        if circuit.has_data:
            data = circuit.data_rows  # whose extremes show a feature that is 0 in most rows
            some = data[rng.integers(len(data), size=N_PROBES - 2)]
            return torch.cat([some, torch.stack(data.aminmax(dim=0))])
        rows = torch.from_numpy(rng.uniform(-math.pi, math.pi, (N_PROBES, circuit.n_features)))
        rows[0] = next(example_rows(circuit.n_features))
        return circuit.prepare(rows)

    def rests_at(self, inputs: Tensor) -> NDArray[np.float64]:
        """Of the `computed` slots, as (n_slots, n_rows), at prepared inputs."""
        slots, shifted = self.computed, {name: own + 1 for name, own in self._base.items()}
        angles = slot_angles(fast_batch(self.circuit, inputs, self._base), slots)
        if self.circuit.has_data:  # a rare row may bring in a weight that no probe showed
            steps = slot_angles(fast_batch(self.circuit, inputs, shifted), slots) - angles
            self.entries[slots[~np.isclose(steps.T, self.factors[slots], **_CLOSE).all(0)]] = (
                TANGLED
            )
        return angles - self._offsets[slots, None]

    @property
    def computed(self) -> NDArray[np.intp]:
        """The slots whose rest may be any function of the inputs. A few rows of data can agree."""
        may_vary = np.isnan(self.rests) | (self.circuit.has_data & self._is_computed)
        return np.flatnonzero(may_vary & (self.features < 0))

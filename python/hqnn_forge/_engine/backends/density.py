"""Noise on the fast path: a density matrix is a state on twice the wires."""

from typing import NoReturn

import pennylane as qml
import torch
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.program.gates import lightning_operations
from hqnn_forge._engine.trace.decomposition import UnsupportedError

from .batch import NotApplicableError, check_states_fit
from .jobs import Reduce
from .lightning import LightningBatch
from .measuring import check_real_outputs, for_backpropagation, side_by_side, smooth_probabilities
from .pennylane import transformed


class DensityBatch(LightningBatch):
    """Its registers hold density matrices, flattened."""

    path = "fast: Lightning, driven directly, on density matrices"
    mixed = True

    @staticmethod
    def _operations(qnode: qml.QNode, tape: QuantumScript) -> list[Operator]:
        operations = lightning_operations(transformed(qnode, tape), mixed=True)
        if not any(isinstance(op, Channel) for op in operations):
            raise UnsupportedError("the device is default.mixed")
        return operations

    def _initial_states(self) -> Tensor | None:
        states = super()._initial_states()
        return None if states is None else (states[:, :, None] * states[:, None].conj()).flatten(1)

    def _matrices(self, flat: Tensor) -> Tensor:
        return flat.reshape(*flat.shape[:-1], 2 ** len(self.wires), -1)

    def states(self) -> NoReturn:
        raise NotApplicableError("this needs pure states, but the circuit has noise")

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NoReturn:
        self.states()

    def density_matrices(self) -> Tensor:
        return self._matrices(self._differentiable(True))

    def tangents(self) -> tuple[Tensor, Tensor]:
        states, tangents = super().tangents()
        if states.ndim == 3:  # from autograd, which gives matrices
            return states, tangents
        return self._matrices(states), self._matrices(tangents)

    def _differentiable(self, as_states: bool) -> Tensor:
        if torch.is_grad_enabled() and self._needs_gradient():
            self._check_derivatives_fit()
        return super()._differentiable(as_states)

    def jacobian(self, cotangents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        self._check_derivatives_fit()
        return super().jacobian(cotangents)

    def _check_derivatives_fit(self) -> None:
        """A channel cannot be undone, so the matrix is kept wherever a derivative is taken."""
        stages = self.lowered.program.stages
        n_kept = sum(any(gate.slots for gate in stage) for stage in stages)
        check_states_fit(len(self.wires), True, n_kept + 4)

    def measure(self, states: Tensor) -> Tensor:
        measurements = self.trace.tape.measurements
        check_real_outputs(measurements)
        cube = states.reshape(-1, *[2] * (2 * len(self.wires)))
        with qml.QueuingManager.stop_recording(), smooth_probabilities():
            own = [for_backpropagation(m, self.wires).map_wires(self.index) for m in measurements]
            results = [qml.devices.qubit_mixed.measure(m, cube, True) for m in own]
        return side_by_side(results, len(states))

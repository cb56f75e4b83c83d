"""The general path: ordinary PennyLane execution, for all rows at once where `vmap` takes it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane.devices import DefaultMixed, DefaultQubit
from pennylane.measurements import CountsMP, MeasurementProcess, StateMP
from pennylane.operation import Channel, Operator
from pennylane.ops import Adjoint, Controlled, MidMeasure, Pow, Prod
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.errors import NotApplicableError, UnsupportedError, UntraceableError
from hqnn_forge._engine.trace.decomposition import decompose, parts_of, with_replaced
from hqnn_forge._engine.trace.devices import (
    exact_device,
    exact_transforms,
    expendable,
    holds_qubits,
    is_stock_simulator,
    is_transformed_device,
)
from hqnn_forge._engine.trace.reading import Row
from hqnn_forge._engine.trace.rows import Request, for_each_row, record_steadily
from hqnn_forge._engine.trace.tapes import Recording, used_wires
from hqnn_forge._tensors import is_batched

from .batch import Backend, Batch, check_states_fit
from .measuring import check_real_outputs, for_backpropagation, side_by_side, smooth_probabilities

_GENERAL = Backend("general: PennyLane", 2e-8, keeps_states=True)
_ROTATIONS = (qml.Rot, qml.CRot, qml.U2, qml.U3)


def _in_torch(operations: Sequence[Operator]) -> list[Operator]:
    """The same gates, in forms whose matrices PennyLane gets right from tensors."""

    def is_sound(op: Operator) -> bool:
        # A product drops imaginary parts, and a power picks its root by `requires_grad`.
        if isinstance(op, Prod | Pow):
            return not any(map(torch.is_tensor, op.data))
        return is_sound(op.base) if isinstance(op, Adjoint | Controlled) else True

    def parts(op: Operator) -> list[Operator] | None:
        try:
            return parts_of(op)
        except UnsupportedError:
            return None

    def uniform(op: Operator) -> Operator:  # these fail on a mixture of floats and tensors
        if isinstance(op, _ROTATIONS) and any(map(torch.is_tensor, op.data)):
            return with_replaced(op, lambda angle: torch.as_tensor(angle, dtype=torch.float64))
        return op

    return list(map(uniform, decompose(operations, is_sound, parts)))


def execute_exactly(
    qnode: qml.QNode, tape: QuantumScript, wires: Sequence[Hashable], pure: bool = False
) -> list[Any]:
    """A result for each measurement, without shots, and by backpropagation where that can be."""
    tapes, combine = exact_transforms(qnode)([expendable(tape)])
    if not is_transformed_device(qnode.device):  # whose transform must see the gates as written
        tapes = [each.copy(operations=_in_torch(each.operations)) for each in tapes]
    kinds = {type(op) for each in (tape, *tapes) for op in each.operations}
    noisy = any(issubclass(kind, Channel | qml.QubitDensityMatrix) for kind in kinds)
    if isinstance(tape.measurements[0], StateMP):
        _check_has_state(qnode.device, len(tapes))
    if pure:
        _check_is_pure(qnode.device, noisy, MidMeasure in kinds)
    device, method = exact_device(qnode, wires, noisy, MidMeasure in kinds, pure)
    parameters = [p for p in tape.get_parameters(trainable_only=False) if torch.is_tensor(p)]
    if method != "backprop" and any(map(is_batched, parameters)):
        raise UntraceableError("the device takes no batch")
    # Backpropagation keeps the state before each gate that it differentiates.
    keeps_states = method == "backprop" and torch.is_grad_enabled()
    n_kept = sum(p.requires_grad for p in parameters) if keeps_states else 0
    check_states_fit(len(wires), noisy or isinstance(device, DefaultMixed), n_kept)
    mode = qnode.execute_kwargs["postselect_mode"]
    with smooth_probabilities():
        found = qml.execute(tapes, device, method, interface="torch", postselect_mode=mode)
    (results,) = combine(found)
    return list(results) if len(tape.measurements) > 1 else [results]


def _check_has_state(device: qml.devices.Device, n_tapes: int) -> None:
    if not holds_qubits(device):
        raise NotApplicableError(f"this needs qubits, but the device is {device.name}")
    if n_tapes != 1:
        raise NotApplicableError(
            f"this needs one state for a row, but the QNode's transforms run {n_tapes} circuits"
        )


def _check_is_pure(device: qml.devices.Device, noisy: bool, midway: bool) -> None:
    causes = {
        "noise": noisy,
        "a measurement midway": midway,
        "a transformed device, which may add noise": is_transformed_device(device)
        and not isinstance(device, DefaultQubit),
    }
    for cause in filter(causes.get, causes):
        raise NotApplicableError(f"this needs pure states, but the circuit has {cause}")


class PennyLaneBatch(Batch):
    """`first` is the recording of one of the request's rows."""

    def __init__(self, request: Request, reason: str, first: Recording) -> None:
        self.request, self.returned = request, first.returned
        self.wires = used_wires(first.tape) if request.wires is None else request.wires
        self._backend = _GENERAL._replace(description=f"{_GENERAL.description}, as {reason}")

    @property
    def backend(self) -> Backend:
        return self._backend

    def _execute(
        self, measure: Callable[[QuantumScript], list[MeasurementProcess]], pure: bool = False
    ) -> list[Tensor]:
        """Each measurement's results, as (n_rows, entries)."""

        def results(row: Row) -> list[Tensor]:
            tape = record_steadily(self.request.function, row)[0].tape
            tape = QuantumScript(tape.operations, measure(tape))
            found = execute_exactly(self.request.qnode, tape, self.wires, pure)
            return [torch.as_tensor(result).cpu().reshape(-1) for result in found]

        n_rows = self.request.n_rows
        if self._backend.why_row_by_row is None:
            try:
                found, _ = for_each_row(results, self.request.copies())
                return [result.expand(n_rows, -1) for result in found]
            except UntraceableError as error:
                self._backend = self._backend._replace(why_row_by_row=str(error))
        rows = (self.request.rows(slice(row, row + 1)).first_row() for row in range(n_rows))
        return list(map(torch.stack, zip(*map(results, rows), strict=True)))

    def outputs(self) -> Tensor:
        def measure(tape: QuantumScript) -> list[MeasurementProcess]:
            check_real_outputs(tape.measurements)
            return [for_backpropagation(m, self.wires) for m in tape.measurements]

        return side_by_side(self._execute(measure), self.request.n_rows)

    def states(self) -> Tensor:
        return self._execute(lambda _: [StateMP()], pure=True)[0].to(torch.complex128)

    def density_matrices(self) -> Tensor:
        (flat,) = self._execute(lambda _: [qml.density_matrix(self.wires)])
        return flat.to(torch.complex128).reshape(len(flat), 2 ** len(self.wires), -1)


class DeviceBatch(Batch):
    """A tape a row, with the QNode's own device, shots and differentiation method."""

    @property
    def backend(self) -> Backend:
        return _GENERAL._replace(description=f"{_GENERAL.description}, on the layer's own device")

    def __init__(self, request: Request) -> None:
        self.request = request
        self._tapes = []
        for index in range(request.n_rows):
            tape, self.returned = request.function(
                request.rows(slice(index, index + 1)).first_row()
            )
            trainable = qml.math.get_trainable_indices(tape.get_parameters(trainable_only=False))
            self._tapes.append(tape.copy(shots=request.qnode.shots, trainable_params=trainable))
        self.wires = used_wires(tape) if request.wires is None else request.wires
        if any(isinstance(m, CountsMP) for m in tape.measurements):
            raise NotApplicableError("counts are not a tensor; return probs or sample instead")
        if request.qnode.shots.has_partitioned_shots:
            self.returned = (self.returned,) * request.qnode.shots.num_copies

    def outputs(self) -> Tensor:
        qnode = self.request.qnode
        if is_stock_simulator(qnode.device):
            check_states_fit(len(self.wires), isinstance(qnode.device, DefaultMixed))
        results = qml.execute(
            self._tapes,
            qnode.device,
            diff_method=qnode.diff_method,
            interface="torch",
            transform_program=qnode.compile_pipeline,
            gradient_kwargs=qnode.gradient_kwargs,
            **qnode.execute_kwargs,
        )
        return torch.cat([side_by_side(qml.pytrees.flatten(r)[0], 1) for r in results])

    def states(self) -> Tensor:
        raise NotApplicableError("a device that samples gives no states")

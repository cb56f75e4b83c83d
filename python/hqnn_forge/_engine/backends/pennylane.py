"""The general path: ordinary PennyLane execution, broadcast over the rows where it can be."""

from collections.abc import Sequence

import pennylane as qml
import torch
from pennylane.devices import DefaultMixed, DefaultQubit
from pennylane.measurements import CountsMP, MeasurementProcess, StateMP
from pennylane.operation import Channel, Operator
from pennylane.ops import MidMeasure
from pennylane.ops.qubit.attributes import supports_broadcasting
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.trace.decomposition import (
    UnsupportedError,
    decompose,
    is_given_matrix,
    parameters_of,
)
from hqnn_forge._engine.trace.devices import (
    exact_device,
    exact_transforms,
    holds_qubits,
    is_stock_simulator,
    is_transformed_device,
    takes_batches,
)
from hqnn_forge._engine.trace.tapes import record, used_wires
from hqnn_forge._engine.trace.tracing import (
    ROTATIONS,
    bound_operations,
    trace,
    varies,
    with_parameters,
)
from hqnn_forge._tensors import is_wrapped

from .batch import Batch, NotApplicableError, Request, check_states_fit
from .measuring import check_real_outputs, for_backpropagation, side_by_side, smooth_probabilities


def _is_differentiated(op: Operator) -> bool:
    return torch.is_grad_enabled() and any(getattr(p, "requires_grad", False) for p in op.data)


def takes_a_batch(op: Operator) -> bool:
    """Whether PennyLane's simulators broadcast the gate, and keep its gradient in torch."""
    # IsingXY's matrix leaves for NumPy, and default.mixed detaches a batch of phase shifts.
    faulty = isinstance(op, qml.IsingXY | qml.PhaseShift | qml.U1 | qml.U2 | qml.U3)
    return not faulty and (op in supports_broadcasting or isinstance(op, qml.GlobalPhase))


def transformed(qnode: qml.QNode, tape: QuantumScript) -> QuantumScript:
    """A row's tape after the QNode's transforms, if these change only its operations."""
    tapes, combine = exact_transforms(qnode)([tape])
    result = object()
    untouched = len(tapes) == 1 and tapes[0].measurements == tape.measurements
    if not (untouched and combine([result])[0] is result):
        raise UnsupportedError("a transform of the QNode changes what is measured")
    return tapes[0]


def broadcast_operations(qnode: qml.QNode, tape: QuantumScript) -> list[Operator]:
    """A row's operations after the QNode's transforms, as gates that take a batch of angles."""
    if not takes_batches(qnode.device):
        raise UnsupportedError("the device takes no batch")

    def broadcasts(op: Operator) -> bool:
        if isinstance(op, MidMeasure):
            raise UnsupportedError("the circuit measures midway")
        if takes_a_batch(op) or not any(isinstance(p, Tensor) for p in parameters_of(op)):
            return True
        if isinstance(op, Channel):
            return not any(is_wrapped(p) for p in op.data if isinstance(p, Tensor))
        # A device's transform has to see the gates as written.
        if is_transformed_device(qnode.device) or (
            is_given_matrix(op) and any(map(varies, op.data))
        ):
            raise UnsupportedError(f"{op.name} takes no batch")
        return False

    return decompose(transformed(qnode, tape).operations, broadcasts)


class PennyLaneBatch(Batch):
    """One tape, for a single row or broadcast over several."""

    def __init__(self, request: Request, reason: str) -> None:
        self.request, self.path = request, f"general: PennyLane, as {reason}"
        qnode = request.qnode
        if request.n_rows == 1:
            row = {name: value[0].clone() for name, value in request.arguments.items()}
            tape, self.returned = record(qnode, row)
            operations = [
                with_parameters(op, op.data) if isinstance(op, ROTATIONS) else op
                for op in tape.operations
            ]
            self._transforms = exact_transforms(qnode)
        else:
            traced = trace(request, broadcast_operations)
            tape, self.returned = traced.tape, traced.returned
            operations = bound_operations(traced, traced.tables)
            self._transforms = qml.CompilePipeline()
        self.wires = used_wires(tape) if request.wires is None else request.wires
        self._operations, self._measurements = operations, tape.measurements
        self._midway = any(isinstance(op, MidMeasure) for op in tape.operations)

    def _execute(self, measurements: Sequence[MeasurementProcess], pure: bool) -> list[Tensor]:
        tape = QuantumScript(self._operations, measurements)
        tapes, combine = self._transforms([tape])
        kinds = {type(op) for t in tapes for op in t.operations}
        noisy = any(issubclass(kind, Channel | qml.QubitDensityMatrix) for kind in kinds)
        midway = self._midway or MidMeasure in kinds
        if isinstance(measurements[0], StateMP):
            self._check_has_state(len(tapes))
        if pure:
            self._check_is_pure(noisy, midway)
        device, method = exact_device(self.request.qnode, self.wires, noisy, midway, pure)
        # Backpropagation keeps the state before each gate that it differentiates.
        n_kept = sum(map(_is_differentiated, tape.operations)) if method == "backprop" else 0
        check_states_fit(len(self.wires), noisy or isinstance(device, DefaultMixed), n_kept)
        (results,) = combine(
            qml.execute(
                tapes,
                device,
                diff_method=method,
                interface="torch",
                postselect_mode=self.request.qnode.execute_kwargs["postselect_mode"],
            )
        )
        results = results if len(measurements) > 1 else [results]
        n_rows = 1 if tape.batch_size is None else self.request.n_rows
        return [
            torch.as_tensor(r).cpu().reshape(n_rows, -1).expand(self.request.n_rows, -1)
            for r in results
        ]

    def _check_has_state(self, n_tapes: int) -> None:
        device = self.request.qnode.device
        if not holds_qubits(device):
            raise NotApplicableError(f"this needs qubits, but the device is {device.name}")
        if n_tapes != 1:
            raise NotApplicableError(
                f"this needs one state for a row, but the QNode's transforms run {n_tapes} circuits"
            )

    def _check_is_pure(self, noisy: bool, midway: bool) -> None:
        device = self.request.qnode.device
        causes = {
            "noise": noisy,
            "a measurement midway": midway,
            "a transformed device, which may add noise": is_transformed_device(device)
            and not isinstance(device, DefaultQubit),
        }
        for cause in filter(causes.get, causes):
            raise NotApplicableError(f"this needs pure states, but the circuit has {cause}")

    def outputs(self) -> Tensor:
        check_real_outputs(self._measurements)
        measurements = [for_backpropagation(m, self.wires) for m in self._measurements]
        with smooth_probabilities():
            return side_by_side(self._execute(measurements, pure=False), self.request.n_rows)

    def states(self) -> Tensor:
        return self._execute([StateMP()], pure=True)[0].to(torch.complex128)

    def density_matrices(self) -> Tensor:
        (flat,) = self._execute([qml.density_matrix(self.wires)], pure=False)
        return flat.to(torch.complex128).reshape(len(flat), *[2 ** len(self.wires)] * 2)


class DeviceBatch(Batch):
    """A tape a row, with the QNode's own device, shots and differentiation method."""

    path = "general: PennyLane, on the layer's own device"

    def __init__(self, request: Request) -> None:
        self.request = request
        self._tapes = []
        for index in range(request.n_rows):
            row = request.rows(slice(index, index + 1)).arguments
            tape, self.returned = record(request.qnode, {k: v[0].clone() for k, v in row.items()})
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

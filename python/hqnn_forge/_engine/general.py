"""The general path: ordinary PennyLane execution, broadcast over the rows where it can be."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import CountsMP, MeasurementProcess, ProbabilityMP, SampleMP, StateMP
from pennylane.operation import Channel, Operator
from pennylane.ops import MidMeasure
from pennylane.ops.qubit.attributes import supports_broadcasting
from pennylane.tape import QuantumScript
from torch import Tensor

from .._checks import check_fits_in_memory
from .batch import Batch, NotApplicableError, Request
from .devices import backpropagates, exact_device, is_transformed_device, own_transforms
from .tapes import record, used_wires
from .tracing import (
    UnsupportedError,
    bound_operations,
    decompose,
    is_wrapped,
    trace,
    with_parameters,
)


def has_real_outputs(measurements: Sequence[MeasurementProcess]) -> bool:
    return not any(isinstance(m, StateMP | SampleMP | CountsMP) for m in measurements)


def check_real_outputs(measurements: Sequence[MeasurementProcess]) -> None:
    if not has_real_outputs(measurements):
        raise NotApplicableError(
            "the circuit returns states or samples; this needs expectations or probabilities"
        )


def side_by_side(results: Sequence[Any], n_rows: int) -> Tensor:
    return torch.cat([torch.as_tensor(r).real.double().reshape(n_rows, -1) for r in results], dim=1)


def broadcast_operations(qnode: qml.QNode, tape: QuantumScript) -> list[Operator]:
    """A row's operations after the QNode's transforms, as gates that take a batch of angles."""
    if is_transformed_device(qnode.device) and not backpropagates(qnode.device):
        raise UnsupportedError("the device cannot differentiate a batch")
    tapes, combine = own_transforms(qnode)([tape])
    result = object()
    untouched = len(tapes) == 1 and tapes[0].measurements == tape.measurements
    if not (untouched and combine([result])[0] is result):
        raise UnsupportedError("a transform of the QNode changes what is measured")

    def broadcasts(op: Operator) -> bool:
        if isinstance(op, MidMeasure):
            raise UnsupportedError("the circuit measures midway")
        batched = op in supports_broadcasting or isinstance(op, qml.GlobalPhase)
        if batched or not any(isinstance(p, Tensor) for p in op.data):
            return True
        if isinstance(op, Channel):
            return not any(is_wrapped(p) for p in op.data if isinstance(p, Tensor))
        if is_transformed_device(qnode.device):  # its transform has to see the gates as written
            raise UnsupportedError(f"{op.name} takes no batch")
        return False

    return decompose(tapes[0].operations, broadcasts)


class PennyLaneBatch(Batch):
    """One tape, for a single row or broadcast over several."""

    def __init__(self, request: Request, reason: str) -> None:
        self.request, self.path = request, f"general: PennyLane, as {reason}"
        qnode = request.qnode
        if request.n_rows == 1:
            row = {name: value[0].clone() for name, value in request.arguments.items()}
            tape, self.returned = record(qnode, row)
            operations = [
                with_parameters(op, op.data) if op.num_params > 1 else op for op in tape.operations
            ]
            self._transforms = own_transforms(qnode)
        else:
            traced = trace(request, lambda tape: broadcast_operations(qnode, tape))
            tape, self.returned = traced.tape, traced.returned
            operations = bound_operations(traced, traced.tables)
            self._transforms = qml.CompilePipeline()
        self.wires = used_wires(tape) if request.wires is None else request.wires
        self._operations, self._measurements = operations, tape.measurements

    def _execute(self, measurements: Sequence[MeasurementProcess], pure: bool) -> list[Tensor]:
        tape = QuantumScript(self._operations, measurements)
        tapes, combine = self._transforms([tape])
        kinds = {type(op) for t in tapes for op in t.operations}
        noisy = any(issubclass(kind, Channel | qml.QubitDensityMatrix) for kind in kinds)
        midway = MidMeasure in kinds
        if pure and (noisy or midway or is_transformed_device(self.request.qnode.device)):
            cause = (
                "noise" if noisy else "a measurement midway" if midway else "a transformed device"
            )
            raise NotApplicableError(f"this needs pure states, but the circuit has {cause}")
        n_qubits = len(self.wires) * (2 if noisy else 1)
        check_fits_in_memory(
            f"simulating {len(self.wires)} qubits" + " with noise" * noisy,
            4 * 16 * 2**n_qubits,
            "use fewer wires",
        )
        device, method = exact_device(self.request.qnode, self.wires, noisy, midway, pure)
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
        if tape.batch_size not in (None, n_rows) or n_rows < (tape.batch_size or 1):
            raise ValueError("the circuit broadcasts an angle: it must make one circuit of one row")
        return [
            torch.as_tensor(r).reshape(n_rows, -1).expand(self.request.n_rows, -1) for r in results
        ]

    def outputs(self) -> Tensor:
        check_real_outputs(self._measurements)
        measurements = [
            ProbabilityMP(wires=qml.wires.Wires(self.wires))
            if type(m) is ProbabilityMP and not m.wires
            else m
            for m in self._measurements
        ]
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

    def outputs(self) -> Tensor:
        qnode = self.request.qnode
        results = qml.execute(
            self._tapes,
            qnode.device,
            diff_method=qnode.diff_method,
            interface="torch",
            transform_program=qnode.compile_pipeline,
            gradient_kwargs=qnode.gradient_kwargs,
            **qnode.execute_kwargs,
        )
        single = len(self._tapes[0].measurements) == 1
        return torch.cat([side_by_side([r] if single else r, 1) for r in results])

    def states(self) -> Tensor:
        raise NotApplicableError("a device that samples gives no states")

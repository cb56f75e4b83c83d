"""One call of a QNode, with the meaning that PennyLane gives it, on the engine."""

import copy
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import StateMP
from pennylane.ops import Pow
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.measuring import for_backpropagation, has_real_outputs
from hqnn_forge._engine.backends.operation import simulate
from hqnn_forge._engine.backends.pennylane import execute_exactly
from hqnn_forge._engine.backends.simulation import Simulation, sources_of
from hqnn_forge._engine.errors import UnsupportedError
from hqnn_forge._engine.interception import intercepting, pennylane_call
from hqnn_forge._engine.isolation import exclusively
from hqnn_forge._engine.program.gates import NATIVE
from hqnn_forge._engine.trace.devices import (
    backpropagates,
    check_local,
    exact_transforms,
    is_stock_simulator,
    slow_reason,
    transformed,
)
from hqnn_forge._engine.trace.functions import any_state_preparation
from hqnn_forge._engine.trace.outline import Outline
from hqnn_forge._engine.trace.plans import Plan, Plans, Trace, plan_for, state_of, tabulate
from hqnn_forge._engine.trace.tapes import Recording, nested_like, record, used_wires
from hqnn_forge._tensors import is_tracing

_EXACT_METHODS = ("best", "backprop", "adjoint", "device", "parameter-shift", "finite-diff")
MAX_SHOWN_WIRES = 24  # past it, PennyLane may not be able to run the circuit even once
_result_kinds = Plans()


def call_as_pennylane(
    qnode: qml.QNode, args: tuple[Any, ...], kwargs: dict[str, Any], rows: torch.Size | None = None
) -> Any:
    """What ``qnode(*args, **kwargs)`` gives, in the same types. PennyLane runs what we cannot.

    A `TorchLayer` joins a list of results. Given its `rows`, they stay joined where they can.
    """
    with exclusively, intercepting(None):
        if _is_pennylanes_own(qnode) or "shots" in kwargs:
            return pennylane_call(qnode, *args, **kwargs)
        with any_state_preparation(as_pennylane=True):
            recording = record(qnode.func, *args, **kwargs)
        try:
            outline = _outline(qnode, recording.tape)
            _check_same_as_pennylane(qnode, outline)
            outputs, plan = _outputs(qnode, outline)
        except UnsupportedError:
            return _repeat_in_pennylane(qnode, recording)
        if type(recording.returned) is list and outputs.shape[:-1] == rows and outline.tensors:
            return outputs.to(outline.tensors[0].device)
        results = _parted(outputs, plan, outline.tape)
        kinds = _kinds_of_results(qnode, recording, outline, is_in_layer=rows is not None)
    return nested_like(
        recording.returned, [kind(r) for kind, r in zip(kinds, results, strict=True)]
    )


def call_exactly(qnode: qml.QNode, recording: Recording) -> Any:
    """A recorded call's results for a diagnostic: in float64, and without shots."""
    check_local(qnode.device)
    try:
        if reason := slow_reason(qnode.device):
            raise UnsupportedError(reason)
        results = _parted(*_outputs(qnode, _outline(qnode, recording.tape)), recording.tape)
    except UnsupportedError:
        wires = qnode.device.wires or used_wires(recording.tape)
        measurements = [for_backpropagation(m, wires) for m in recording.tape.measurements]
        results = execute_exactly(qnode, recording.tape.copy(measurements=measurements), wires)
    return nested_like(recording.returned, like_pennylane(qnode, recording.tape, results))


def like_pennylane(qnode: qml.QNode, tape: QuantumScript, results: list[Any]) -> list[Any]:
    """The results as tensors beside those of the tape, or as NumPy's if it has none."""
    tensors = [p for p in tape.get_parameters(trainable_only=False) if isinstance(p, Tensor)]
    if not tensors and qnode.interface != "torch":
        return list(map(_to_numpy, results))
    return [torch.as_tensor(r, device=tensors[0].device if tensors else None) for r in results]


def _is_pennylanes_own(qnode: qml.QNode) -> bool:
    """Whether more than the exact results of one tape is asked for."""
    return bool(
        qnode.shots
        or not is_stock_simulator(qnode.device)
        or slow_reason(qnode.device)
        or qnode.diff_method not in _EXACT_METHODS
        or qnode.interface not in ("auto", "torch")
        or qnode.device.tracker.active
        or any(t.is_final_transform or t.classical_cotransform for t in qnode.compile_pipeline)
        or is_tracing()
        or torch.compiler.is_exporting()
        or qml.capture.enabled()
    )


def _outline(qnode: qml.QNode, tape: QuantumScript) -> Outline:
    return Outline(transformed(exact_transforms(qnode), tape))


def _check_same_as_pennylane(qnode: qml.QNode, outline: Outline) -> None:
    """Refuse the tapes on which PennyLane raises, or differs from us on purpose."""
    for op in outline.tape.operations:
        if type(op) in NATIVE:
            continue
        if isinstance(op, qml.operation.Channel) and qnode.device.name != "default.mixed":
            raise UnsupportedError("the device takes no channel")
        if isinstance(op, Pow) and op.z % 1:
            raise UnsupportedError("PennyLane picks a root by whether it is trained")
    if not outline.tensors:
        plain = (int, float, complex, np.generic)
        for value in outline.tape.get_parameters(trainable_only=False):
            if not (isinstance(value, (Tensor, *plain)) or type(value) is np.ndarray):
                raise UnsupportedError("another library may be following the parameters")


def _outputs(qnode: qml.QNode, outline: Outline) -> tuple[Tensor, Plan]:
    """The results side by side, with a batch axis if the tape has one."""
    measurements, declared = outline.tape.measurements, qnode.device.wires
    as_state = len(measurements) == 1 and type(measurements[0]) is StateMP
    as_state &= qnode.device.name != "default.mixed"
    if not (as_state or has_real_outputs(measurements)):
        raise UnsupportedError("the circuit returns states or samples")
    plan, tensors = plan_for(outline, declared and declared.labels)
    if as_state and plan.program.mixed:
        raise UnsupportedError("the circuit returns a mixed state")
    have_rows = [position in plan.batched for position in range(len(tensors))]
    tables, columns = tabulate(plan, tensors, have_rows, outline.numbers)
    state = next(map(torch.atleast_2d, state_of(outline.tape)), None)
    simulation = Simulation(
        plan, columns, None if as_state else measurements, plan.readout, plan.batch_size or 1
    )
    outputs = simulate(simulation, sources_of(Trace(plan, tables, columns, state, measurements)))
    return outputs if plan.batch_size else outputs.squeeze(0), plan


def _parted(outputs: Tensor, plan: Plan, tape: QuantumScript) -> list[Tensor]:
    """A result for each measurement, in the shape that PennyLane gives it.

    Each is a copy, as the caller may change it in place.
    """
    if plan.readout is not None:
        return [part.clone() for part in outputs.unbind(-1)]
    shapes = [m.shape(None, len(plan.wires)) for m in tape.measurements]
    parts = outputs.split([int(np.prod(shape)) for shape in shapes], dim=-1)
    return [(p if shape else p.squeeze(-1)).clone() for p, shape in zip(parts, shapes, strict=True)]


def _repeat_in_pennylane(qnode: qml.QNode, recording: Recording) -> Any:
    """Without a second call of the user's function, which may have effects."""

    def circuit() -> Any:
        for item in recording.tape:
            qml.QueuingManager.append(item)
        return recording.returned

    again = copy.copy(qnode)
    again.func = circuit
    return pennylane_call(again)


def _kinds_of_results(
    qnode: qml.QNode, recording: Recording, outline: Outline, is_in_layer: bool
) -> list[Callable[[Tensor], Any]]:
    """What turns each result into PennyLane's type.

    That is float64 where it backpropagates through tensors, and a layer casts them anyway.
    Otherwise it depends on the device and the gates, so PennyLane runs the circuit once to show it.
    """
    states = state_of(outline.tape)
    is_double = all(state.dtype in (torch.float64, torch.complex128) for state in states)
    is_usual = backpropagates(qnode.device) and qnode.diff_method in ("best", "backprop")
    is_too_wide = len(qnode.device.wires or outline.tape.wires) > MAX_SHOWN_WIRES
    if is_too_wide and not outline.tensors:
        return [_to_numpy] * len(outline.tape.measurements)
    if outline.tensors and (is_in_layer or is_too_wide or (is_double and is_usual)):
        device = outline.tensors[0].device
        return [lambda result: result.to(device)] * len(outline.tape.measurements)
    key: Hashable = (
        outline.key,
        (qnode.device.name, qnode.interface, qnode.diff_method, torch.get_default_dtype()),
        *((type(outline.tape[0].data[0]), s.dtype, s.device) for s in states),
        *((tensor.dtype, tensor.device) for tensor in outline.tensors[:1]),
    )
    if (kinds := _result_kinds.find(key)) is False:
        with torch.no_grad():
            examples = qml.pytrees.flatten(_repeat_in_pennylane(qnode, recording))[0]
        kinds = list(map(_kind_of, examples))
        _result_kinds.keep(key, kinds)
    return kinds  # type: ignore[no-any-return]


def _kind_of(example: Any) -> Callable[[Tensor], Any]:
    if not isinstance(example, Tensor):
        return _to_numpy
    device, dtype = example.device, example.dtype
    return lambda result: result.to(device, dtype)


def _to_numpy(result: Any) -> Any:
    return torch.as_tensor(result).numpy(force=True)[()]

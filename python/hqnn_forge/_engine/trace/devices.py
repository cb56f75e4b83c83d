"""What a QNode's device and transforms allow."""

from collections.abc import Hashable, Sequence
from typing import Any

import pennylane as qml
from pennylane.devices import DefaultMixed, DefaultQubit, Device
from pennylane.tape import QuantumScript

from hqnn_forge._engine.errors import UnsupportedError

_LOCAL_PREFIXES = ("default.", "lightning.", "reference.", "qiskit.aer", "qiskit.basicsim")
# Their exact results are the engine's too. A diagnostic uses that; a model still trains on them.
_OTHER_STATE_VECTORS = ("lightning.kokkos", "lightning.gpu", "lightning.amdgpu")


def _functions(*transforms: Any) -> set[object]:
    return {transform.tape_transform for transform in transforms}


_BATCHING = _functions(qml.transforms.broadcast_expand, qml.batch_input, qml.batch_params)
_REMEASURING = _functions(
    qml.defer_measurements, qml.transforms.split_non_commuting, qml.transforms.split_to_single_terms
)
_NO_TRANSFORMS = qml.CompilePipeline()


def own_transforms(qnode: qml.QNode) -> qml.CompilePipeline:
    """The QNode's transforms, but for those that split a batch, and so do nothing to one row."""
    kept = [t for t in qnode.compile_pipeline if t.tape_transform not in _BATCHING]
    return qml.CompilePipeline(kept)


def exact_transforms(qnode: qml.QNode) -> qml.CompilePipeline:
    """`own_transforms`, but for final ones that only suit the measurements to a device."""
    if all(t.tape_transform in _BATCHING for t in qnode.compile_pipeline):
        return _NO_TRANSFORMS
    kept = list(own_transforms(qnode))
    while kept and kept[-1].tape_transform in _REMEASURING:
        kept.pop()
    return qml.CompilePipeline(kept)


def expendable(tape: QuantumScript) -> QuantumScript:
    """A copy to hand to a transform, as `merge_rotations` empties the tape that it is given."""
    return QuantumScript(list(tape.operations), list(tape.measurements))


def transformed(transforms: qml.CompilePipeline, tape: QuantumScript) -> QuantumScript:
    """The tape after the transforms, if these change only its operations."""
    if not transforms:
        return tape
    with qml.QueuingManager.stop_recording():
        tapes, combine = transforms([expendable(tape)])
    result = object()
    untouched = len(tapes) == 1 and tapes[0].measurements == tape.measurements
    if not (untouched and combine([result])[0] is result):
        raise UnsupportedError("a transform of the QNode changes what is measured")
    return tapes[0]


def is_remote(device: Device) -> bool:
    """Whether it may be hardware. Diagnostics then run its circuits on an ideal simulator."""
    return not device.name.startswith(_LOCAL_PREFIXES)


def is_transformed_device(device: Device) -> bool:
    """Whether the device may do more than its name says. A transformed device is a subclass."""
    kind = type(device)
    if is_remote(device):  # a diagnostic never runs it
        return False
    stock = kind.__module__.startswith(("pennylane.", "pennylane_lightning."))
    return not stock or "<locals>" in kind.__qualname__


def is_transformed(qnode: qml.QNode) -> bool:
    return is_transformed_device(qnode.device) or len(exact_transforms(qnode)) > 0


def is_stock_simulator(device: Device) -> bool:
    """Whether the engine's exact results are all that the device could give without shots."""
    return device.name in ("default.qubit", "lightning.qubit", "default.mixed")


def backpropagates(device: Device) -> bool:
    return isinstance(device, DefaultQubit | DefaultMixed)


def holds_qubits(device: Device) -> bool:
    return "qutrit" not in device.name and "gaussian" not in device.name


def slow_reason(device: Device) -> str | None:
    """Why the device's circuits cannot take the fast path, whatever their gates."""
    if is_remote(device):
        return None
    if is_transformed_device(device):  # noise can hide there
        return "the device is transformed"
    if not (is_stock_simulator(device) or device.name in _OTHER_STATE_VECTORS):
        return f"the device is {device.name}"
    if isinstance(device, DefaultMixed) and device.readout_err:
        return "the device has a readout error"
    return None


def check_local(device: Device) -> None:
    if device.name in ("qiskit.aer", "qiskit.basicsim"):
        backend = getattr(device, "target_device", device).backend
        if getattr(backend.options, "noise_model", None) is not None:
            raise ValueError(
                "a diagnostic cannot see the noise model of a Qiskit device; put that noise on "
                "default.mixed, with qml.add_noise and qml.from_qiskit_noise"
            )
    elif is_remote(device) and not holds_qubits(device):
        raise ValueError(
            f"a diagnostic runs thousands of circuits, so it does not use the device "
            f"{device.name!r}; build the model on a simulator such as default.qutrit"
        )


def exact_device(
    qnode: qml.QNode, wires: Sequence[Hashable], noisy: bool, midway: bool, pure: bool
) -> tuple[Device, str]:
    """A device and a differentiation method that give the QNode's exact results.

    Lightning's adjoint method silently gives zeros for some circuits, so it is never chosen.
    """
    own = qnode.device
    if not holds_qubits(own):
        return own, "best"
    if is_transformed_device(own):
        return own, "backprop" if backpropagates(own) else "parameter-shift"
    declared = None if midway else wires  # deferring a measurement takes a spare wire
    if isinstance(own, DefaultMixed) and not pure:
        return DefaultMixed(declared, seed=None, readout_prob=own.readout_err), "backprop"
    return (DefaultMixed if noisy else DefaultQubit)(declared, seed=None), "backprop"

"""What a QNode's device and transforms allow."""

from collections.abc import Hashable, Sequence

import pennylane as qml
from pennylane.devices import DefaultMixed, DefaultQubit, Device

from .batch import NotApplicableError

_LOCAL_PREFIXES = ("default.", "lightning.", "reference.")


def own_transforms(qnode: qml.QNode) -> qml.CompilePipeline:
    """The QNode's transforms, but for `broadcast_expand`, which does nothing to one row."""
    harmless = qml.transforms.broadcast_expand.tape_transform
    return qml.CompilePipeline(
        [t for t in qnode.compile_pipeline if t.tape_transform is not harmless]
    )


def is_transformed_device(device: Device) -> bool:
    """Whether the device may do more than its name says. A transformed device is a subclass."""
    kind = type(device)
    stock = kind.__module__.startswith(("pennylane.", "pennylane_lightning."))
    return not stock or "<locals>" in kind.__qualname__


def is_transformed(qnode: qml.QNode) -> bool:
    return is_transformed_device(qnode.device) or len(own_transforms(qnode)) > 0


def is_stock_simulator(device: Device) -> bool:
    """Whether the engine's exact results are all that the device could give without shots."""
    return device.name in ("default.qubit", "lightning.qubit", "default.mixed")


def backpropagates(device: Device) -> bool:
    return isinstance(device, DefaultQubit | DefaultMixed)


def slow_reason(qnode: qml.QNode) -> str | None:
    """Why the QNode cannot take the fast path, whatever its gates."""
    if is_transformed(qnode):  # noise can hide there
        return "the QNode or its device is transformed"
    if qnode.device.name not in ("default.qubit", "lightning.qubit"):
        return f"the device is {qnode.device.name}"
    return None


def check_local(device: Device) -> None:
    if not device.name.startswith(_LOCAL_PREFIXES):
        raise ValueError(
            f"a diagnostic runs thousands of circuits, so it does not use the device "
            f"{device.name!r}; build the model on default.qubit, default.mixed or lightning.qubit"
        )


def exact_device(
    qnode: qml.QNode, wires: Sequence[Hashable], noisy: bool, midway: bool, pure: bool
) -> tuple[Device, str]:
    """A device and a differentiation method that give the QNode's exact results.

    Lightning's adjoint method silently gives zeros for some circuits, so it is never chosen.
    """
    own = qnode.device
    if "qutrit" in own.name or "gaussian" in own.name:
        raise NotApplicableError(f"this needs qubits, but the device is {own.name}")
    if is_transformed_device(own):
        return own, "backprop" if backpropagates(own) else "parameter-shift"
    declared = None if midway else wires  # deferring a measurement takes a spare wire
    if isinstance(own, DefaultMixed) and not pure:
        return DefaultMixed(declared, seed=None, readout_prob=own.readout_err), "backprop"
    return (DefaultMixed if noisy else DefaultQubit)(declared, seed=None), "backprop"

"""Lightning's bindings are private, so their first use is checked against known results."""

import functools
import itertools
import warnings

import numpy as np

from hqnn_forge._engine.program.gates import NATIVE, Step, compile_steps
from hqnn_forge._engine.program.program import Gate, Program

from .jobs import Job


@functools.cache
def lightning_fault() -> str | None:
    """Why Lightning's private bindings cannot be used, if they fail on a known circuit."""
    if fault := _self_test():
        warnings.warn(f"{fault}, so circuits run far slower", RuntimeWarning, stacklevel=2)
    return fault


def _self_test() -> str | None:
    steps = (Step("RY", (0,)), Step("CNOT", (0, 1)), Step("RZ", (1,), inverse=True))
    angles = np.array([[0.3, 0.5], [1.1, 0.5]])
    states = np.zeros((2, 4), complex)
    try:
        Job(compile_steps(steps, 2), 2, 2, [angles], [(0, 0), (0, 1)], None).run(states=states)
        gates_agree = _every_gate_agrees()
    except Exception as error:
        return f"this Lightning has other bindings ({type(error).__name__})"
    half = angles[:, :1] / 2
    expected = np.cos(half) * [np.exp(0.25j), 0, 0, 0] + np.sin(half) * [0, 0, 0, np.exp(-0.25j)]
    agrees = gates_agree and np.allclose(states, expected)
    return None if agrees else "this Lightning has other conventions"


def _every_gate_agrees() -> bool:
    """Runs each method that a program may call, and its inverse, against PennyLane's matrices."""
    rng = np.random.default_rng(0)
    state, angles = rng.normal(size=(1, 32)).view(complex), rng.uniform(0.2, 1.2, 6)
    unitary = np.linalg.qr(state.reshape(4, 4)).Q
    gates, expected = [], state.reshape(2, 2, 2, 2)
    for inverse, (kind, name) in itertools.product(
        [0, 1], [*NATIVE.items(), (None, "applyMatrix")]
    ):
        slots = range(3 * inverse, 3 * inverse + (kind.num_params if kind else 0))
        n_wires = {"GlobalPhase": [1], "MultiRZ": [3]}.get(name, [])  # the others know their own
        matrix = kind.compute_matrix(*angles[slots], *n_wires) if kind else unitary
        axes = range(len(matrix).bit_length() - 1)
        wires = tuple(rng.permutation(4)[axes].tolist())
        gates.append(Gate(name, wires, bool(inverse), None if kind else matrix.ravel(), slots))
        moved = np.moveaxis(expected, wires, axes)
        turned = (matrix.conj().T if inverse else matrix) @ moved.reshape(len(matrix), -1)
        expected = np.moveaxis(turned.reshape(moved.shape), axes, wires)
    found, columns = np.zeros_like(state), [(0, slot) for slot in range(6)]
    Job(Program(4, False, 6, [], gates, []), 1, 1, [angles[None]], columns, state).run(states=found)
    return np.allclose(found, expected.ravel())

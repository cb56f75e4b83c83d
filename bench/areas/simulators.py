"""One core, beside the fastest simulators that we know, two of them written by hand for this one
circuit: RY of an input on each wire, then four layers of Rot and a ring of CNOTs.
"""

import pickle
import subprocess
from functools import cache, partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import Case, Rival, Timed, best_time, duration
from bench.results import ROOT
from bench.simulators.in_jax import in_tensorcircuit, jax_by_hand, pennylane_jax
from bench.simulators.in_numpy import numpy_by_hand
from bench.simulators.task import N_LAYERS, Task
from bench.subjects import angle_draws
from hqnn_forge import as_layer, diagnostics, kernels

CATALYST_PYTHON = ROOT / "build" / "catalyst-env" / "bin" / "python"
NAMES = {"step": "Training step", "variance": "`gradient_variance`", "states": "`encoded_states`"}
SIZES = [("step", 4, 32), ("step", 4, 256), ("step", 8, 256), ("step", 12, 32), ("step", 16, 8)]
SIZES += [("variance", 8, 2048), ("variance", 18, 8), ("states", 12, 2048)]
WITHIN_LIMIT = 4


def ours_and_task(kind, n_qubits, n_rows):
    wires, rng = range(n_qubits), np.random.default_rng(0)

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires, rotation="Y")
        qml.StronglyEntanglingLayers(weights, wires, ranges=[1] * N_LAYERS)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    shapes = {"weights": (N_LAYERS, n_qubits, 3)}
    layer = as_layer(circuit, shapes, n_features=n_qubits, static=True)
    x, head, y = (rng.uniform(-3, 3, shape) for shape in [(n_rows, n_qubits), n_qubits, n_rows])
    if kind == "variance":
        task = Task(kind, *angle_draws(layer, n_rows), np.eye(n_qubits)[0], y)
        return (
            lambda: diagnostics.gradient_variance(layer, n_rows, method="simulate").per_parameter,
            task,
        )
    task = Task(kind, x, layer.double().weights.numpy(force=True), head, y)
    if kind == "states":
        return partial(kernels.encoded_states, x, layer), task
    inputs, head, y = torch.tensor(x, requires_grad=True), torch.tensor(head), torch.tensor(y)

    def step():
        loss = (layer(inputs) @ head - y).square().sum()
        by_weights, by_inputs = torch.autograd.grad(loss, [layer.weights, inputs])
        return np.concatenate([loss.item(), by_weights.numpy(), by_inputs.numpy()], axis=None)

    return step, task


def in_catalyst(task):
    command = [CATALYST_PYTHON, "-E", "-m", "bench.simulators.in_catalyst"]
    return cache(
        lambda: Timed(*pickle.loads(subprocess.check_output(command, input=pickle.dumps(task))))
    )


def case(kind, n_qubits, n_rows):
    ours, task = ours_and_task(kind, n_qubits, n_rows)
    rivals = {
        "NumPy by hand": numpy_by_hand,
        "JAX by hand": jax_by_hand,
        "PennyLane-JAX": pennylane_jax,
        "TensorCircuit": in_tensorcircuit,
        "Catalyst": in_catalyst,
    }
    goals = dict.fromkeys(rivals, 2)
    if n_qubits < 8:  # most of our time is then torch's and Python's
        goals = {"PennyLane-JAX": 1 if n_rows >= 256 else round(1 / 1.5, 2)}
    ways = [Rival({name: make(task)}, goals.get(name)) for name, make in rivals.items()]
    return Case(work_of(kind, n_qubits, n_rows), ours, ways, {"rtol": 1e-7, "atol": 1e-9})


def work_of(kind, n_qubits, n_rows):
    return f"{NAMES[kind]}, {n_qubits} qubits, {n_rows:,} rows, one core"


def cases():
    for size in SIZES:
        yield case(*size)


def multiply_adds(kind, n_qubits, n_rows):
    """A one-wire matrix takes 8 for an amplitude, and the inner products for its slopes take 4.

    The first layer is a product state, CNOTs only move amplitudes, and nothing is computed twice.
    """
    forward, slopes = 8 * (N_LAYERS - 1), 4 * N_LAYERS
    return (forward if kind == "states" else 2 * forward + slopes) * n_qubits * n_rows << n_qubits


def notes():
    side = np.ones((1024, 1024))
    rate = len(side) ** 3 / best_time(lambda: side @ side)[1]
    yield (
        f"The arithmetic limit is a row's multiply-adds at the rate of a large matrix product, "
        f"{rate / 1e9:.0f} billion a second. A step's goal is {WITHIN_LIMIT}x the limit."
    )
    yield from ["", "| Work | Limit | Ours, in limits |", "|---|--:|--:|"]
    for size in (size for size in SIZES if size[1] >= 8):
        limit, seconds = multiply_adds(*size) / rate, best_time(ours_and_task(*size)[0])[1]
        yield f"| {work_of(*size)} | {duration(limit)} | {seconds / limit:.1f}x |"

"""Training the paper's Ising circuit, its kernels, and the classifier and studies built on them."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import nnls

from bench import workflows
from bench.harness import SMALL_CALL, Case, Rival, partly
from bench.rivals import in_chunks, jax, qnode
from hqnn_forge import kernels, study
from hqnn_forge.datasets import gaussian_xor_mixture
from hqnn_forge.encoding import IsingEncodingLayer

N_ROWS, N_STEPS = 32, 64
GRID = [(3, 10, 1000), (4, 10, 1000), (7, 4, 64), (9, 20, 40)]  # qubits, layers, epochs
XOR_GRIDS = {
    f"6 runs of {features}×{layers}, {epochs:,} epochs": {
        "features": [features], "noise": [0.1], "layers": [layers], "repeats": 6, "epochs": epochs
    }
    for features, layers, epochs in [(3, 5, 200), (5, 10, 1000)]
}  # fmt: skip
XOR_METHODS = ["path", "unthinned_path", "final_tangent", "untrained_tangent"]
XOR_METHODS = [f"{method}_kernel" for method in XOR_METHODS]
CONTEST_METHODS = [XOR_METHODS[0], *XOR_METHODS[2:], "rbf_svm"]
# Adam amplifies rounding errors, so only the first epochs of two trainings can be compared, and
# the accuracies that they end in only roughly.
COMPARED_EPOCHS = 10
ROUGHLY = {"rtol": 0, "atol": 0.1}
TOLERANCE = {"rtol": 0, "atol": 1e-5}  # a Lightning QNode gives torch float32 derivatives


def jax_circuits(layer):
    """A deep circuit takes minutes to compile as one QNode, and a narrow one is slower scanned."""
    ways = {}
    if layer.n_layers <= 10:
        ways["JAX"] = workflows.whole_circuit(layer.n_qubits)
    if layer.n_qubits > 4:
        ways["JAX, layers scanned"] = workflows.scanned_circuit(layer.n_qubits)
    return ways


def training_case(layer, circuits, X, y, start, epochs):
    plain = qnode(layer, "lightning.qubit", diff_method="adjoint", device_vjp=True)

    def ours(epochs):
        layer.qlayer.weights.data = torch.tensor(start)
        return kernels.train_path(layer, X, y, epochs=epochs).weights[:COMPARED_EPOCHS]

    def with_jax(circuit, epochs):
        path = np.asarray(workflows.train(circuit, X, y, start, epochs))
        return path[:COMPARED_EPOCHS].reshape(COMPARED_EPOCHS, -1)

    def one_epoch(_):
        weights = torch.tensor(start, requires_grad=True)
        optimizer = torch.optim.Adam([weights], lr=workflows.LR)
        outputs = torch.stack([plain(x, weights)[0] for x in torch.tensor(X)])
        ((1 + torch.tensor(y) * outputs) / 2).log().neg().mean().backward()
        optimizer.step()
        return np.stack([start.ravel(), weights.detach().numpy().ravel()])

    ways = {name: partial(with_jax, circuit) for name, circuit in circuits.items()}
    goal = 2 if layer.n_qubits < 5 else 3 if layer.n_qubits < 8 else 4
    rivals = [partly(ways, goal, ours, epochs // 4, epochs)]
    if layer.n_qubits == 4:
        rivals.append(partly({"QNode loop": one_epoch}, 100, ours, 1, epochs))
    work = f"`train_path`, {layer.n_qubits}×{layer.n_layers}, {len(X)} rows, {epochs:,} epochs"
    return Case(work, partial(ours, epochs), rivals, TOLERANCE)


def jax_jacobians(circuit, X):
    """As many steps at a time as keeps JAX's arrays in the cache."""
    by_rows = partial(jax.vmap(jax.grad(circuit, argnums=1), (0, None)), X)
    jitted = in_chunks(by_rows, X.shape[1] + len(X).bit_length() - 1)
    return lambda steps: np.asarray(jitted(steps)).reshape(len(steps), len(X), -1)


def best_mixture(J, y):
    centred = J - J.mean(axis=1, keepdims=True)
    weights, _ = nnls((centred @ centred.mT).reshape(len(J), -1).T, np.outer(y, y).ravel())
    return weights / weights.sum()


def kernel_cases(layer, circuits, X, y, steps):
    name = f"{layer.n_qubits}×{layer.n_layers}"
    jacobians = {name: jax_jacobians(circuit, X) for name, circuit in circuits.items()}
    plain = qnode(layer, "lightning.qubit", diff_method="adjoint", device_vjp=True)

    def path(count):
        return kernels.WeightPath(steps[:count].reshape(count, -1))

    def ours(count):
        return kernels.path_kernel(layer, path(count), X)

    def with_jax(jacobian, count):
        J = jacobian(steps[:count]).swapaxes(0, 1).reshape(len(X), -1)
        return J @ J.T / count

    def looped(step, rows):
        weights = torch.tensor(step, requires_grad=True)
        slopes = [torch.autograd.grad(plain(x, weights)[0], weights)[0] for x in torch.tensor(rows)]
        return (J := torch.stack(slopes).flatten(1)) @ J.T

    def case(count, *others):
        ways = {name: partial(with_jax, jacobian) for name, jacobian in jacobians.items()}
        rivals = [partly(ways, 5, ours, N_STEPS if layer.n_qubits < 7 else 8, count), *others]
        work = f"`path_kernel`, {name}, {len(X)} rows, {count} steps"
        return Case(work, partial(ours, count), rivals, TOLERANCE)

    if layer.n_qubits != 4:
        yield case(N_STEPS)
        return
    yield case(
        N_STEPS, partly({"QNode loop": lambda _: looped(steps[0], X)}, 100, ours, 1, N_STEPS)
    )
    yield case(10 * N_STEPS)
    ways = {n: lambda f=f: best_mixture(f(steps[:N_STEPS]), y) for n, f in jacobians.items()}
    yield Case(
        f"`alignment_weights`, {name}, {len(X)} rows, {N_STEPS} steps",
        partial(kernels.alignment_weights, layer, path(N_STEPS), X, y),
        [Rival(ways, 2)],
    )

    layer.qlayer.weights.data = torch.tensor(steps[0])
    loop = Rival({"QNode loop": partial(looped, steps[0], X[:4])}, None)
    tiny = partial(kernels.tangent_kernel, layer, X[:4])
    yield Case(f"`tangent_kernel`, {name}, 4 rows", tiny, [loop], TOLERANCE, SMALL_CALL)
    many = gaussian_xor_mixture(2048, layer.n_qubits)[0]
    jacobian = jax_jacobians(circuits["JAX"], many)
    ways = {"JAX": lambda: (J := jacobian(steps[:1])[0]) @ J.T}
    usual = partial(kernels.tangent_kernel, layer, many)
    yield Case(f"`tangent_kernel`, {name}, {len(many):,} rows", usual, [Rival(ways, 2)])


def xor_table(folder, n_rows=60):
    X, y = gaussian_xor_mixture(n_rows, 3, n_informative=3)
    file = Path(folder, "xor.csv")
    np.savetxt(file, np.c_[X, y], ["%.17g"] * 3 + ["%d"], ",", header="a,b,c,label", comments="")
    return file, X, y


def classifier_case(X, y, n_train=48, epochs=200):
    def fitted():
        classifier = kernels.PathKernelClassifier(epochs=epochs, random_state=0)
        return classifier.fit(X[:n_train], y[:n_train])

    start = fitted().paths_[0].weights[0].numpy().reshape(10, 2, -1)
    run = partial(
        workflows.svm_accuracies, workflows.whole_circuit, X, 1.0 * y, n_train, start, epochs
    )
    return Case(
        f"`PathKernelClassifier`, fit and score, 3×10, {len(X)} rows, {epochs} epochs",
        lambda: [fitted().score(X[n_train:], y[n_train:])],
        [Rival({"JAX and scikit-learn": lambda: run(lambda path: [workflows.thinned(path)])}, 2)],
        ROUGHLY,
    )


def study_cases(folder):
    file, X, y = xor_table(folder)

    def contest():
        accuracies = study.kernel_contest(X, y).accuracies
        return [accuracies[method].mean for method in CONTEST_METHODS]

    def xor_study(grid):
        results = study.xor_study(tempfile.mkdtemp(dir=folder), study.XorGrid(**grid), n_jobs=1)
        return results.groupby("method")["test_accuracy"].mean()[XOR_METHODS]

    yield classifier_case(X, y)
    rival = Rival(
        {"JAX and scikit-learn": partial(workflows.contest, file, workflows.whole_circuit)}, 2
    )
    yield Case(f"`kernel_contest`, {len(X)} × 3", contest, [rival], ROUGHLY)
    for name, grid in XOR_GRIDS.items():
        theirs = partial(workflows.xor_study, json.dumps(grid), workflows.whole_circuit)
        rival = Rival({"JAX, with no figures": theirs}, 2)
        yield Case(f"`xor_study`, {name}", partial(xor_study, grid), [rival], ROUGHLY)


def cases():
    rng = np.random.default_rng(0)
    for n_qubits, n_layers, epochs in GRID:
        layer = IsingEncodingLayer(n_qubits, n_layers).double()
        given = layer, jax_circuits(layer), *gaussian_xor_mixture(N_ROWS, n_qubits)
        steps = rng.normal(size=(10 * N_STEPS, n_layers, 2))
        yield training_case(*given, steps[0], epochs)
        yield from kernel_cases(*given, steps)
    with tempfile.TemporaryDirectory() as folder:
        yield from study_cases(folder)

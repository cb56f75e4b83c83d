"""Fisher information, effective dimension and the Fourier spectrum."""

import math
from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import SMALL_CALL, Case, Rival, partly
from bench.rivals import first_z, in_chunks, jax, jax_goal, jnp, on_jax, qnode, quantum_fisher
from bench.subjects import N_CIRCUITS, angle_draws, rows_for, subject, weights_of
from hqnn_forge import diagnostics
from hqnn_forge.models import HybridBinaryClassifier

N_DRAWS = 16
N_ROWS = N_CIRCUITS // N_DRAWS
RADIUS = 0.5
TOLERANCE = {"rtol": 1e-5, "atol": 1e-8}


def mean_spectrum(scores, n_draws):
    S = np.asarray(scores).reshape(n_draws, -1, scores.shape[-1])
    values = np.linalg.eigvalsh(S.mT @ S if S.shape[1] > S.shape[2] else S @ S.mT)[:, ::-1]
    values = np.pad(values, [(0, 0), (0, S.shape[2] - values.shape[1])])
    return values.mean(axis=0) / values.mean()


def our_spectrum(model, X, n_draws, **options):
    result = diagnostics.effective_dimension(
        model, X, n_data=1000, n_theta_samples=n_draws, **options
    )
    return result.mean_normalized_spectrum


def ball(centre):
    """Uniform draws within `RADIUS` of `centre`."""
    generator = torch.Generator().manual_seed(0)
    normal = torch.randn(N_DRAWS, len(centre) + 2, dtype=torch.float64, generator=generator)
    return centre + RADIUS * (normal / normal.norm(dim=1, keepdim=True))[:, :-2].numpy()


def fisher_cases(kind, n_qubits, n_layers):
    layer, name = subject(kind, n_qubits, n_layers)
    weights, X = weights_of(layer), rows_for(layer, 10 * N_CIRCUITS)
    circuit = on_jax(layer)
    jacobian = jax.jacrev(lambda x, w: circuit(x, w.reshape(weights.shape)), argnums=1)
    jacobians = in_chunks(jacobian, n_qubits + 2)
    one = qnode(layer, "lightning.qubit", interface="autograd", diff_method="adjoint")
    one_jacobian = qml.jacobian(lambda x, w: qml.numpy.stack(one(x, w)), argnums=1)

    def gram(J):
        rows = np.reshape(J, (-1, weights.size))
        return rows.T @ rows / len(J)

    def ours(count):
        return diagnostics.fisher_information_matrix(layer, X[:count]).matrix

    def matrix_case(count, rivals, limit=None):
        work = f"`fisher_information_matrix`, {name}, {count:,} rows"
        return Case(work, partial(ours, count), rivals, TOLERANCE, limit)

    def with_jax(count):
        return gram(np.asarray(jacobians(X[:count], np.tile(weights.ravel(), (count, 1)))))

    def spectrum(draws):
        W = draws().reshape(N_DRAWS, -1).repeat(N_ROWS, axis=0)
        return mean_spectrum(jacobians(np.tile(X[:N_ROWS], (N_DRAWS, 1)), W), N_DRAWS)

    def dimension_case(option, draws, **options):
        return Case(
            f"`effective_dimension{option}`, {name}, {N_DRAWS} draws × {N_ROWS} rows",
            partial(our_spectrum, layer, X[:N_ROWS], N_DRAWS, **options),
            [Rival({"JAX": partial(spectrum, draws)}, jax_goal(n_qubits))],
            TOLERANCE,
        )

    loop = {"QNode loop": lambda count: gram([one_jacobian(x, weights) for x in X[:count]])}
    beside_jax = partial(partly, {"JAX": with_jax}, 2, ours, N_CIRCUITS)
    beside_loop = partly(loop, 100 if n_qubits <= 6 else 2, ours, 8, N_CIRCUITS)
    yield matrix_case(N_CIRCUITS, [beside_jax(N_CIRCUITS), beside_loop])
    if n_qubits == 4:
        yield matrix_case(4, [partly(loop, None, ours, 4, 4)], SMALL_CALL)
        yield matrix_case(10 * N_CIRCUITS, [beside_jax(10 * N_CIRCUITS)])
        yield Case(
            f"`fisher_information_spectrum`, {name}, {N_CIRCUITS:,} rows",
            partial(diagnostics.fisher_information_spectrum, layer, X[:N_CIRCUITS]),
            [Rival({"JAX": lambda: np.linalg.eigvalsh(with_jax(N_CIRCUITS))[::-1]}, 2)],
        )
        yield dimension_case("(radius=)", partial(ball, weights.ravel()), radius=RADIUS)
    yield dimension_case("", partial(angle_draws, layer, N_DRAWS, with_inputs=False))


def wide_dimension_case(n_qubits):
    """JAX does the first draw alone."""
    layer, name = subject("angle", n_qubits, 2)
    X, shape, circuit = rows_for(layer, N_ROWS), weights_of(layer).shape, on_jax(layer)
    jacobians = in_chunks(jax.jacrev(lambda x, w: circuit(x, w.reshape(shape)), 1), n_qubits + 2)

    def spectrum(n_draws):
        W = angle_draws(layer, n_draws, with_inputs=False).reshape(n_draws, -1)
        return mean_spectrum(jacobians(np.tile(X, (n_draws, 1)), W.repeat(N_ROWS, axis=0)), n_draws)

    ours = partial(our_spectrum, layer, X)
    rival = partly({"JAX": spectrum}, jax_goal(n_qubits), ours, 1, N_DRAWS)
    work = f"`effective_dimension`, {name}, {N_DRAWS} draws × {N_ROWS} rows"
    return Case(work, partial(ours, N_DRAWS), [rival], TOLERANCE)


def hybrid_cases(n_qubits, n_features=30):
    model = HybridBinaryClassifier(n_features, n_qubits, 2, init_seed=0).double()
    X = np.random.default_rng(0).normal(size=(N_CIRCUITS, n_features))
    current = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    shapes = [tensor.shape for tensor in model.parameters()]
    ends = np.cumsum([shape.numel() for shape in shapes])
    circuit = on_jax(model.quantum_layer)

    def logit(x, flat):
        A, a, weights, head, bias = map(jnp.reshape, jnp.split(flat, ends[:-1]), shapes)
        return (head @ circuit(jnp.pi * jnp.tanh(A @ x + a), weights) + bias)[0]

    def score(x, flat):
        value, slope = jax.value_and_grad(logit, argnums=1)(x, flat)
        return slope / (2 * jnp.cosh(value / 2))

    scores = in_chunks(score, n_qubits)

    def matrix(columns):
        S = np.asarray(scores(X, np.tile(current, (len(X), 1))))[:, columns]
        return S.T @ S / len(X)

    def spectrum():
        W = ball(current).repeat(N_ROWS, axis=0)
        return mean_spectrum(scores(np.tile(X[:N_ROWS], (N_DRAWS, 1)), W), N_DRAWS)

    name = f"hybrid {n_qubits}×2"
    for scope, columns in {"quantum": slice(*ends[1:3]), "model": slice(None)}.items():
        yield Case(
            f'`fisher_information_matrix(scope="{scope}")`, {name}, {len(X):,} rows',
            lambda s=scope: diagnostics.fisher_information_matrix(model, X, scope=s).matrix,
            [Rival({"JAX": partial(matrix, columns)}, 2)],
        )
    yield Case(
        f'`effective_dimension(scope="model", radius=)`, {name}, {N_DRAWS} × {N_ROWS}',
        partial(our_spectrum, model, X[:N_ROWS], N_DRAWS, scope="model", radius=RADIUS),
        [Rival({"JAX": spectrum}, 2)],
    )


def quantum_fisher_case(kind, n_qubits, n_layers, n_rows):
    layer, name = subject(kind, n_qubits, n_layers)
    weights, X = weights_of(layer), rows_for(layer, n_rows)
    state = on_jax(layer, qml.state)
    matrices = in_chunks(lambda x: quantum_fisher(partial(state, x), weights), n_qubits + 5)
    builtin = qml.gradients.quantum_fisher(qnode(layer, "default.qubit", first_z))

    def ours(count):
        return diagnostics.quantum_fisher_matrix(layer, X[:count]).matrix

    def with_builtin(_):
        return builtin(X[0], qml.numpy.array(weights)).reshape(weights.size, -1)

    rivals = [partly({"`qml.gradients.quantum_fisher`": with_builtin}, 20, ours, 1, n_rows)]
    if n_rows > 1:
        rivals.append(Rival({"JAX": lambda: np.asarray(matrices(X)).mean(axis=0)}, 2))
    work = f"`quantum_fisher_matrix`, {name}, {n_rows:,} row{'s' * (n_rows > 1)}"
    return Case(work, partial(ours, n_rows), rivals, limit=SMALL_CALL if n_rows == 1 else None)


def fourier_case(n_qubits, n_layers, n_draws=256):
    """The rivals are told the degree, which we find from the circuit."""
    layer, name = subject("re-uploading", n_qubits, n_layers)
    points = np.linspace(0, 2 * math.pi, 2 * n_layers + 1, endpoint=False)
    circuit, plain = on_jax(layer, first_z), qnode(layer, "default.qubit", first_z)

    def magnitudes(x, w):
        values = jax.vmap(lambda point: circuit(x.at[0].set(point), w))(points)
        return jnp.abs(jnp.fft.rfft(values)) / len(points)

    def with_builtin(x, w):
        def along(point):
            return plain(np.column_stack([point[0], np.tile(x[1:], (len(point[0]), 1))]), w)

        found = qml.fourier.coefficients(along, 1, n_layers, use_broadcasting=True)
        return np.abs(found[: n_layers + 1])

    def ours(count):
        spectrum = diagnostics.fourier_spectrum(layer, n_samples=count)
        found = np.zeros(n_layers + 1)
        found[spectrum.frequencies.long()] = spectrum.mean_magnitudes
        return found

    jitted = in_chunks(magnitudes, n_qubits + 3)
    with_jax = {"JAX and FFT": lambda: np.asarray(jitted(*angle_draws(layer, n_draws))).mean(0)}
    loop = {"`qml.fourier`": lambda n: np.mean([*map(with_builtin, *angle_draws(layer, n))], 0)}
    rivals = [Rival(with_jax, 2), partly(loop, 2, ours, 4, n_draws)]
    work = f"`fourier_spectrum`, {name}, {n_draws} draws"
    return Case(work, partial(ours, n_draws), rivals, TOLERANCE)


def cases():
    for shape in ("angle", 4, 2), ("re-uploading", 5, 2), ("angle", 8, 2):
        yield from fisher_cases(*shape)
    yield wide_dimension_case(12)
    for n_qubits in (4, 7):
        yield from hybrid_cases(n_qubits)
    for shape in (
        ("angle", 4, 2, 1),
        ("angle", 4, 2, 256),
        ("IQP", 5, 2, 2048),
        ("Ising", 7, 3, 128),
    ):
        yield quantum_fisher_case(*shape)
    yield fourier_case(3, 4)
    yield fourier_case(7, 3)

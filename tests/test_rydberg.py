import itertools
import json
import math
import pickle
import runpy
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply
from scipy.special import expit

from hqnn_forge.rydberg import DEFAULT_C6, AtomRegister, PulseEncoding, RydbergFeatureMap

OMEGA = 4 * math.pi
RADIUS = AtomRegister.blockade_radius(DEFAULT_C6, OMEGA)


def chain(n_atoms, spacing=RADIUS, **options):
    options = {"c6": DEFAULT_C6, "gamma": 0.0, **options}
    pulse = PulseEncoding(n_atoms, omega=OMEGA)
    return RydbergFeatureMap(AtomRegister.chain(n_atoms, spacing), pulse, **options)


def inputs(n_rows, n_atoms):
    return 2 * np.random.default_rng(n_atoms).normal(size=(n_rows, n_atoms))


def on_each_atom(matrix, n_atoms):
    rows = [[matrix if i == j else np.eye(2) for j in range(n_atoms)] for i in range(n_atoms)]
    return [reduce(sparse.kron, row, sparse.csr_array([[1.0]])).tocsr() for row in rows]


def operators(feature_map, x):
    """The Hamiltonian and the number operators, from Kronecker products."""
    pulse, positions = feature_map.encoding, feature_map.register.positions.numpy()
    numbers = on_each_atom(np.diag([0.0, 1]), len(x))
    H = pulse.omega / 2 * sum(on_each_atom(np.array([[0.0, 1], [1, 0]]), len(x)))
    H -= sum(pulse.delta_max * expit(value) * n for value, n in zip(x, numbers, strict=True))
    for i, j in itertools.combinations(range(len(x)), 2):
        H += feature_map.c6 / math.dist(positions[i], positions[j]) ** 6 * numbers[i] @ numbers[j]
    return H, numbers


def ground_state(size):
    return np.diag(np.eye(size, dtype=complex)[0])


def master_equation(feature_map, x):
    H, numbers = operators(feature_map, x)

    def rate(_, flat):
        rho = flat.reshape(H.shape)
        jumps = sum(n @ rho @ n - (n @ rho + rho @ n) / 2 for n in numbers)
        return (-1j * (H @ rho - rho @ H) + feature_map.gamma * jumps).ravel()

    span, start = (0, feature_map.evolution_time), ground_state(H.shape[0]).ravel()
    return solve_ivp(rate, span, start, "DOP853", rtol=1e-10, atol=1e-12).y[:, -1].reshape(H.shape)


def split_steps(feature_map, x):
    H, _ = operators(feature_map, x)
    dt, index = feature_map.evolution_time / feature_map.n_steps, np.arange(H.shape[0])
    damping = np.exp(-feature_map.gamma * dt / 4) ** np.bitwise_count(index[:, None] ^ index)
    unitary, rho = expm(-1j * dt * H.toarray()), ground_state(len(index))
    for _ in range(feature_map.n_steps):
        rho = damping * (unitary @ (damping * rho) @ unitary.conj().T)
    return rho


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.682325, 0.488053]), ({"gamma": OMEGA, "n_steps": 200}, [0.567978, 0.456709])],
)
def test_reference_values(options, expected):
    np.testing.assert_allclose(chain(2, **options).transform([[0, 1]]), [expected], atol=1e-6)


@pytest.mark.parametrize("n_atoms", [1, 2, 5, 10])
def test_lone_atoms_follow_rabis_formula(n_atoms):
    X = inputs(3, n_atoms)
    rate = np.sqrt(1 + 3 * expit(X) ** 2)
    found = chain(n_atoms, interactions=False).transform(X)
    np.testing.assert_allclose(found, np.sin(np.pi * rate / 2) ** 2 / rate**2, atol=1e-12)


@pytest.mark.parametrize("n_atoms", [1, 2, 3, 4])
def test_steps_converge_to_the_master_equation_at_second_order(n_atoms):
    [x] = inputs(1, n_atoms)
    coarse, fine = (chain(n_atoms, gamma=OMEGA, n_steps=steps) for steps in (200, 2000))
    exact = master_equation(fine, x)
    errors = [np.abs(m.states([x])[0].numpy() - exact).max() for m in (coarse, fine)]
    assert errors[1] < 2e-7
    assert errors[0] / errors[1] == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("spacing", [RADIUS, 2.5], ids=["series", "diagonalised"])
@pytest.mark.parametrize("n_atoms", [3, 4, 7])
def test_dephased_states_match_dense_steps(isa, n_atoms, spacing):
    feature_map, X = chain(n_atoms, spacing, gamma=5.0, n_steps=7), inputs(2, n_atoms)
    expected = [split_steps(feature_map, x) for x in X]
    np.testing.assert_allclose(feature_map.states(X), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("n_atoms", "spacing"), [(3, 2.5), (3, 5), (6, 5), (9, RADIUS)])
def test_pure_states_match_scipy(isa, n_atoms, spacing):
    feature_map, [x] = chain(n_atoms, spacing), inputs(1, n_atoms)
    H, _ = operators(feature_map, x)
    psi = expm_multiply(-1j * feature_map.evolution_time * H, np.eye(2**n_atoms)[0])
    np.testing.assert_allclose(feature_map.states([x])[0], np.outer(psi, psi.conj()), atol=1e-10)


def test_ten_dephasing_atoms_without_interactions_are_independent():
    X, options = inputs(1, 10), {"gamma": 3.0, "n_steps": 4, "interactions": False}
    alone = chain(1, **options).transform(X.T)
    np.testing.assert_allclose(chain(10, **options).transform(X), alone.T, atol=1e-12)


@given(
    n_atoms=st.integers(1, 5),
    spacing=st.floats(4, 15),
    c6=st.sampled_from([DEFAULT_C6, -DEFAULT_C6]),
    gamma=st.sampled_from([0, 0.1, 40]),
    t=st.floats(0, 1),
    delta_max=st.floats(-50, 50),
)
def test_any_ring_matches_dense_steps(n_atoms, spacing, c6, gamma, t, delta_max):
    pulse = PulseEncoding(n_atoms, omega=OMEGA, t=t, delta_max=delta_max)
    ring = AtomRegister.ring(n_atoms, spacing)
    feature_map = RydbergFeatureMap(ring, pulse, c6=c6, gamma=gamma, n_steps=5)
    [x] = 10 * inputs(1, n_atoms)
    np.testing.assert_allclose(feature_map.states([x])[0], split_steps(feature_map, x), atol=1e-10)


@pytest.mark.parametrize("gamma", [0, 4])
def test_features_are_expectations_in_order_whatever_the_chunks(gamma):
    feature_map, X = chain(4, gamma=gamma, n_steps=9, correlations=True), inputs(5, 4)
    _, numbers = operators(feature_map, X[0])
    observables = numbers + [a @ b for a, b in itertools.combinations(numbers, 2)]
    states = feature_map.states(X, chunk_size=2).numpy()
    expected = [[np.trace(o @ rho).real for o in observables] for rho in states]
    assert (feature_map.n_features_in, feature_map.n_features_out) == (4, 10)
    np.testing.assert_allclose(feature_map.transform(X, chunk_size=3), expected, atol=1e-14)
    assert feature_map.transform(X[:0]).shape == (0, 10)


def test_shots_are_one_multinomial_call_a_row():
    feature_map, X = chain(3, gamma=2.0, n_steps=10), inputs(4, 3)
    generator, expected = torch.Generator().manual_seed(1), []
    for rho in feature_map.states(X):
        outcomes = torch.multinomial(rho.diagonal().real, 50, True, generator=generator)
        expected.append([(outcomes >> bit & 1).double().mean() for bit in (2, 1, 0)])
    found = feature_map.transform(X, shots=50, generator=generator.manual_seed(1), chunk_size=3)
    np.testing.assert_allclose(found, expected, atol=1e-15)


@pytest.mark.parametrize("n_atoms", [2, 3, 7])
def test_a_ring_has_equal_sides(n_atoms):
    positions = AtomRegister.ring(n_atoms, 6.0).positions
    np.testing.assert_allclose((positions - positions.roll(1, 0)).norm(dim=1), 6)


def test_config_and_pickle_rebuild_the_map_which_cannot_be_changed():
    original, X = chain(3, gamma=1.0, n_steps=np.int64(8), correlations=True), inputs(2, 3)
    original.register.positions.zero_()
    rebuilt = RydbergFeatureMap(**json.loads(json.dumps(original.get_config())))
    for copy in (rebuilt, pickle.loads(pickle.dumps(original))):
        assert torch.equal(copy.transform(X), original.transform(X))
    with pytest.raises(AttributeError):
        original.gamma = 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: chain(11), ValueError, "at most 10"),
        (lambda: AtomRegister([[0, 0], [1, 0], [0, 0]]), ValueError, "0 and 2 coincide"),
        (lambda: AtomRegister([[0, math.nan]]), ValueError, "positions must be finite"),
        (lambda: chain(2, 1e-60), ValueError, "must be finite"),
        (lambda: PulseEncoding(2, omega=0), ValueError, "omega must be above 0"),
        (lambda: chain(2, gamma=-1), ValueError, "gamma must be at least 0"),
        (lambda: chain(2, gamma=1), ValueError, "needs n_steps"),
        (lambda: chain(2, correlations=1), TypeError, "correlations"),
        (lambda: chain(2).transform([[1, 2, 3]]), ValueError, r"shape \(n, 2\)"),
        (lambda: chain(2).transform([[1, math.inf]]), ValueError, "X must be finite"),
        (lambda: chain(2).transform([[1j, 0]]), TypeError, "real"),
        (lambda: chain(2).states([[True, False]]), TypeError, "real"),
        (lambda: chain(2).transform([[1, 2]], shots=5), ValueError, "needs a generator"),
        (lambda: chain(2).states([[1, 2]], chunk_size=0), ValueError, "chunk_size"),
        (lambda: chain(10).states(np.zeros((500_000, 10))), MemoryError, "fewer rows"),
        (
            lambda: RydbergFeatureMap([[0, 0]], {"n_features": 2, "omega": 1}, c6=1, gamma=0),
            ValueError,
            "each of the 1 atoms",
        ),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_example_shows_the_readout_fading(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/rydberg_dephasing.py"))
    table = example["main"](tmp_path / "figure.png")
    for column in ("purity", "distance between classes", "Fisher ratio, 100 shots"):
        assert table[column].iloc[-1] < table[column].iloc[0] / 2
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hqnn_forge import _core

pytestmark = pytest.mark.usefixtures("isa")


def random_states(n_states, n_qubits, seed=0):
    """Product states plus noise, so that every qubit has a purity and a phase of its own."""
    rng = np.random.default_rng(seed)
    states = np.ones((n_states, 1), complex)
    for _ in range(n_qubits):
        qubit = rng.normal(size=(n_states, 2, 2)) @ [1, 1j]
        qubit /= np.linalg.norm(qubit, axis=1, keepdims=True)
        states = (qubit[:, :, None] * states[:, None, :]).reshape(n_states, -1)
    return states * (1 + rng.random(states.shape) * 2j)


def from_partial_traces(states):
    n_qubits = states.shape[1].bit_length() - 1
    purity = np.zeros(len(states))
    for qubit in range(n_qubits):
        halves = states.reshape(len(states), 2**qubit, 2, -1).swapaxes(1, 2)
        halves = halves.reshape(len(states), 2, -1)
        rho = halves @ halves.conj().swapaxes(1, 2)
        purity += (abs(rho) ** 2).sum(axis=(1, 2)) / abs(np.trace(rho, axis1=1, axis2=2)) ** 2
    return 2 * (1 - purity / n_qubits)


@pytest.mark.parametrize("n_qubits", [*range(1, 17), 18, 19, 20])
def test_matches_partial_traces(n_qubits):
    states = random_states(19 if n_qubits < 12 else 2 if n_qubits < 20 else 1, n_qubits)
    np.testing.assert_allclose(_core.meyer_wallach(states), from_partial_traces(states), atol=1e-12)


@pytest.mark.parametrize("n_qubits", [2, 3, 8, 13, 22])
def test_closed_forms(n_qubits):
    product, ghz, w = states = np.zeros((3, 2**n_qubits), complex)
    product[:] = 1j
    ghz[[0, -1]] = 1
    w[2 ** np.arange(n_qubits)] = 1
    expected = [0, 1, 4 * (n_qubits - 1) / n_qubits**2]
    np.testing.assert_allclose(_core.meyer_wallach(states), expected, atol=1e-14)


@given(n_qubits=st.integers(1, 10), exponents=st.lists(st.integers(-300, 300), min_size=1))
def test_no_norm_matters(n_qubits, exponents):
    states = random_states(len(exponents), n_qubits)
    scaled = states * 10.0 ** np.array(exponents)[:, None]
    np.testing.assert_allclose(_core.meyer_wallach(scaled), from_partial_traces(states), atol=1e-13)


@pytest.mark.parametrize("n_qubits", [2, 9, 19])
@pytest.mark.parametrize("amplitude", [5e-324, 1.7e308 + 1.7e308j])
def test_the_ends_of_the_float_range(n_qubits, amplitude):
    ghz = np.zeros((1, 2**n_qubits), complex)
    ghz[0, [0, -1]] = amplitude
    assert _core.meyer_wallach(ghz) == pytest.approx([1])


@pytest.mark.parametrize(("n_states", "n_qubits"), [(40_003, 4), (301, 11), (1, 20)])
def test_every_thread_count_gives_the_same_bits(n_states, n_qubits):
    states = random_states(n_states, n_qubits)
    results = set()
    try:
        for count in (1, 2, 5):
            _core.set_thread_count(count)
            results.add(_core.meyer_wallach(states).tobytes())
    finally:
        _core.set_thread_count(0)
    assert len(results) == 1


@pytest.mark.parametrize("n_qubits", [1, 3, 9, 19])
@pytest.mark.parametrize(("value", "fault"), [(0, "is zero"), (np.nan, "holds"), (np.inf, "holds")])
def test_a_bad_row_is_named(n_qubits, value, fault):
    states = np.zeros((3, 2**n_qubits), complex)
    states[:, -1] = 1, complex(0, value), 1
    with pytest.raises(ValueError, match=f"row 1 {fault}"):
        _core.meyer_wallach(states)


@pytest.mark.parametrize("width", [0, 1, 6])
def test_a_bad_width_is_named(width):
    with pytest.raises(ValueError, match=f"columns.*got {width}"):
        _core.meyer_wallach(np.ones((2, width), complex))


def test_no_states_give_no_values():
    assert _core.meyer_wallach(np.ones((0, 4), complex)).shape == (0,)

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hqnn_forge import _core

pytestmark = pytest.mark.usefixtures("isa")

ROWS = st.integers(0, 60)
DEPTH = st.integers(0, 20) | st.integers(250, 530)
WEIGHT = st.floats(-3, 3)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


@given(rows=ROWS, cols=ROWS, depth=DEPTH, weight=WEIGHT)
@example(rows=803, cols=211, depth=261, weight=0.3)
def test_general_update_matches_numpy(rows, cols, depth, weight):
    kernel, left, right = normal((rows, cols), (rows, depth), (cols, depth))
    expected = kernel + weight * (left @ right.T)
    _core.add_gram(kernel, left, right, weight)
    np.testing.assert_allclose(kernel, expected, rtol=0, atol=1e-11)


@given(rows=ROWS, depth=DEPTH, weight=WEIGHT)
@example(rows=803, depth=261, weight=0.3)
def test_symmetric_update_adds_to_both_triangles(rows, depth, weight):
    kernel, left = normal((rows, rows), (rows, depth))
    expected = kernel + weight * (left @ left.T)
    _core.add_gram(kernel, left, weight=weight)
    np.testing.assert_allclose(kernel, expected, rtol=1e-13, atol=1e-11)


@given(rows=ROWS, depth=DEPTH, weight=WEIGHT)
@example(rows=803, depth=21, weight=0.3)
def test_a_stream_of_updates_is_exactly_symmetric(rows, depth, weight):
    kernel = np.zeros((rows, rows))
    for block in normal(*[(rows, depth)] * 3):
        _core.add_gram(kernel, block, weight=weight)
    np.testing.assert_array_equal(kernel, kernel.T)


@pytest.mark.parametrize("cols", [None, 13, 333])
def test_every_thread_count_gives_the_same_bits(cols):
    left, right = normal((901, 700), (cols or 1, 700))
    results = set()
    try:
        for count in (1, 2, 7):
            _core.set_thread_count(count)
            kernel = np.ones((901, cols or 901))
            _core.add_gram(kernel, left, right if cols else None, 0.1)
            results.add(kernel.tobytes())
    finally:
        _core.set_thread_count(0)
    assert len(results) == 1


def test_nan_reaches_only_its_own_row_and_column():
    kernel, left = np.zeros((11, 11)), np.ones((11, 5))
    left[10, 4] = np.nan
    _core.add_gram(kernel, left)
    np.testing.assert_array_equal(kernel, left @ left.T)


def test_factors_may_have_any_layout():
    kernel, left = np.zeros((3, 3)), np.arange(12, dtype=np.float32).reshape(4, 3).T
    _core.add_gram(kernel, left)
    np.testing.assert_array_equal(kernel, left @ left.T)


@pytest.mark.parametrize("kernel", [np.zeros((2, 2), np.float32), np.zeros((2, 4))[:, ::2]])
def test_a_kernel_that_would_need_a_copy_is_refused(kernel):
    with pytest.raises(TypeError):
        _core.add_gram(kernel, np.ones((2, 3)))


def test_bad_arguments_are_named():
    kernel, left = np.zeros((2, 2)), np.ones((2, 3))
    with pytest.raises(ValueError, match=r"kernel must have the shape \(2, 4\), got \(2, 2\)"):
        _core.add_gram(kernel, left, np.ones((4, 3)))
    with pytest.raises(ValueError, match=r"as many columns.*\(2, 3\) and \(2, 4\)"):
        _core.add_gram(kernel, left, np.ones((2, 4)))
    with pytest.raises(ValueError, match="weight must be finite, got nan"):
        _core.add_gram(kernel, left, weight=np.nan)
    with pytest.raises(ValueError, match="share memory"):
        _core.add_gram(kernel, kernel)
    kernel.flags.writeable = False
    with pytest.raises(ValueError, match="not writeable"):
        _core.add_gram(kernel, left)
    assert not kernel.any()


@pytest.mark.parametrize("n_threads", [1, 3])
@given(rows=ROWS, cols=st.none() | ROWS, length=DEPTH)
@example(rows=403, cols=211, length=131)
@example(rows=611, cols=None, length=3)
def test_fidelities_match_numpy(n_threads, rows, cols, length):
    left, right = (a.view(complex) for a in normal((rows, 2 * length), (cols or 0, 2 * length)))
    expected = abs(left.conj() @ (left if cols is None else right).T) ** 2
    kernel = np.full(expected.shape, np.nan)
    _core.set_thread_count(n_threads)  # which decides the shape of the tiles
    try:
        _core.fidelities(kernel, left, None if cols is None else right)
    finally:
        _core.set_thread_count(0)
    np.testing.assert_allclose(kernel, expected, rtol=1e-12, atol=1e-10)
    assert cols is not None or (kernel == kernel.T).all()

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hqnn_forge.kernels import kernel_target_alignment

RNG = np.random.default_rng(0)
Y = RNG.permutation([-1] * 17 + [1] * 23)
G = RNG.normal(size=(40, 3)) + Y[:, None]


def by_definition(K, y):
    H = np.eye(len(y)) - 1 / len(y)
    a, b = H @ K @ H, H @ np.outer(y, y) @ H
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


@given(st.integers(0, 1000))
def test_any_square_matrix_matches_the_definition(seed):
    K = np.random.default_rng(seed).normal(size=(40, 40))
    before = K.copy()
    result = kernel_target_alignment(K, Y)

    assert (result.shape, result.dtype) == ((), torch.float64)
    assert result.item() == pytest.approx(by_definition(K, Y), abs=1e-14)
    np.testing.assert_array_equal(K, before)


@pytest.mark.parametrize("labels", [Y > 0, (Y > 0).astype(int).tolist(), torch.tensor(Y)[:, None]])
def test_label_conventions_agree(labels):
    assert kernel_target_alignment(G @ G.T, labels) == kernel_target_alignment(G @ G.T, Y)


@pytest.mark.parametrize("differentiable", [False, True])
def test_a_large_kernel_with_row_and_column_offsets(differentiable):
    rng = np.random.default_rng(0)
    K, y = rng.normal(size=(1501, 1501)), rng.choice([-1, 1], 1501)
    shifted = torch.tensor(K + 1e3 * (K[:1] + K[:, 1:2]), requires_grad=differentiable)
    assert kernel_target_alignment(shifted, y).item() == pytest.approx(by_definition(K, y))


@pytest.mark.parametrize("differentiable", [False, True])
@pytest.mark.parametrize("largest", [1e-310, 1e-300, 1e-160, 1e160, 1.7e308])
def test_the_scale_does_not_matter(largest, differentiable):
    K = G @ G.T / np.abs(G @ G.T).max()
    scaled = torch.tensor(K * largest, requires_grad=differentiable)
    assert kernel_target_alignment(scaled, Y).item() == pytest.approx(by_definition(K, Y))


@given(
    st.floats(-100, 100),
    st.sampled_from([1, 3, 40, 1000]),
    st.sampled_from([0, 1e-16, 1e-14, 1e-12]),
    st.sampled_from([np.float64, np.float32]),
)
def test_a_collapsed_kernel_gives_exactly_zero(centre, width, spread, dtype):
    rng = np.random.default_rng(width)
    F = (centre * (rng.random(width) + spread * np.outer(Y, rng.normal(size=width)))).astype(dtype)
    assert repr(kernel_target_alignment(F @ F.T, Y).item()) == "0.0"


def test_a_faint_signal_is_kept():
    F = 0.5 + 1e-5 * G
    assert kernel_target_alignment(F @ F.T, Y).item() == pytest.approx(
        by_definition(G @ G.T, Y), rel=1e-5
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ends_of_the_range(sign):
    assert kernel_target_alignment(sign * np.outer(Y, Y), Y).item() == pytest.approx(
        sign, abs=1e-14
    )


def test_it_is_differentiable_even_at_zero():
    K = torch.tensor(G[:6] @ G[:6].T, requires_grad=True)
    assert torch.autograd.gradcheck(lambda K: kernel_target_alignment(K, [0, 1] * 3), K)
    flat = torch.ones(2, 2, requires_grad=True)
    kernel_target_alignment(flat, [0, 1]).backward()
    assert flat.grad.tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("K", "y", "message"),
    [
        (np.ones((2, 3)), [0, 1], "square"),
        (np.ones(2), [0, 1], "square"),
        ([[1, np.nan], [0, 1]], [0, 1], "finite"),
        (np.eye(2), [1, 1], "both classes"),
        (np.eye(2), [1, 2], "both classes"),
        (np.eye(2), [0, 1, 1], "one label"),
    ],
)
def test_bad_arguments(K, y, message):
    with pytest.raises(ValueError, match=message):
        kernel_target_alignment(K, y)


def test_judging_a_kernel_does_not_load_pennylane():
    code = (
        "import sys; from hqnn_forge.kernels import kernel_target_alignment, kernel_from_states;"
        "sys.exit('pennylane' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

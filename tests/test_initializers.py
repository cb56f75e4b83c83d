import math
import warnings

import pytest
import torch

from hqnn_forge.initializers import block_local_init_, restricted_normal_init_


def standard_normal(shape):
    torch.manual_seed(3)
    draw = torch.randn(shape)
    torch.manual_seed(3)
    return draw


def test_restricted_is_one_scaled_normal_draw_in_place():
    weights = torch.nn.Parameter(torch.empty(2, 8, 3))
    expected = standard_normal(weights.shape) * math.pi / 4

    assert restricted_normal_init_(weights, 8, 2) is weights
    torch.testing.assert_close(weights.detach(), expected)
    assert weights.is_leaf


@pytest.mark.parametrize("shape", [(3,), (3, 4), (3, 4, 3)])
def test_block_local_narrows_layer_by_layer(shape):
    weights = torch.nn.Parameter(torch.empty(shape))
    draw = standard_normal(shape)

    assert block_local_init_(weights, 4, scale=2.0) is weights
    for layer, depth in enumerate([3, 4, 5]):
        torch.testing.assert_close(weights[layer].detach(), draw[layer] / math.sqrt(depth))


@pytest.mark.parametrize(("n_qubits", "n_warnings"), [(2, 2), (3, 2), (4, 0)])
def test_a_spread_as_wide_as_the_uniform_one_warns(n_qubits, n_warnings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        restricted_normal_init_(torch.empty(1, n_qubits), n_qubits, 1)
        block_local_init_(torch.empty(1, n_qubits), n_qubits)
    assert [(w.category, w.filename) for w in caught] == [(UserWarning, __file__)] * n_warnings


@pytest.mark.parametrize(
    ("initialise", "arguments", "name"),
    [
        (restricted_normal_init_, (torch.empty(2), 0, 2), "n_qubits"),
        (restricted_normal_init_, (torch.empty(2), 2, 0), "n_layers"),
        (restricted_normal_init_, (torch.empty(2), 2, 2, math.nan), "scale"),
        (block_local_init_, (torch.empty(2), 0), "n_qubits"),
        (block_local_init_, (torch.empty(0, 2), 2), "tensor"),
        (block_local_init_, (torch.empty(()), 2), "tensor"),
    ],
)
def test_bad_arguments_are_named(initialise, arguments, name):
    with pytest.raises(ValueError, match=name):
        initialise(*arguments)

"""Every diagnostic leaves the model and the global random state as it found them."""

import contextlib
import copy
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hqnn_forge import diagnostics as d
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier

X = torch.linspace(-1, 1, 400).reshape(80, 5)
MEASURES = {
    "gradient_variance": lambda m: (
        d.gradient_variance(m, 4, init=torch.nn.init.normal_).per_parameter
    ),
    "sweep": lambda m: d.gradient_variance_sweep(QuantumEncodingLayer, [2])[0].per_parameter,
    "fisher": lambda m: d.fisher_information_matrix(m, X).matrix,
    "fisher of all": lambda m: d.fisher_information_matrix(m, X[:3], scope="model").matrix,
    "effective_dimension": lambda m: d.effective_dimension(m, X).mean_normalized_spectrum,
    "expressibility": lambda m: d.expressibility(m.quantum_layer, 4).fidelities,
    "entangling_capability": lambda m: d.entangling_capability(m.quantum_layer, 4).values,
}


@pytest.fixture
def model():
    model = HybridBinaryClassifier(5, 3, 2, dropout_p=0.5, noise_level=0.1)
    model(X[:2]).sum().backward()
    model.head.eval().bias.requires_grad_(False)
    return model


def snapshot(model):
    return (
        [
            (id(p), p._version, p.tolist(), p.grad.tolist(), p.requires_grad)
            for p in model.parameters()
        ],
        [(module.training, sorted(vars(module))) for module in model.modules()],
        torch.get_rng_state().tolist(),
        repr(np.random.get_state(legacy=False)),  # noqa: NPY002
        random.getstate(),
    )


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("name", MEASURES)
def test_nothing_changes(model, name, fails):
    prepare = model.quantum_layer.prepare_inputs

    def failing(x):
        if fails:
            raise KeyboardInterrupt
        return prepare(x)

    model.quantum_layer.prepare_inputs = failing
    before = snapshot(model)
    with contextlib.suppress(KeyboardInterrupt):
        MEASURES[name](model)
    assert snapshot(model) == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", MEASURES)
def test_modes_make_no_difference(model, name, mode):
    torch.manual_seed(0)
    expected = MEASURES[name](copy.deepcopy(model).eval())
    with mode():
        assert_close(MEASURES[name](model), expected)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (torch.nn.Linear(2, 2), "got Linear"),
        ("layer", "got str"),
        (torch.nn.Sequential(*(QuantumEncodingLayer(2, 1) for _ in "ab")), r"0\.qlayer, 1\.qlayer"),
    ],
)
def test_other_targets_are_refused(target, message):
    with pytest.raises(TypeError, match=message):
        d.gradient_variance(target)

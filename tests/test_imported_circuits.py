"""Circuits from OpenQASM and Qiskit, by the recipes in the manual, against closed forms."""

import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import diagnostics, kernels

MANUAL = (Path(__file__).parents[1] / "docs" / "own-model.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"### From (\w+)\n.*?```python\n(.*?)```", MANUAL, re.DOTALL))


@pytest.mark.parametrize(
    ("source", "package"), [("OpenQASM", "openqasm3"), ("Qiskit", "pennylane_qiskit")]
)
def test_recipe(source, package):
    pytest.importorskip(package)
    names = {}
    exec(RECIPES[source], names)
    layer, X = names["layer"].double(), uniform(4, 2)
    first, second = X[:, 0] + layer.weights[0], X[:, 1]

    assert_close(layer(X), first.cos() * second.cos())
    slopes = (first.sin() * second.cos()).detach()
    assert_close(kernels.tangent_kernel(layer, X), torch.outer(slopes, slopes))
    assert diagnostics.dead_weights(layer)["weights"].tolist() == [False, True]
    assert diagnostics.circuit_summary(layer).n_two_qubit_gates == 1
    assert diagnostics.entangling_capability(layer, 50).entangling_capability > 0.1

"""`hessian_spectrum`, held to the whole Hessian from autograd through plain PennyLane."""

import numpy as np
import pennylane as qml
import pytest
import torch
from matplotlib.figure import Figure
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from bench import architectures
from hqnn_forge.diagnostics import hessian, hessian_spectrum

X = torch.tensor(np.random.default_rng(0).normal(size=(12, 3)))
CLASSES = torch.arange(12) % 3


@pytest.fixture(autouse=True, params=["lanczos", "usual"])
def method(request, monkeypatch):
    if request.param == "lanczos":
        monkeypatch.setattr(hessian, "MAX_DENSE", 0)


def hybrid(n_outputs, *last):
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.StronglyEntanglingLayers(weights, [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]

    layer = qml.qnn.TorchLayer(circuit, {"weights": (1, 2, 3)})
    return nn.Sequential(nn.Linear(3, 2), layer, nn.Linear(2, n_outputs), *last).double()


def eigenvalues_by_autograd(model, loss):
    parameters = [p for p in model.parameters() if p.requires_grad]

    def flat(value, **options):
        parts = torch.autograd.grad(value, parameters, materialize_grads=True, **options)
        return torch.cat([part.flatten() for part in parts])

    matrix = torch.stack([flat(g, retain_graph=True) for g in flat(loss, create_graph=True)])
    return torch.linalg.eigvalsh(matrix).flip(0)


def check(found, expected, k):
    assert_close(found.eigenvalues, expected[:k], rtol=1e-6, atol=1e-7)
    assert (found.trace, found.trace_error) == (pytest.approx(expected.sum().item()), 0)


def of_logit(outputs):
    return functional.binary_cross_entropy_with_logits(outputs[:, 0], (CLASSES > 0).double())


TASKS = {
    "classes": (3, (), CLASSES, lambda out: functional.cross_entropy(out, CLASSES)),
    "text": (
        3,
        (),
        np.array(list("abc"))[CLASSES],
        lambda out: functional.cross_entropy(out, CLASSES),
    ),
    "one-hot": (3, (), torch.eye(3)[CLASSES], lambda out: functional.cross_entropy(out, CLASSES)),
    "some of the classes": (
        7,
        (),
        3 * CLASSES,
        lambda out: functional.cross_entropy(out, 3 * CLASSES),
    ),
    "softmax": (3, [nn.Softmax(1)], CLASSES, lambda out: functional.nll_loss(out.log(), CLASSES)),
    "one logit": (1, (), CLASSES > 0, of_logit),
    "signs": (1, (), 2 * (CLASSES > 0) - 1, of_logit),
    "sigmoid": (1, [nn.Sigmoid()], CLASSES > 0, lambda out: of_logit(out.logit())),
    "real": (1, (), X[:, 0], lambda out: functional.mse_loss(out[:, 0], X[:, 0])),
    "several real": (2, (), X[:, :2], lambda out: functional.mse_loss(out, X[:, :2])),
}


@pytest.mark.parametrize("task", TASKS)
def test_each_kind_of_target(task):
    n_outputs, last, y, loss = TASKS[task]
    model = hybrid(n_outputs, *last)
    found = hessian_spectrum(model, X, y, k=4)
    check(found, eigenvalues_by_autograd(model, loss(model(X))), 4)
    assert found.loss == pytest.approx(loss(model(X)).item())


@pytest.mark.parametrize("k", [1, 10, 16, 17, 99])
def test_any_number_of_eigenvalues_with_a_loss_of_ones_own(k):
    def loss(outputs, y):
        return (outputs[:, 0] - y).var()

    model = hybrid(1)
    expected = eigenvalues_by_autograd(model, loss(model(X), X[:, 1]))
    check(hessian_spectrum(model, X, X[:, 1], loss=loss, k=k), expected, k)


@pytest.mark.parametrize(
    "name", ["LSTM of four circuits", "weights read from `self`", "physics-informed"]
)
def test_models_as_people_publish_them(name):
    model, rows = architectures.example(name, 3)
    for parameter in list(model.parameters())[2:]:  # the oracle is slow
        parameter.requires_grad_(False)
    expected = eigenvalues_by_autograd(model, model(rows).square().sum())
    found = hessian_spectrum(
        model, rows, [0.1, 0.2, 0.3], loss=lambda out, _: out.square().sum(), k=2
    )
    check(found, expected, 2)


def test_a_large_model_gets_a_trace_within_its_error():
    rows = torch.randn(200, 700, dtype=torch.float64) / torch.arange(1, 701).sqrt()
    found = hessian_spectrum(nn.Linear(700, 1, bias=False), rows, torch.randn(200), k=5)
    expected = 2 * torch.linalg.svdvals(rows).square() / 200
    assert_close(found.eigenvalues, expected[:5], rtol=1e-6, atol=0)
    assert found.trace == pytest.approx(expected.sum().item(), abs=3 * found.trace_error)
    assert 0 < found.trace_error < 0.01 * found.trace


def test_a_loss_that_is_linear_has_no_curvature():
    found = hessian_spectrum(nn.Linear(3, 4), X, X[:, 0], loss=lambda out, _: out.sum(), k=3)
    assert (found.eigenvalues.tolist(), found.trace) == ([0, 0, 0], 0)


def test_a_loader_gives_the_targets_and_the_model_is_left_alone():
    model, state = hybrid(3).float().train(), torch.get_rng_state()
    found = hessian_spectrum(model, DataLoader(TensorDataset(X, CLASSES), 5, shuffle=True), None)
    assert found == hessian_spectrum(model, X, CLASSES)
    assert model.training
    assert all(p.grad is None and p.dtype == torch.float32 for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), state)
    assert (
        len(found.plot(Figure().add_subplot()).lines[1].get_ydata())
        == len(found.to_dict()["eigenvalues"])
        == 10
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must"),
        ({"y": None}, "targets of X"),
        ({"y": torch.arange(12) % 4}, "4 classes"),
        ({"y": X[:, 0]}, "3 outputs for a row"),
        ({"loss": lambda out, _: (out - 9).log().sum()}, "finite"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        hessian_spectrum(**{"model": hybrid(3), "X": X, "y": CLASSES} | arguments)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [6, 10])
def test_a_repeated_eigenvalue_is_given_as_often_as_it_occurs(sign, width):
    rows, y = torch.tensor(np.random.default_rng(1).normal(size=(2, 40, width)))
    model = nn.Linear(width, width).double()

    def loss(outputs, y):
        return sign * functional.mse_loss(outputs, y)

    expected = eigenvalues_by_autograd(model, loss(model(rows), y))
    check(hessian_spectrum(model, rows, y, loss=loss), expected, 10)


CLASS_WEIGHTS = torch.tensor([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("y", "weights"),
    [
        (CLASSES, CLASS_WEIGHTS),
        (CLASSES.int(), None),
        (CLASSES.double(), CLASS_WEIGHTS),
        (torch.eye(3, dtype=torch.bool)[CLASSES], None),
    ],
)
def test_a_stock_loss_gets_the_dtypes_that_it_takes(y, weights):
    model, loss = nn.Linear(3, 3), nn.CrossEntropyLoss(weights)
    expected = eigenvalues_by_autograd(model, loss(model(X.float()), CLASSES))
    found = hessian_spectrum(model, X.float(), y, loss=loss, k=3)
    assert_close(found.eigenvalues.float(), expected[:3], rtol=1e-4, atol=1e-6)

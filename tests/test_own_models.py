"""Every form of plain `TorchLayer` through every diagnostic and kernel, against PennyLane."""

import copy
import math
from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import as_layer, diagnose, diagnostics, kernels
from own_circuits import FORMS, Oracle

close = partial(assert_close, rtol=1e-7, atol=1e-8)


class Case:
    def __init__(self, name):
        torch.manual_seed(0)
        self.form = form = FORMS[name]
        self.layer = form.layer()
        self.oracle = Oracle(form, self.layer)
        self.X, self.flat = uniform(form.width, form.width), self.oracle.flat  # square, on purpose
        self.outputs = torch.stack([self.oracle.outputs(x, self.flat) for x in self.X])
        self.jacobian = torch.stack([self.slopes(x, self.flat) for x in self.X])
        # Diagnostics that draw inputs take a row to be as wide as the register, if that runs.
        guessed = form.width == len(self.oracle.wires) or form.width > 3
        self.sized = self.layer if guessed else as_layer(self.layer, n_features=form.width)

    def slopes(self, row, flat):
        return jacobian(partial(self.oracle.outputs, row), flat)


@pytest.fixture(scope="module", params=FORMS)
def case(request):
    return Case(request.param)


def test_summary_drawing_and_dead_weights(case):
    summary = diagnostics.circuit_summary(case.layer)
    assert (summary.n_qubits, summary.n_trainable_params) == (
        len(case.oracle.wires),
        len(case.flat),
    )
    assert (
        "0.25" in diagnostics.draw_circuit(case.layer, [0.25] * case.form.width)
        or case.form.width == 4
    )
    dead = torch.cat([mask.flatten() for mask in diagnostics.dead_weights(case.layer).values()])
    assert torch.equal(dead, case.jacobian.abs().amax(dim=(0, 1)) < 1e-12)
    assert summary.n_inert_params <= dead.sum()


def test_training(case):
    layer = as_layer(case.layer)
    outputs = layer(case.X)
    outputs.sum().backward()
    gradient = torch.cat([getattr(layer, name).grad.flatten() for name in case.oracle.names])
    tolerance = {"atol": 1 if case.form.options else 1e-6}
    close(outputs.sum(), case.outputs.sum(), **tolerance)
    close(gradient.double(), case.jacobian.sum(dim=(0, 1)), **tolerance)


def test_fisher_matrix_and_tangent_kernel(case):
    J = case.jacobian
    close(kernels.tangent_kernel(case.layer, case.X), torch.einsum("iop,jop->ij", J, J))
    if case.oracle.gives_probs:
        J = J / case.outputs.sqrt()[:, :, None].clamp(min=1e-12)
    close(diagnostics.fisher_information_matrix(case.layer, case.X).matrix, (J.mT @ J).mean(dim=0))


def test_gradient_variance(case):
    n = len(case.flat)
    draws = torch.rand(3, n + case.form.width, generator=torch.Generator().manual_seed(0))
    weights, rows = (
        (2 * math.pi * draws[:, :n]).double(),
        ((2 * draws[:, n:] - 1) * math.pi).double(),
    )
    expected = torch.stack([case.slopes(x, w)[0] for x, w in zip(rows, weights, strict=True)]).var(
        0
    )
    result = diagnostics.gradient_variance(case.sized, 3)
    close(result.per_parameter.flatten(), expected, atol=1e-5)


def test_effective_dimension(case):
    def current(tensor):
        tensor.copy_(next(values))

    values = iter(2 * [case.oracle.weights[name] for name in case.oracle.names])
    result = diagnostics.effective_dimension(
        case.layer, case.X, n_data=100, n_theta_samples=2, init=current
    )
    spectrum = diagnostics.fisher_information_spectrum(case.layer, case.X)
    assert result.effective_dimension == pytest.approx(
        diagnostics.effective_dimension_from_spectra([spectrum], 100)
    )


def test_state_kernels_and_quantum_fisher_matrix(case):
    rho = torch.stack([case.oracle.density_matrix(x, case.flat) for x in case.X])
    close(kernels.encoded_density_matrices(case.X, case.layer), rho)
    close(
        kernels.quantum_kernel_matrix(case.X, case.layer),
        torch.einsum("iab,jba->ij", rho, rho).real,
    )

    steps = 1e-5 * torch.eye(len(case.flat), dtype=torch.float64)
    at = partial(case.oracle.density_matrix, case.X[0])
    slopes = torch.stack([(at(case.flat + h) - at(case.flat - h)).flatten() / 2e-5 for h in steps])
    one = torch.eye(len(rho[0]))
    metric = torch.linalg.pinv(torch.kron(rho[0], one) + torch.kron(one, rho[0].conj()), atol=1e-9)
    result = diagnostics.quantum_fisher_matrix(case.layer, case.X[:1])
    close(result.matrix, 2 * (slopes.conj() @ metric @ slopes.T).real, atol=1e-6)


def test_measures_of_pure_states(case):
    measures = (
        diagnostics.expressibility,
        diagnostics.entangling_capability,
        diagnostics.frame_potential,
    )
    if not case.form.pure:
        for measure in (*measures, lambda layer: kernels.encoded_states(case.X, layer)):
            with pytest.raises(ValueError, match=r"pure states.*(noise|midway)"):
                measure(case.layer)
        return
    draw = partial(torch.rand, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    rows, weights = (2 * draw(case.form.width) - 1) * math.pi, 2 * math.pi * draw(len(case.flat))
    rho = torch.stack(
        [case.oracle.density_matrix(*pair) for pair in zip(rows, weights, strict=True)]
    )
    fidelity, wires = (rho[0] @ rho[1]).trace().real, range(len(case.oracle.wires))
    purity = sum(qml.math.purity(rho, [wire]) for wire in wires) / len(wires)
    close(diagnostics.expressibility(case.sized, 1).fidelities[0], fidelity)
    close(diagnostics.entangling_capability(case.sized, 2).values, 2 * (1 - purity))
    close(diagnostics.frame_potential(case.sized, 2).value, fidelity.item() ** 2)


def test_fourier_spectrum(case):
    spectrum = partial(diagnostics.fourier_spectrum, case.layer, n_samples=1, inputs=case.X[0])
    if not case.form.series:
        with pytest.raises(ValueError, match="linearly"):
            spectrum()
        return
    flat = 2 * math.pi * torch.rand(len(case.flat), generator=torch.Generator().manual_seed(0))
    rows = case.X[0].repeat(5, 1)
    rows[:, 0] = torch.arange(5) * 2 * math.pi / 5
    expected = np.abs(np.fft.rfft([case.oracle.outputs(x, flat.double())[0] for x in rows])) / 5
    result, found = spectrum(), np.zeros(3)
    found[result.frequencies.long().numpy()] = result.mean_magnitudes
    close(found, expected, atol=1e-5)


class Hybrid(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.before, self.layer = nn.Linear(7, case.form.width), case.layer
        self.after = nn.Sequential(nn.Linear(case.outputs.shape[1], 1), nn.Sigmoid())

    def forward(self, X):
        outputs = self.layer(self.before(X))
        stacked = outputs.ndim == 3  # as TorchLayer gives a tuple
        return self.after((outputs.movedim(0, 1) if stacked else outputs).reshape(len(X), -1))


def test_behind_a_linear_layer_and_before_a_sigmoid(case):
    model, X = Hybrid(case), uniform(3, 7)
    before, after = (copy.deepcopy(part).double() for part in (model.before, model.after))
    flat = case.flat.clone().requires_grad_()
    leaves = [flat, *before.parameters(), *after.parameters()]
    p = [after(case.oracle.outputs(before(x), flat))[0] for x in X]
    J = torch.stack(
        [
            nn.utils.parameters_to_vector(torch.autograd.grad(each, leaves, materialize_grads=True))
            for each in p
        ]
    )
    close(kernels.tangent_kernel(model, X), J @ J.T)
    scores = J[:, : len(flat)] / torch.tensor(
        [[(each * (1 - each)).sqrt().item()] for each in p], dtype=J.dtype
    )
    fisher = diagnostics.fisher_information_matrix(model, X, likelihood="bernoulli")
    close(fisher.matrix, scores.T @ scores / 3)


@pytest.mark.parametrize(
    "name",
    [
        "a tuple",
        "a noisy device",
        "a reset",
        "written for a batch",
        "more features, no declared wires",
    ],
)
def test_diagnose(name):
    case = Case(name)
    report = diagnose(Hybrid(case), uniform(6, 7), [0, 1] * 3).to_dict()
    assert report["circuit"]["n_qubits"] == len(case.oracle.wires)
    assert ("expressibility" in report) == case.form.pure
    assert {"separation", "gradient_variance"} <= set(report)

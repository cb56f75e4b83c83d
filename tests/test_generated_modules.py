"""Generated modules around the circuits, held to autograd through plain PennyLane."""

import pytest
import torch
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import accelerate, diagnose
from hqnn_forge.diagnostics import fisher_information_matrix
from hqnn_forge.kernels import WeightPath, path_kernel, tangent_kernel
from modules import QUANTUM, WIDTH, plain_kernel, random_module, row_jacobians

X = uniform(4, WIDTH)
CASES = [*QUANTUM, *range(40)]


@pytest.fixture(params=CASES)
def model(request):
    if request.param in QUANTUM:
        return QUANTUM[request.param]("qlayer").double()
    return random_module(request.param)


def trainable(model):
    return [p for p in model.parameters() if p.requires_grad]


def test_tangent_kernel_and_fisher_matrix(model):
    J = row_jacobians(model, X)
    kernel = torch.einsum("iop,jop->ij", J, J)
    assert_close(tangent_kernel(model, X), kernel)
    assert_close(tangent_kernel(model, X[:1], X[1:3]), kernel[:1, 1:3])  # any size of batch
    fisher = fisher_information_matrix(model, X, likelihood="gaussian", scope="model")
    assert_close(fisher.matrix, (J.mT @ J).mean(dim=0))


def test_path_kernel(model):
    start = torch.nn.utils.parameters_to_vector(trainable(model)).detach()
    path = WeightPath(start + uniform(2, len(start)) / 3)
    found, expected = path_kernel(model, path, X[:2]), 0
    for weights in path.weights:
        torch.nn.utils.vector_to_parameters(weights.clone(), trainable(model))
        expected += plain_kernel(model, X[:2]) / 2
    assert_close(found, expected)


def test_accelerate_changes_no_output_and_no_gradient(model):
    def step():
        rows = X.clone().requires_grad_()
        outputs = model(rows)
        return outputs, torch.autograd.grad(outputs.sin().sum(), [rows, *trainable(model)])

    expected, keys = step(), list(model.state_dict())
    accelerate(model)
    for _ in range(2):
        assert_close(step(), expected)
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize("name", QUANTUM)
def test_every_section_runs_and_finds_no_grave_fault(name):
    model, rows = QUANTUM[name]("w").double(), uniform(12, WIDTH) / 2
    report = diagnose(model, rows, rows[:, 0] > 0).to_dict()
    assert list(report["skipped"]) == ["effective_dimension"]
    assert not any(record.get("skipped") for record in report["circuits"])
    assert "critical" not in [finding["severity"] for finding in report["findings"]]


@pytest.mark.parametrize("seed", range(6))
def test_a_report_depends_on_no_name_and_on_no_earlier_call(seed):
    def figures(model):
        report = diagnose(model, X).to_dict()
        records = report["circuits"] if len(report["circuits"]) > 1 else [report]
        variances = [record["gradient_variance"]["total_variance"] for record in records]
        codes = [finding["code"] for finding in report["findings"]]
        return pytest.approx([report["fisher_information"]["trace"], *variances]), codes

    model = random_module(seed)
    first = figures(model)
    accelerate(model)(X).sum().backward()
    for again in (figures(model), figures(random_module(seed, [f"part{i}" for i in range(9)]))):
        assert (again[0].expected, again[1]) == first

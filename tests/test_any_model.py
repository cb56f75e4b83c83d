"""Models as people publish them: their circuits are found, and their rows are taken as they are."""

import copy
import json
import math
import runpy
import threading
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from circuits import uniform
from hqnn_forge import Comparison, Report, as_layer, compare, diagnose, diagnostics, kernels
from hqnn_forge.noise import apply_depolarizing_noise
from hqnn_forge.report import budget
from modules import (
    QUANTUM,
    Net,
    Squashing,
    angles,
    gates,
    joined,
    plain_kernel,
    qnode,
    row_jacobians,
    torch_layer,
)

X = uniform(12, 2) / 2
Y = (X[:, 0] > 0).long()
NODE = qnode(gates)


def circuits_of(model, data=X, **options):
    records = diagnose(model, data, **options).to_dict()["circuits"]
    return [(r["name"], r["n_qubits"], r["n_weights"], r["calls_per_row"]) for r in records]


def codes(model, *data):
    return [finding["code"] for finding in diagnose(model, *data).findings]


def two_layers():
    return Net(lambda m, x: m.left(x) * m.right(-x), left=torch_layer(), right=torch_layer())


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (two_layers, [("left", 2, 3, 1), ("right", 2, 3, 1)]),
        (lambda: QUANTUM["recurrent"](""), [("cell", 2, 3, 3)]),
        (lambda: QUANTUM["row_loop"](""), [("gates", 2, 3, 1)]),
        (lambda: QUANTUM["reads_itself"]("w"), [("node", 2, 3, 1)]),
        (lambda: QUANTUM["slices_of_one_tensor"](""), [("gates.0", 2, 3, 1), ("gates.1", 2, 3, 1)]),
        (
            lambda: Net(lambda m, x: NODE(x, m.a)[0] + NODE(x, m.b)[0], a=angles(3), b=angles(3)),
            [("gates.a", 2, 3, 1), ("gates.b", 2, 3, 1)],
        ),
        (  # the same weights, computed anew for each call
            lambda: Net(lambda m, x: sum(NODE(k * x, m.w.tanh())[0] for k in (1, 2)), w=angles(3)),
            [("gates", 2, 3, 2)],
        ),
        (  # all patches in one call
            lambda: Net(lambda m, x: m.q(x[:, None] * m.k[:, None]), q=torch_layer(), k=angles(5)),
            [("q", 2, 3, 5)],
        ),
    ],
)
def test_circuits_are_counted_with_their_calls(build, expected):
    assert circuits_of(build()) == expected


def test_a_qnode_inside_a_circuit_is_no_circuit_of_the_model():
    outer = qnode(lambda x, w: gates(x * NODE(np.ones(2), np.ones(3))[0], w))
    assert circuits_of(Net(lambda m, x: outer(x, m.w)[0], w=angles(3))) == [("<lambda>", 2, 3, 1)]


@pytest.mark.parametrize(
    "leave_torch",
    [lambda row: row.numpy(), lambda row: row.tolist(), lambda r: torch.tensor(r.tolist())],
)
def test_data_that_leaves_torch_is_still_the_input(leave_torch):
    model = Net(lambda m, x: torch.stack([NODE(leave_torch(r), m.w)[1] for r in x]), w=angles(3))
    twin = torch_layer()
    twin.weights.data = model.w.data
    assert_close(
        kernels.tangent_kernel(model, X[:3]), plain_kernel(model, X[:3]), rtol=1e-5, atol=1e-6
    )
    found = kernels.quantum_kernel_matrix(X[:3], model)
    assert_close(found, kernels.quantum_kernel_matrix(X[:3], twin), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["weights_first", "reads_itself", "made_in_forward", "row_loop"])
def test_a_bare_qnode_is_measured_like_its_layer(name):
    functions = {
        "weights_first": lambda inputs, w: gates(0.5 * inputs, w),
        "reads_itself": lambda inputs, w: gates(inputs, w.tanh()),
    }
    model = QUANTUM[name]("w").double()
    twin = as_layer(qnode(functions.get(name, lambda inputs, w: gates(inputs, w))), {"w": 3})
    twin.w.data = model.w.data
    for measure in (
        lambda m: diagnostics.gradient_variance(m, 9, X=X, init="restricted").total_variance,
        lambda m: diagnostics.expressibility(m, 9, X=X).fidelities,
        lambda m: diagnostics.dead_weights(m, X=X),
        lambda m: diagnostics.quantum_fisher_matrix(m, X).matrix,
        lambda m: diagnostics.fisher_information_matrix(m, X, likelihood="gaussian").matrix,
        lambda m: kernels.encoded_states(X, m),
    ):
        assert_close(measure(model), measure(twin))


def test_an_observable_as_an_argument_makes_no_weight_dead():
    def circuit(x, w, observable):
        for wire in (0, 1):
            qml.RY(x[..., wire] + w[wire], wire)
        return qml.expval(observable)

    node = qnode(circuit)
    model = Net(lambda m, x: joined([node(x, m.w, qml.Z(i)) for i in (0, 1)]), w=angles(2))
    assert circuits_of(model) == [("circuit", 2, 2, 2)]
    assert codes(model, X) == ["no-entanglement"]


def test_a_measure_of_one_circuit_asks_which():
    model = two_layers()
    with pytest.raises(TypeError, match=r"left, right.*circuit="):
        diagnostics.gradient_variance(model)
    with pytest.raises(ValueError, match="one of left, right, got 'middle'"):
        diagnostics.dead_weights(model, circuit="middle")
    found = diagnostics.quantum_fisher_matrix(model, X, circuit="right")
    assert_close(found.matrix, diagnostics.quantum_fisher_matrix(model.right, -X).matrix)
    fisher = diagnostics.fisher_information_matrix(model, X, likelihood="gaussian")
    assert list(fisher.parameter_slices) == ["left.weights", "right.weights"]


def test_a_model_without_a_circuit_is_told_so():
    with pytest.raises(TypeError, match="calls no circuit"):
        diagnose(Net(lambda m, x: m.a(x), a=nn.Linear(2, 2), unused=torch_layer()), X)
    with pytest.raises(TypeError, match="bare QNode, pass data"):
        diagnose(QUANTUM["row_loop"](""))
    with pytest.raises(ValueError, match="accelerate"):
        as_layer(NODE, {"w": 3})


def test_the_state_kernel_of_several_calls_is_that_of_their_product():
    model = Net(lambda m, x: m.q(x[:, :2]) + m.q(x[:, 2:]), q=torch_layer())
    rows = uniform(4, 4)
    expected = ((rows[:, None] - rows) / 2).cos().square().prod(dim=2)
    assert_close(kernels.quantum_kernel_matrix(rows, model), expected)
    with pytest.raises(ValueError, match="more than once"):
        kernels.encoded_states(rows, model)


def test_features_are_the_outputs_of_all_calls():
    model = two_layers().double()
    features = torch.hstack([model.left(X), model.right(-X)]).detach()
    expected = diagnostics.separation_measures(features, Y).to_dict()
    assert diagnose(model, X, Y).to_dict()["separation"]["features"] == pytest.approx(expected)


# Findings


def test_weights_outside_the_parameters_are_found():
    hidden = Net(
        lambda m, x: m.head(m.held["a"](x)), held={"a": torch_layer()}, head=nn.Linear(2, 1)
    )
    finding = diagnose(hidden, X).findings[0]
    assert (finding["code"], finding["severity"]) == ("untrained-weights", "critical")
    plain = Net(lambda m, x: NODE(x, m.w)[0], w=torch.rand(3, requires_grad=True))
    assert "untrained-weights" in codes(plain, X)
    hidden.held["a"].requires_grad_(False)
    assert "untrained-weights" not in codes(hidden, X)


def test_unregistered_weights_have_their_fisher_information():
    layer = torch_layer().double()
    model = Net(lambda m, x: m.held[0](x), held=[layer])
    found = diagnostics.fisher_information_matrix(model, X, likelihood="gaussian")
    assert_close(found.matrix, diagnostics.fisher_information_matrix(layer, X).matrix)


@pytest.mark.parametrize(
    "cut",
    [
        lambda m, x: joined(NODE(x, m.w)).detach(),
        lambda m, x: torch.tensor([[o.item() for o in NODE(row, m.w)] for row in x]).double(),
        lambda m, x: joined(NODE(m.head(x), m.w.detach())),
        lambda m, x: torch.tensor(np.array(NODE(x.numpy(), m.w.detach().numpy())).T),
        lambda m, x: joined(NODE(x, m.w)).round(),
        torch.no_grad()(lambda m, x: joined(NODE(x, m.w))),
    ],
)
def test_a_cut_gradient_is_found(cut):
    model = Net(lambda m, x: m.head(cut(m, x)), w=angles(3), head=nn.Linear(2, 2)).double()
    assert codes(model, X)[0] == "no-gradient"


def test_a_head_of_zeros_and_a_frozen_circuit_are_no_cut():
    model = nn.Sequential(torch_layer(), nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
    nn.init.zeros_(model[3].weight)
    assert "no-gradient" not in codes(model, X)
    frozen = Net(lambda m, x: m.q(x).detach(), q=torch_layer().requires_grad_(False))
    assert "no-gradient" not in codes(frozen, X)
    assert "no-gradient" in str(diagnose(model)).partition("Not checked")[2]


def test_a_report_of_several_circuits_names_each_and_is_saved_whole(tmp_path):
    def lazy(inputs, weights):
        return gates(inputs, [weights[0], weights[1], 0.3])

    model = two_layers()
    model.right = qml.qnn.TorchLayer(qnode(lazy), {"weights": 3})
    report = diagnose(model, X, Y)
    (finding,) = [finding for finding in report.findings if finding["code"] == "dead-weights"]
    assert (finding["circuit"], finding["evidence"]["indices"]) == ("right", {"weights": [[2]]})
    content = report.to_dict()
    assert "usage" not in content
    assert [record["usage"]["n_dead_weights"] for record in content["circuits"]] == [0, 1]
    assert "right: Gradient variance" in str(report)
    comparison = compare({"two": model, "one": model.left}, X, Y)
    assert comparison.to_frame()["n_weights"].tolist() == [6, 3]
    for document, kind in [(report, Report), (comparison, Comparison)]:
        document.save(tmp_path / "r.json")
        assert str(kind.load(tmp_path / "r.json")) == str(document)
    report.save(tmp_path / "r.html")
    assert "right: Expressibility" in (tmp_path / "r.html").read_text()
    del content["circuits"][1]["usage"]
    (tmp_path / "r.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match="lacks 'usage'"):
        Report.load(tmp_path / "r.json")


def test_the_budget_counts_every_call(monkeypatch):
    def n_rows(n_calls):
        model = Net(lambda m, x: m.q(x[:, None].expand(-1, n_calls, -1)).sum(1), q=torch_layer())
        return diagnose(model, uniform(70, 2)).to_dict()["fisher_information"]["n_data"]

    monkeypatch.setattr(budget, "SECTION_SECONDS", 0.005)
    assert n_rows(2000) < n_rows(1) == 70


def test_a_model_too_wide_to_run_is_still_listed():
    def wide(x, w):
        for wire in range(60):
            qml.RY(x[..., wire % 2] * w[wire], wire)
        return qml.expval(qml.Z(0))

    node = qnode(wide, 60)
    assert circuits_of(Net(lambda m, x: node(x, m.w), w=angles(60))) == [("wide", 60, 60, 1)]


# Rows and calls


def embedded(embedding):
    return nn.Sequential(embedding, nn.Flatten(), nn.LazyLinear(2), torch_layer())


ROWS = {
    "images": (lambda: nn.Conv2d(1, 2, 2), uniform(9, 1, 3, 3)),
    "sequences": (
        lambda: Net(lambda m, x: m.r(x)[0], r=nn.GRU(2, 2, batch_first=True)),
        uniform(9, 3, 2),
    ),
    "tokens": (lambda: nn.Embedding(5, 2), torch.arange(27).reshape(9, 3) % 5),
    "one token": (lambda: nn.Embedding(5, 2), torch.arange(9) % 5),
    "one-hot": (
        lambda: Net(lambda m, x: nn.functional.one_hot(x, 5).double()),
        torch.arange(9) % 5,
    ),
    "bytes": (lambda: Net(lambda m, x: x.double() / 255), (28 * torch.arange(9)[:, None]).byte()),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_of_any_kind(name):
    front, rows = ROWS[name]
    model = embedded(front()).double()
    encoded = model[:-1](rows).detach()
    assert_close(kernels.tangent_kernel(model, rows), plain_kernel(model, rows))
    expected = ((encoded[:, None] - encoded) / 2).cos().square().prod(dim=2)
    assert_close(kernels.quantum_kernel_matrix(rows.numpy(), model), expected)
    report = diagnose(model, rows, torch.arange(9) % 2).to_dict()
    assert list(report["skipped"]) == ["effective_dimension"]


def test_a_lazy_module_is_refused():
    with pytest.raises(ValueError, match="call it once first"):
        diagnose(embedded(nn.Identity()), X)


def test_a_loader_gives_rows_and_labels_without_a_global_draw():
    model, rows = torch_layer(), TensorDataset(X, Y)
    expected, state = diagnose(model, X, Y).to_dict(), torch.get_rng_state()
    assert diagnose(model, DataLoader(rows, 5, shuffle=True)).to_dict() == expected
    some = DataLoader(rows, 2, sampler=SubsetRandomSampler([7, 1, 4]))
    assert_close(kernels.tangent_kernel(model, some), kernels.tangent_kernel(model, X[[1, 4, 7]]))
    assert torch.equal(torch.get_rng_state(), state)
    regression = diagnose(model, DataLoader(TensorDataset(X, X[:, 0]), 4)).to_dict()
    assert "real targets" in regression["skipped"]["separation"]
    with pytest.raises(TypeError, match="got dict"):
        diagnose(model, DataLoader([{"x": row} for row in X]))


def test_forward_picks_how_the_model_is_called():
    model = Net(lambda m, x, y: (m.q(x)[:, 0] - y).square().mean(), q=torch_layer()).double()
    with pytest.raises(ValueError, match="pass forward="):
        diagnose(model, X)
    found = kernels.tangent_kernel(model, X, forward=lambda m, x: m.q(x))
    assert_close(found, plain_kernel(model.q, X))
    report = diagnose(model, X, forward=lambda m, x: m(x, torch.zeros(len(x)))).to_dict()
    slopes = row_jacobians(model, X, run=lambda x: model(x, 0))
    assert report["fisher_information"]["trace"] == pytest.approx(slopes.square().sum().item() / 12)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_forward_that_differentiates_by_its_input(is_given):
    def force(m, x):
        x = x if is_given else x.detach().requires_grad_()
        return torch.autograd.grad(m.q(x).sum(), x, create_graph=True)[0]

    model, rows = Net(force, q=torch_layer()).double(), X[:4].clone().requires_grad_(is_given)
    assert_close(kernels.tangent_kernel(model, rows), plain_kernel(model, rows))
    report = diagnose(model, rows, [0, 1, 0, 1])
    assert list(report.to_dict()["skipped"]) == ["effective_dimension"]
    assert "no-gradient" not in [finding["code"] for finding in report.findings]


@pytest.mark.parametrize(
    "norm",
    [nn.BatchNorm1d(2, track_running_stats=False), Net(lambda m, x: (x - x.mean(0)) / x.std(0))],
)
@pytest.mark.filterwarnings("ignore:std")
def test_batch_statistics_are_differentiated_as_one_batch(norm):
    model = nn.Sequential(nn.Linear(2, 2), norm, torch_layer()).double()
    J = row_jacobians(model, X[None], run=lambda rows: model(rows[0])).reshape(12, -1)
    assert_close(kernels.tangent_kernel(model, X), J @ J.T)
    report = diagnose(model, X, Y).to_dict()
    assert list(report["skipped"]) == ["effective_dimension"]
    assert any("as one batch" in note for note in report["notes"])


def test_a_model_that_squeezes_away_a_batch_of_one():
    model = Net(lambda m, x: m.q(x).squeeze().softmax(dim=1), q=torch_layer()).double()
    expected = plain_kernel(model, X, run=lambda x: model.q(x).softmax(dim=1))
    assert_close(kernels.tangent_kernel(model, X), expected)


def test_a_reentrant_checkpoint():
    model = Net(lambda m, x: checkpoint(m.q, x, use_reentrant=True), q=torch_layer()).double()
    assert_close(kernels.tangent_kernel(model, X), plain_kernel(model.q, X))


def test_a_row_that_has_no_state_is_named_in_a_sample_too():
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, 0, normalize=True)
        qml.RY(weights, 0)
        return qml.expval(qml.Z(0))

    layer, rows = as_layer(qnode(circuit, 1), {"weights": ()}), uniform(1500, 2)
    rows[1400:] = 0
    with pytest.raises(ValueError, match="row 1400 "):
        kernels.tangent_kernel(layer, rows)
    assert "row 14" in diagnose(layer, rows).to_dict()["skipped"]["fisher_information"]


# Layers


@pytest.mark.parametrize("name", ["subclass", "hooked_layer"])
def test_as_layer_keeps_a_layers_own_steps(name):
    plain = QUANTUM[name]("").double()
    fast = as_layer(plain)
    assert_close(fast(X), plain(X))
    assert_close(copy.deepcopy(fast)(X), plain(X))
    assert_close(kernels.tangent_kernel(fast, X), plain_kernel(plain, X))


def test_as_layer_of_a_subclass_reads_by_rows():
    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights, 0)
        return qml.expval(qml.Z(0))

    layer = Squashing(qnode(circuit), {"weights": ()}).double()
    assert_close(as_layer(layer)(X), 2 * (X[:, 0].tanh() + layer.weights).cos())


@pytest.mark.parametrize("static", [False, True])
def test_pruned_and_parametrised_layers(static):
    pruned, bounded = (as_layer(torch_layer(), static=static).double() for _ in range(2))
    prune.custom_from_mask(pruned, "weights", torch.tensor([1, 0, 1]))
    parametrize.register_parametrization(bounded, "weights", nn.Tanh())
    for layer in (pruned, bounded):
        J = row_jacobians(layer, X)
        assert_close(kernels.tangent_kernel(layer, X), J.flatten(1) @ J.flatten(1).T)
        assert_close(diagnostics.fisher_information_matrix(layer, X).matrix, (J.mT @ J).mean(0))
    assert diagnostics.dead_weights(pruned)["weights"].tolist() == [False, True, False]


def test_a_parameter_that_a_layers_circuit_reads_is_one_of_its_weights():
    model = Net(lambda m, x: m.q(x), scale=angles(2))
    model.q = qml.qnn.TorchLayer(qnode(lambda inputs, w: gates(model.scale * inputs, w)), {"w": 3})
    assert list(diagnostics.dead_weights(model.double())) == ["w", "scale"]
    assert_close(kernels.tangent_kernel(model, X), plain_kernel(model, X))


def test_attribute_names_make_no_plateau_and_no_classifier():
    def named(name):
        torch.manual_seed(0)
        parts = {"a": nn.Linear(5, 2), name: torch_layer(), "b": nn.Linear(2, 3), "n_qubits": 2}
        nn.init.constant_(parts["b"].weight, 0.001)
        return Net(lambda m, x: m.b(getattr(m, name)(m.a(x))), **parts)

    rows = uniform(9, 5)
    reports = [diagnose(named(n), rows).to_dict() for n in ("other", "qlayer", "quantum_layer")]
    for key in ("findings", "gradient_variance", "fisher_information", "notes"):
        assert reports[0][key] == reports[1][key] == reports[2][key]


def test_one_output_behind_a_quantum_layer_is_a_logit_with_a_note():
    model = Net(lambda m, x: m.quantum_layer(x)[:, 0], quantum_layer=torch_layer())
    report = diagnose(model, X).to_dict()
    assert report["fisher_information"]["likelihood"] == "bernoulli"
    assert "Bernoulli" in report["notes"][0]


def test_a_noise_block_reaches_every_circuit():
    parts = {"a": torch_layer(), "held": [as_layer(torch_layer())], "w": angles(3)}
    model = Net(lambda m, x: m.a(x) + m.held[0](x) + joined(NODE(x, m.w)), **parts).double()
    clean, kernel = model(X), kernels.tangent_kernel(model, X)
    with apply_depolarizing_noise(model, 0.3, position="end"):
        assert_close(model(X), 0.6 * clean, rtol=1e-5, atol=1e-6)
        assert_close(kernels.tangent_kernel(model, X), 0.36 * kernel)
    assert_close(model(X), clean)


def test_train_path_takes_a_bare_qnode():
    model = QUANTUM["row_loop"]("").double()
    twin, targets = copy.deepcopy(model), X.sin()
    path = kernels.train_path(model, X, targets, epochs=1, loss=nn.MSELoss(), optimizer="sgd")
    (slope,) = torch.autograd.grad(nn.MSELoss()(twin(X), targets), twin.w)
    assert_close(path.weights[1], twin.w.detach() - 0.1 * slope)


# What a diagnostic leaves behind


def test_a_model_that_keeps_a_state_is_left_as_it_was():
    def run(m, x):
        m.count += 1
        m.last = m.q(x) * m.count
        return m.last

    model = Net(run, q=torch_layer()).double()
    model.register_buffer("count", torch.zeros(()))
    prune.identity(model.q, "weights")
    assert_close(kernels.tangent_kernel(model, X), plain_kernel(model.q, X))
    before = model.q.weights
    diagnose(model, X, Y)
    assert (model.count, hasattr(model, "last"), model.q.weights is before) == (0, False, True)


@pytest.mark.parametrize("draw", [np.random.random, lambda: torch.rand(()).item()])
def test_no_generator_is_rewound_around_the_forward_pass(draw):
    drawn = []

    def run(m, x):
        other = threading.Thread(target=lambda: drawn.append(draw()))
        other.start()
        other.join()
        return m.q(x)

    model = Net(run, q=torch_layer())
    for _ in range(2):
        diagnose(model, X)
        kernels.quantum_kernel_matrix(X, model)
    assert len(set(drawn)) == len(drawn)


def test_final_noise_reaches_a_wire_that_no_gate_touches():
    layer = as_layer(qnode(lambda inputs: (qml.RY(inputs[0], 0), qml.probs())[1]))
    with apply_depolarizing_noise(layer, 0.3, position="end", channel="bit_flip"):
        found = layer(torch.tensor([math.pi]))
    assert_close(found, torch.kron(torch.tensor([0.3, 0.7]), torch.tensor([0.7, 0.3])))


def test_the_recurrent_demo_learns_and_finds_its_three_circuits(capsys):
    with torch.random.fork_rng():
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples/recurrent_digits.py"))
    assert example["accuracy"] > 0.7
    out = " ".join(capsys.readouterr().out.split())
    assert "gate.reset 5 10 8 gate.update 5 10 8 gate.candidate 5 10 8" in out
    assert "Engine: fast" in out
    assert "Skipped" not in out

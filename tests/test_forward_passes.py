"""What models do in `forward` besides calling circuits, and the diagnostics' answers to it."""

from collections import deque

import pennylane as qml
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import Report, diagnose, diagnostics, kernels
from modules import Net, angles, gates, joined, plain_kernel, qnode, row_jacobians, torch_layer

X = uniform(8, 2) / 2
Y = torch.arange(8) % 2
NODE = qnode(gates)
OVERLAPS = ((X[:, None] - X) / 2).cos().square().prod(dim=2)  # of the states of `gates`


def codes(model):
    return [finding["code"] for finding in diagnose(model, X).findings]


def stored_row(m, x):
    m.row, m.turns = x, m.w.tanh()
    return joined(m.node())


def reading_stored_row():
    model = Net(stored_row, w=angles(3))
    model.node = qnode(lambda: gates(model.row, model.turns))
    return model


def layer_reading(setting):
    def run(m, x):
        m.scale = setting(x)
        return m.layer(x)

    model = Net(run)
    node = qnode(lambda inputs, weights: gates(inputs, model.scale * weights))
    model.layer = qml.qnn.TorchLayer(node, {"weights": 3})
    return model


def with_node(function, call, **parts):
    return lambda: Net(call, node=qnode(function), w=angles(3), **parts)


def in_place(m, x):
    first, second = m.node(x, m.w)
    first += second
    return first


SAME_CIRCUIT = {
    "reads what forward stored": reading_stored_row,
    "a layer reads a setting": lambda: layer_reading(lambda x: 0.5),
    "expanded weights": with_node(
        lambda x, w: gates(x, w.T), lambda m, x: joined(m.node(x, m.w.expand(len(x), 3)))
    ),
    "repeated weights": with_node(
        gates, lambda m, x: joined(m.node(x, m.w[:, None].repeat(1, len(x))))
    ),
    "its own vmap": with_node(gates, lambda m, x: joined(torch.vmap(m.node, (0, None))(x, m.w))),
    "a constant as long as the batch": with_node(
        lambda x, w, c: gates(x, w + c[0] * c[4]),
        lambda m, x: joined(m.node(x, m.w, torch.ones(5))),
    ),
    "results changed in place": with_node(gates, in_place),
    "merged rotations": lambda: Net(
        lambda m, x: joined(m.node(x, m.w)), node=qml.transforms.merge_rotations(NODE), w=angles(3)
    ),
}


@pytest.mark.parametrize("name", SAME_CIRCUIT)
def test_the_circuit_is_measured_however_forward_hands_over_its_values(name):
    model = SAME_CIRCUIT[name]().double()
    assert_close(kernels.quantum_kernel_matrix(X[:2], model, X[:3]), OVERLAPS[:2, :3])
    assert diagnostics.circuit_summary(model, X=X).n_trainable_params == 3
    found = diagnostics.dead_weights(model, X=X)
    assert [mask.any().item() for mask in found.values()] == [False]
    assert_close(kernels.tangent_kernel(model, X[:3]), plain_kernel(model, X[:3]))


def test_a_state_without_a_batch_axis_is_told_from_a_batch_of_its_length():
    node = qnode(lambda x, w, state: (qml.AngleEmbedding(state, [0, 1]), gates(x, w))[1])
    model = Net(
        lambda m, x: joined(node(x, m.w, joined(node(x, m.w, torch.zeros(2))))), w=angles(3)
    )
    whole = kernels.quantum_kernel_matrix(X, model)
    assert_close(kernels.quantum_kernel_matrix(X[:2], model), whole[:2, :2])


def changing_wire():
    def run(m, x):
        return joined([m.node(x, m.w) for m.wire in (0, 1)])

    model = Net(run, w=angles(3), wire=0)
    model.node = qnode(lambda x, w: (qml.RY(x[..., 0] + w.sum(), model.wire), qml.probs(0))[1])
    return model


def complex_weights():
    node = qnode(lambda x, u: (qml.RY(x[..., 0], 0), qml.QubitUnitary(u, 0), qml.probs(0))[2])
    return Net(lambda m, x: node(x, torch.matrix_exp(1j * (m.w + m.w.T))), w=angles(2, 2))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (changing_wire, "changes between its calls"),
        (lambda: layer_reading(lambda x: x.mean()), "changes between its calls"),
        (complex_weights, "complex weights"),
    ],
)
def test_a_circuit_that_cannot_run_apart_keeps_the_sections_of_the_model(build, cause):
    model = build().double()
    report = diagnose(model, X, Y).to_dict()
    assert cause in report["skipped"]["usage"]
    assert {"fisher_information", "separation"} <= set(report)
    with pytest.raises((ValueError, RuntimeError), match=cause):
        kernels.quantum_kernel_matrix(X, model)


def test_a_report_without_any_section_prints_and_opens(tmp_path):
    model = changing_wire()
    report = diagnose(model, X, forward=lambda m, x: {"scores": m(x)})
    report.save(tmp_path / "report.json")
    assert "circuit" in report.to_dict()["skipped"]
    assert str(Report.load(tmp_path / "report.json")) == str(report)


def test_what_forward_writes_into_the_model_is_undone():
    def run(m, x):
        for memory in (m.items, m.recent, m.history["rows"]):
            memory.append(x.detach())
        m.sizes.add(len(x))
        m.count += 1
        m.w.data = m.w.data.clamp(0, 0.1)
        m.v.data.mul_(0.5)
        return joined(NODE(x, m.w * m.v))

    parts = {"items": [], "recent": deque(), "history": {"rows": []}, "sizes": set()}
    model = Net(run, w=angles(3), v=angles(3), count=torch.zeros(()), **parts)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    diagnose(model, X, Y)
    assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert not any([model.items, model.recent, model.history["rows"], model.sizes, model.count])


def test_rows_that_are_all_alike_alone_are_differentiated_as_one_batch():
    model = Net(lambda m, x: m.q(x - x.mean(0)), q=torch_layer()).double()
    J = row_jacobians(model, X[None], run=lambda rows: model(rows[0])).reshape(len(X), -1)
    assert_close(kernels.tangent_kernel(model, X), J @ J.T)


def test_a_report_says_that_it_took_mixed_rows_alone():
    model = Net(lambda m, x: m.q(x - x.mean(0) / 2), q=torch_layer())
    assert "take each row alone" in " ".join(diagnose(model, X).to_dict()["notes"])
    assert "take each row alone" not in str(diagnose(nn.Sequential(model.q, nn.Tanh()), X))


def test_a_model_that_trains_is_not_said_to_get_no_gradient():
    target = Net(lambda m, x: NODE(x, m.w)[0] - NODE(-x, m.w.detach())[1], w=angles(3))
    labels = Net(lambda m, x: m.q(x) if m.training else (m.q(x) > 0).float(), q=torch_layer())
    assert "no-gradient" not in codes(target) + codes(labels.eval())
    assert not labels.training


def test_weights_that_are_joined_to_the_data_are_checked_too():
    def run(m, x):
        return m.last(torch.stack([node(torch.cat([row, m.w]))[0] for row in x]))

    node = qnode(lambda values: gates(values[:2], values[2:]))
    assert codes(Net(run, w=angles(3), last=torch.sin)) == []
    assert codes(Net(run, w=angles(3), last=torch.detach)) == ["no-gradient"]
    loose = torch.rand(3, requires_grad=True)
    assert codes(Net(run, w=loose, last=torch.sin)) == ["untrained-weights"]

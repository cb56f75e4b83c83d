"""What a report says of a model with its data, its loss and its training."""

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn

from hqnn_forge import Comparison, Report, accelerate, as_layer, compare, diagnose
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.kernels import PathRecorder, WeightPath, tangent_kernel

X = np.random.default_rng(0).normal(size=(150, 3))
Y = X[:, 0] > 0
WIRES = range(3)


def layer(encode=lambda x: qml.AngleEmbedding(x, WIRES, rotation="Y"), n_wires=3):
    @qml.qnode(qml.device("default.qubit", wires=n_wires))
    def circuit(inputs, weights):
        encode(inputs)
        qml.StronglyEntanglingLayers(weights, range(n_wires))
        return [qml.expval(qml.Z(wire)) for wire in range(n_wires)]

    return qml.qnn.TorchLayer(circuit, {"weights": (2, n_wires, 3)})


def hybrid(*first, **options):
    own = layer(**options)
    return nn.Sequential(*first, own, nn.Linear(own.weights.shape[1], 1)).double()


def finding(report, code):
    return next((found for found in report.findings if found["code"] == code), None)


@pytest.mark.parametrize(
    ("y", "loss", "expected"),
    [
        (Y, None, nn.functional.binary_cross_entropy_with_logits),
        (np.eye(2)[Y.astype(int)], None, nn.functional.binary_cross_entropy_with_logits),
        (X[:, 1], None, nn.functional.mse_loss),
        (X[:, 1], lambda out, y: (out[:, 0] - y).abs().sum(), lambda a, b: (a - b).abs().sum()),
    ],
)
def test_the_gradient_is_that_of_the_models_own_loss(y, loss, expected):
    model = hybrid()
    section = diagnose(model, X, y, loss=loss).to_dict()["loss_gradient"]
    assert all(parameter.grad is None for parameter in model.parameters())
    value = expected(
        model(torch.tensor(X))[:, 0], torch.tensor(y[:, 1] if y.ndim > 1 else y).double()
    )
    value.backward()
    assert section["loss"] == pytest.approx(value.item())
    assert section["circuits"]["0"]["norm"] == pytest.approx(model[0].weights.grad.norm().item())
    assert section["classical"]["n_weights"] == 4


def test_whole_numbers_that_few_rows_share_are_real_targets():
    report = diagnose(hybrid(), X, np.round(100 * X[:, 0])).to_dict()
    assert report["loss_gradient"]["loss_name"] == "squared error"
    assert report["skipped"]["separation"] == "y holds real targets, not classes"


def many_frequencies(x):
    for power in range(4):
        qml.AngleEmbedding(3**power * x, WIRES, rotation="XY"[power % 2])


def by_values(x):
    for wire in WIRES:
        qml.RY(float(x[wire]), wire)


@pytest.mark.parametrize(
    ("model", "scales", "indices"),
    [
        (hybrid(), [1, 1, 1], None),
        (hybrid(), [1, 40, 1], [1]),
        (hybrid(), [0.01, 0.01, 1], [0, 1]),
        (hybrid(), [1e-3, 1, 1], [0]),
        (hybrid(), [0, 0, 1], None),  # no scaling would move those
        (hybrid(encode=lambda x: qml.AngleEmbedding(x / 255, WIRES)), [255] * 3, None),
        (hybrid(encode=lambda x: qml.AngleEmbedding(x.atan(), WIRES)), [9] * 3, None),
        (hybrid(encode=many_frequencies), [1, 1, 1], None),
        (hybrid(nn.Linear(3, 3)), [300] * 3, [0, 1, 2]),
        (hybrid(nn.Linear(3, 3)), [0.05] * 3, None),  # training widens that
        (hybrid(nn.Linear(3, 3)), [1e-4] * 3, [0, 1, 2]),
        (as_layer(layer(by_values)), [1, 1, 40], [2]),
    ],
)
def test_input_range(model, scales, indices):
    found = finding(diagnose(model, X[:20] * scales), "input-range")
    assert (found and found["evidence"]["indices"]) == indices


def test_inputs_that_a_saturated_layer_holds_still_are_named():
    found = finding(diagnose(hybrid(nn.Tanh()), 500 + 50 * X[:20]), "input-range")
    assert found["evidence"]["indices"] == [0, 1, 2]


def amplitudes(x):
    qml.AmplitudeEmbedding(x, [0, 1], pad_with=0, normalize=True)


def of_the_sum(x):
    qml.RY(x[..., 0] + x[..., 1], 0)
    qml.RY(x[..., 2], 1)


@pytest.mark.parametrize(
    ("encode", "first", "rows", "y", "words"),
    [
        (amplitudes, [], X, Y, "x from −x"),
        (amplitudes, [], X, X[:, 0], "x from −x"),
        (of_the_sum, [], X, X[:, 0] > X[:, 1], "x[0] from x[1]"),
        (amplitudes, [], X, X[:, 0] * X[:, 1] > 0, None),  # the labels are as blind
        (amplitudes, [], X + 5, Y, None),  # no row is near another's opposite
        (amplitudes, [nn.Linear(3, 3)], X, Y, None),  # its bias breaks the symmetry
        (of_the_sum, [], X, X[:, 0] > -X[:, 1], None),
        (lambda x: qml.RY(x[..., 2], 0), [], X, Y, None),  # which is `unused-inputs`
    ],
)
def test_blind_symmetry(encode, first, rows, y, words):
    report = diagnose(hybrid(*first, encode=encode, n_wires=2), rows, y)
    found = finding(report, "blind-symmetry")
    assert "symmetry" in report.to_dict()
    assert words in found["message"] if words else found is None


def by_first_axis(x):
    for wire in WIRES:
        qml.RY(x[wire], wire)


class RowByRow(nn.Sequential):
    def forward(self, x):
        return torch.stack([self[0](row) for row in x])


@pytest.mark.parametrize(
    "encode", [by_first_axis, lambda x: qml.AngleEmbedding(x - x.mean(), WIRES, rotation="Y")]
)
def test_rows_mixed(encode):
    plain, rows = layer(encode), torch.tensor(X[:3])
    assert not torch.allclose(plain(rows), torch.stack([plain(row) for row in rows]))
    for model in (plain, hybrid(encode=encode), accelerate(hybrid(encode=encode))):
        assert finding(diagnose(model, X[:9]), "rows-mixed")["severity"] == "critical"
    assert finding(diagnose(plain), "rows-mixed")
    for model in (as_layer(plain), RowByRow(plain), layer()):
        assert not finding(diagnose(model, X[:9]), "rows-mixed")


def trained(model, parameters, lr=0.1):
    optimizer, recorder = torch.optim.SGD(parameters, lr), PathRecorder(model)
    for _ in range(4):
        optimizer.zero_grad()
        loss = (model(torch.tensor(X[:20]))[:, 0] - torch.tensor(X[:20, 0])).square().mean()
        loss.backward()
        optimizer.step()
        recorder.record(loss)
    return recorder.path


def test_the_training_section(tmp_path):
    model = hybrid()
    first, start = tangent_kernel(model, X[:20]).flatten(), model[0].weights.detach().clone()
    path = trained(model, model.parameters())
    last = tangent_kernel(model, X[:20]).flatten()
    report = diagnose(model, X[:20], X[:20, 0], path=path)
    section = report.to_dict()["training"]
    assert section["kernel_drift"] == pytest.approx(
        1 - torch.cosine_similarity(first, last, 0).item()
    )
    assert section["tensors"]["0.weights"]["moved"] == pytest.approx(
        model[0].weights.dist(start).item()
    )
    assert (section["first_loss"], section["last_loss"]) == tuple(path.losses[[1, -1]].tolist())
    assert not finding(report, "weights-not-moving")
    report.save(tmp_path / "report.json")
    page = Report.load(tmp_path / "report.json")._repr_html_()
    assert "The loss at each step" in page
    assert "How far each tensor has moved" in page
    assert "training" not in diagnose(model, X[:20]).to_dict()["skipped"]


def test_weights_not_moving_names_only_tensors_with_a_gradient():
    model = hybrid()
    model.spare = nn.Parameter(torch.ones(2))
    path = trained(model, model[1].parameters())
    assert finding(diagnose(model, X, path=path), "weights-not-moving")["evidence"] == {
        "tensors": ["0.weights"]
    }
    assert "weights-not-moving" in str(diagnose(model, path=path)).partition("Not checked")[2]
    stuck = finding(
        diagnose(model, X, path=trained(model, model.parameters(), 0)), "weights-not-moving"
    )
    assert "learning rate" in stuck["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": WeightPath(torch.ones(3, 5))}, "22 trainable weights, got 5"),
        ({"path": torch.ones(3, 22)}, "must be a WeightPath"),
        ({"loss": nn.MSELoss()}, "without X and y"),
        ({"y": Y, "loss": "mse"}, "must be a function"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        diagnose(hybrid(), X, **arguments)


def test_none_is_printed_only_when_every_check_ran():
    @qml.qnode(qml.device("default.qubit", wires=3))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, WIRES, rotation="Y")
        qml.BasicEntanglerLayers(weights, WIRES, rotation=qml.RY)
        return [qml.expval(qml.Z(wire)) for wire in WIRES]

    model = qml.qnn.TorchLayer(circuit, {"weights": (2, 3)})
    whole, partial = diagnose(model, X / 2, Y), diagnose(model)
    assert whole.findings == partial.findings == []
    assert "Findings\n  none\n\n" in str(whole)
    assert "none" not in str(partial).partition("Circuit")[0]
    assert "input-range" in str(partial)
    assert "trained on these rows" in whole.to_dict()["notes"][-1]


def test_a_comparison_takes_a_classical_model_and_states_a_shared_finding_once(tmp_path):
    models = {
        "shallow": QuantumEncodingLayer(3, 2),
        "deep": QuantumEncodingLayer(3, 4),
        "classical": nn.Linear(3, 1),
    }
    comparison = compare(models, X, Y)
    comparison.save(tmp_path / "all.json")
    for text in (str(comparison), Comparison.load(tmp_path / "all.json")._repr_html_()):
        assert text.count("dead-weights") == text.count("they do no harm") == 1
        assert "3 of the 18" in text
        assert "3 of the 36" in text
    frame, classical = comparison.to_frame(), comparison.reports["classical"].to_dict()
    assert frame["n_parameters"].tolist() == [18, 36, 4]
    assert frame.loc["classical", ["loss", "effective_dimension", "readout_accuracy"]].notna().all()
    assert (classical["circuits"], classical["findings"]) == ([], [])
    with pytest.raises(TypeError, match="calls no circuit"):
        diagnose(models["classical"], X, Y)

"""`ablate`, held to scikit-learn's scores and to tasks whose answer is known."""

import copy
import json
import random
import runpy
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

from bench import architectures
from hqnn_forge import _core, _progress, study
from hqnn_forge.cli import main
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.study import ablation

ROWS = ["model", "frozen_circuit", "no_entanglement", "no_circuit", "linear", "rbf_svm"]
QUICK = {"epochs": 2, "folds": 2}
X = np.random.default_rng(0).uniform(-2, 2, (120, 2))
XOR = X[:, 0] * X[:, 1] > 0


def hybrid(n_outputs=1, entangles=True, last=nn.Identity):
    """Only the CNOT lets the one output see both inputs."""

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        qml.RY(weights[0], 0)
        qml.RY(weights[1], 1)
        if entangles:
            qml.CNOT([0, 1])
        return [qml.expval(qml.Z(1))]

    layer = qml.qnn.TorchLayer(circuit, {"weights": 2})
    return nn.Sequential(layer, nn.Linear(1, n_outputs), last())


def test_a_circuit_that_is_needed_is_found_to_help():
    found = study.ablate(hybrid, X, XOR, lr=0.2, folds=3).to_dict()
    assert list(found["scores"]) == ROWS
    assert found["scores"]["model"]["mean"] > 0.9
    assert {found["verdicts"][name] for name in ("no_entanglement", "no_circuit", "linear")} == {
        "better"
    }
    assert found["n_parameters"] == {
        "model": 4,
        "frozen_circuit": 2,
        "no_entanglement": 4,
        "no_circuit": 5,
    }


@pytest.mark.parametrize(
    ("n_outputs", "last"), [(1, nn.Sigmoid), (2, nn.Identity), (2, lambda: nn.Softmax(1))]
)
def test_logits_and_probabilities_both_train(n_outputs, last):
    found = study.ablate({"own": lambda: hybrid(n_outputs, last=last)}, X, XOR, lr=0.2, folds=2)
    assert max(found.scores["own"].by_fold) > 0.85  # two weights may stick in a local minimum


def test_the_baselines_are_scikit_learns_on_the_contests_folds():
    y = np.where(X[:, 0] + X[:, 1] ** 2 > 2.5, "rare", "usual")
    found = study.ablate({"own": hybrid}, X * [1, 1000], y, epochs=1, seed=3)
    order = np.random.default_rng(3).permutation(len(X))
    options = {"cv": StratifiedKFold(5), "scoring": "balanced_accuracy"}
    for name, kind in {"linear": LogisticRegression, "rbf_svm": SVC}.items():
        pipeline = make_pipeline(StandardScaler(), kind(class_weight="balanced"))
        expected = cross_val_score(pipeline, X[order], y[order], **options)
        np.testing.assert_allclose(found.scores[name].by_fold, expected)


def test_row_scores_average_to_the_balanced_accuracy():
    rng = np.random.default_rng(0)
    y, guesses = rng.choice(3, 50, p=[0.7, 0.2, 0.1]), rng.choice(3, 50)
    scores = ablation._row_scores(guesses, ablation.Targets.of(y, 50), np.arange(50))
    assert scores.mean() == pytest.approx(balanced_accuracy_score(y, guesses))


def test_real_targets_are_scored_by_r_squared():
    y = 3 * np.cos(X[:, 0] + 1) * np.cos(X[:, 1])
    found = study.ablate(hybrid, X, y, lr=0.2, folds=3)
    assert found.metric == "r2"
    assert found.scores["model"].mean > 0.95 > found.scores["no_entanglement"].mean


def test_no_held_out_row_is_trained_on():
    trained, scored = [], []

    class Spy(nn.Linear):
        def __init__(self):
            super().__init__(2, 1)
            self.seen = set()

        def forward(self, x):
            rows = set(x[:, 0].tolist())
            if self.training:
                self.seen |= rows
            elif self.seen:
                trained.append(self.seen)
                scored.append(rows)
            return super().forward(x)

    study.ablate({"spy": Spy}, X, XOR, epochs=1, folds=4)
    assert [(len(a), len(b), a & b) for a, b in zip(trained, scored, strict=True)] == 4 * [
        (90, 30, set())
    ]


def test_on_random_labels_nothing_beats_chance():
    y = np.random.default_rng(1).integers(2, size=len(X))
    for score in study.ablate(hybrid, X, y, epochs=5).scores.values():
        assert score.mean < 0.5 + 3 * score.standard_error


@pytest.mark.parametrize(
    "name", [n for n in architectures.ARCHITECTURES if "returns the loss" not in n]
)
def test_models_as_people_publish_them(name):
    model, rows = architectures.example(name, 16)
    y = model(rows).detach().reshape(16, -1) + torch.rand(16, 1)
    found = study.ablate(lambda: architectures.example(name, 2)[0], rows, y, epochs=1, folds=2)
    assert not [reason for reason in found.skipped.values() if "failed" in reason]
    assert {"model", "no_circuit"} <= found.scores.keys()


def test_variants_of_a_layer_with_training_noise_differ_from_it():
    def build():
        return HybridBinaryClassifier(2, 2, noise_level=0.05, init_seed=0)

    losses = study.ablate(build, X, XOR, **QUICK).losses
    assert len({tuple(losses[name]) for name in ROWS[:4]}) == 4


def test_a_variant_that_does_not_apply_is_named_and_the_rest_go_on():
    found = study.ablate(lambda: hybrid(entangles=False), X, XOR, **QUICK)
    assert found.skipped == {"no_entanglement": "the circuit has no gate on two wires"}
    assert len(found.scores) == 5
    assert "No score for no entanglement" in str(found)


def test_a_training_that_diverges_is_named_and_the_rest_go_on():
    class Steep(nn.Linear):
        def forward(self, x):
            return super().forward(x).mul(1e3).exp()

    found = study.ablate({"steep": lambda: Steep(2, 1), "own": hybrid}, X, X[:, 0], **QUICK)
    assert "diverged" in found.skipped["steep"]
    assert (found.best, list(found.verdicts)) == ("own", ["linear", "rbf_svm"])


def test_a_loss_of_ones_own_gets_y_as_it_was_given():
    seen = []

    def hinge(outputs, y):
        seen.extend(y.tolist())
        return (1 - y * outputs[:, 0]).relu().mean()

    found = study.ablate({"own": hybrid}, X, 2.0 * XOR - 1, loss=hinge, lr=0.2, folds=2)
    assert set(seen) == {-1, 1}
    assert max(found.scores["own"].by_fold) > 0.85  # two weights may stick in a local minimum


def test_workers_give_the_same_result_and_global_state_is_left_alone(monkeypatch):
    def build():
        return nn.Sequential(nn.Dropout(0.1), hybrid())

    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return generators, random.getstate(), torch.get_num_threads(), _core.thread_count()

    before, alone = state(), study.ablate(build, X, XOR, n_jobs=1, **QUICK).to_dict()
    monkeypatch.setattr(ablation, "WORTH_PROCESSES", 0)
    assert study.ablate(build, X, XOR, n_jobs=2, **QUICK).to_dict() == alone
    assert state() == before


def test_a_model_that_cannot_be_sent_to_workers_trains_here(monkeypatch):
    monkeypatch.setattr(ablation, "WORTH_PROCESSES", 0)
    lock = threading.Lock()
    found = study.ablate(lambda: lock and hybrid(), X, XOR, n_jobs=2, **QUICK)
    assert list(found.scores) == ROWS
    assert "cannot be pickled" in found.notes[0]


def test_progress_runs_to_the_end():
    shares = []
    with _progress.listening(lambda _label: nullcontext(shares.append)):
        study.ablate(hybrid, X, XOR, **QUICK)
    assert shares == [done / 12 for done in range(1, 13)]


MADE = hybrid()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"build": MADE}, "may have seen the test rows"),
        ({"build": {"made": MADE}}, "may have seen the test rows"),
        ({"build": lambda: MADE}, "new model each time"),
        ({"build": lambda: nn.Sequential(MADE)}, "share trainable"),
        ({"build": lambda: 3}, "must return a torch module"),
        ({"build": lambda: nn.Linear(2, 1)}, "calls no circuit"),
        ({"build": {"linear": hybrid}}, "distinct names"),
        ({"build": {}}, "distinct names"),
        ({"y": np.arange(120) % 3}, "3 classes"),
        ({"y": np.arange(120) == 0}, "has one row"),
        ({"y": XOR[:5]}, "one label for each"),
        ({"y": None}, "targets of X"),
        ({"y": np.r_[np.nan, X[1:, 0]]}, "finite"),
        ({"X": np.ones((120, 5))}, "Features must be of length|does not take"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"loss": lambda outputs, y: outputs}, "one number"),
        ({"lr": -1}, "lr"),
        ({"folds": 1}, "folds"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study.ablate(**{"build": hybrid, "X": X, "y": XOR} | arguments)


def test_a_copy_of_one_untrained_model_is_a_new_model():
    assert "model" in study.ablate(lambda: copy.deepcopy(MADE), X, XOR, **QUICK).scores


def test_it_saves_and_users_names_stay_text(tmp_path):
    found = study.ablate({"$a_\n\\x$": hybrid, "_b": hybrid}, X, XOR, **QUICK)
    for suffix in ("png", "svg", "json"):
        found.save(tmp_path / f"result.{suffix}")
    assert json.loads((tmp_path / "result.json").read_text()) == found.to_dict()
    assert "$a_\\n\\x$" in str(found)


MODEL_FILE = """
from torch import nn
from hqnn_forge.encoding import QuantumEncodingLayer
print("loaded")
def make():
    return nn.Sequential(QuantumEncodingLayer(2, 1), nn.Linear(2, 1))
def classical():
    return nn.Linear(2, 1)
made = make()
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(MODEL_FILE)
    lines = [f"{a},{b},{'yes' if c else 'no'},{a + b}" for (a, b), c in zip(X, XOR, strict=True)]
    (tmp_path / "rows.csv").write_text("\n".join(["a,b,kind,total", *lines]))

    def run(*arguments):
        status = main(["ablate", *arguments, "--data", "rows.csv", "--epochs", "2", "--folds", "2"])
        return status, *capfd.readouterr()

    return run


def test_the_command_takes_classes_and_runs_on_workers(command, monkeypatch):
    arguments = "own.py:make", "--label", "kind", "--drop", "total", "--json"
    status, alone, _ = command(*arguments, "--jobs", "1")
    assert (status, list(json.loads(alone)["scores"])) == (0, ROWS)
    monkeypatch.setattr(ablation, "WORTH_PROCESSES", 0)
    assert command(*arguments, "--jobs", "2")[1] == alone


def test_the_command_takes_candidates_and_real_targets(command):
    status, out, _ = command(
        "own.py:make", "own.py:classical", "--label", "total", "--drop", "kind"
    )
    assert status == 0
    assert "R²" in out
    assert "own.py:classical" in out


def test_the_command_refuses_a_model_that_exists(command):
    status, _, err = command("own.py:made", "--label", "kind", "--drop", "total")
    assert status == 2
    assert "own.py:made must be a function" in err


class Ending(nn.Module):
    def __init__(self, measure, ending):
        super().__init__()

        @qml.qnode(qml.device("default.qubit", wires=2))
        def circuit(inputs, weights):
            qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
            qml.StronglyEntanglingLayers(weights, [0, 1])
            return measure()

        self.layer, self.ending = qml.qnn.TorchLayer(circuit, {"weights": (2, 2, 3)}), ending

    def forward(self, x):
        return self.ending(self.layer(x))


def first_z():
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize(
    ("measure", "ending", "loss", "names"),
    [
        (lambda: qml.probs(0), lambda p: p[:, 1], None, [0, 1]),
        (lambda: qml.probs(0), lambda p: p, None, [0, 1]),
        (first_z, lambda z: (1 + z) / 2, nn.BCELoss(), [0, 1]),
        (first_z, lambda z: 1 - (4 * z).sigmoid(), None, [0, 1]),
        (first_z, lambda z: 2 * z, nn.BCEWithLogitsLoss(), ["no", "yes"]),
        (first_z, lambda z: 3.5 + z, nn.MSELoss(), [3.0, 4.0]),
    ],
)
def test_one_output_is_read_as_what_it_is(measure, ending, loss, names):
    y = np.array(names)[(X[:, 0] > 0).astype(int)]
    candidates = {"it": lambda: Ending(measure, ending)}
    found = study.ablate(candidates, X, y, loss=loss, lr=0.2, epochs=12, folds=2)
    assert found.scores["it"].mean > 0.85


def test_logits_of_several_labels_are_scored_as_probabilities():
    candidates, y = {"line": lambda: nn.Linear(2, 2)}, (X > 0).astype(float)
    found = study.ablate(candidates, X, y, loss=nn.BCEWithLogitsLoss(), lr=0.3, folds=2)
    assert found.scores["line"].mean > 0.8


def test_a_model_that_is_one_layer_has_every_variant():
    found = study.ablate(lambda: hybrid()[0], X, XOR, **QUICK)
    assert list(found.scores) == ROWS


def test_the_example_cures_each_draft(capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/does_the_circuit_help.py"))
    printed, scores = capsys.readouterr().out, example["contest"].scores
    assert all(code in printed for code in ("input-range", "blind-symmetry", "unused-inputs"))
    for name in example["cured"]:
        assert f"{name}: no warning" in printed
        assert scores[name].mean > scores[f"{name}, draft"].mean + 0.03

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hqnn_forge.cli import main
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import PathKernelClassifier
from hqnn_forge.study import kernel_contest
from hqnn_forge.study._validation import Score

QUICK = {"layers": 2, "epochs": 10, "folds": 3}


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iris = datasets.load_iris(as_frame=True)
    iris.data.assign(kind=iris.target_names[iris.target]).to_csv("iris.csv", index=False)

    def run(options):
        line = f"path-kernel iris.csv --label kind --layers 2 --epochs 10 --folds 3 {options}"
        return main(line.split()), *capfd.readouterr()

    return run


def shuffled(X, y):
    """The rows in the order that seed 0 gives them."""
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_defaults_come_within_a_few_points_of_the_rbf_svm(name):
    contest = kernel_contest(*getattr(datasets, f"load_{name}")(return_X_y=True))
    assert contest.accuracies["path_kernel"].mean > 0.92
    assert contest.lead.mean > -0.04


def test_classical_rows_equal_pipelines_fitted_inside_each_fold():
    X, y = datasets.load_wine(return_X_y=True)
    accuracies = kernel_contest(X, y, qubits=2, **QUICK).accuracies
    for method, steps in {"rbf_svm": [PCA(2)], "rbf_svm_all_features": []}.items():
        expected = cross_val_score(
            make_pipeline(StandardScaler(), *steps, SVC()), *shuffled(X, y), cv=3
        )
        np.testing.assert_allclose(accuracies[method].by_fold, expected)


@pytest.mark.parametrize(("kernel", "method"), [("path", "path"), ("tangent", "final_tangent")])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_quantum_rows_equal_the_classifier_from_the_same_weights(kernel, method, n_classes):
    X, y = datasets.load_iris(return_X_y=True)
    contest = kernel_contest(X, y % n_classes, **QUICK)
    X, y = shuffled(X, y % n_classes)
    paths, expected = iter(contest.paths), []

    def next_layer(width):
        layer = IsingEncodingLayer(width, 2, shared_weights=False).double()
        torch.nn.utils.vector_to_parameters(next(paths).weights[0], layer.parameters())
        return layer

    for seen, unseen in StratifiedKFold(3).split(X, y):
        angles = 0.6 * StandardScaler().fit(X[seen]).transform(X)
        classifier = PathKernelClassifier(model=next_layer, kernel=kernel, epochs=10)
        expected.append(classifier.fit(angles[seen], y[seen]).score(angles[unseen], y[unseen]))
    np.testing.assert_allclose(contest.accuracies[f"{method}_kernel"].by_fold, expected)


def test_units_and_class_names_do_not_matter():
    X, y = datasets.load_iris(return_X_y=True)
    changed = kernel_contest(X * [1e300, 1e-300, 1, 1e5], np.array(["c", "a", "b"])[y], **QUICK)
    assert changed.accuracies == kernel_contest(X, y, **QUICK).accuracies


def test_one_feature_a_rare_class_and_too_many_rows():
    y = np.repeat(["common", "rare"], [998, 2])
    X = np.random.default_rng(0).normal(size=(1000, 1))
    contest = kernel_contest(X, y, max_rows=50, **QUICK)
    assert contest.class_sizes == {"common": 50, "rare": 2}
    assert [contest.settings[key] for key in ("inputs", "qubits", "folds")] == [1, 3, 2]
    assert str(contest).startswith("52 of 1,000 rows")


def test_folds_that_agree_by_luck_keep_the_error_of_their_rows():
    assert Score.of([np.array([1, 1, 1, 0])] * 2).standard_error == pytest.approx(
        (3 / 16 / 7) ** 0.5
    )
    assert Score.of([np.ones(4), np.zeros(4)]).standard_error == pytest.approx(0.5)


def test_the_verdict_needs_two_standard_errors():
    contest = kernel_contest(*datasets.load_iris(return_X_y=True), **QUICK)
    for lead, words in {0.05: "beat", 0.03: "did not beat", -0.05: "did worse than"}.items():
        assert f"path kernel {words} the RBF" in str(replace(contest, lead=Score(lead, 0.02, ())))


def test_text_json_and_file_agree(run):
    status, out, err = run("--json --out r.json")
    record = json.loads(out)
    assert (status, err, record) == (0, "", json.loads(Path("r.json").read_text()))
    assert record["class_sizes"] == {"setosa": 50, "versicolor": 50, "virginica": 50}
    assert record["geometric_difference"]["sqrt_m"] == 10
    _, text, _ = run("")
    for figures in record["methods"].values():
        assert "{accuracy:.3f} ± {standard_error:.3f}".format(**figures) in text
    assert f"{record['geometric_difference']['path_kernel']:.2f}" in text


@pytest.mark.parametrize(
    ("name", "mark"), [("r.png", b"\x89PNG"), ("r.PDF", b"%PDF"), ("r.svg", b"RBF SVM")]
)
def test_figures_are_saved(run, name, mark):
    assert run(f"--out {name}")[0] == 0
    assert mark in Path(name).read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out r.txt", ".png"), ("--out no/r.png", "does not exist"), ("--qubits 30", "at most")],
)
def test_bad_options_are_refused_in_one_line(run, options, message):
    status, out, err = run(options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.eye(4), [0, 0, 0, 0], "two classes"),
        (np.eye(4), [0, 0, 0, 1], "class '1' has one row"),
        (np.eye(4), [0, 1, None, 1], "no label in row 2"),
        (np.eye(4), [0, 1], "one label for each"),
        (pd.DataFrame(np.ones((4, 2))), [0, 0, 1, 1], "no feature varies"),
    ],
)
def test_bad_tables_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        kernel_contest(X, y)


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/path_kernel.py"))
    assert "the RBF SVM on the same inputs" in capsys.readouterr().out

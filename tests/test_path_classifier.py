import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import PathKernelClassifier, alignment_weights, path_kernel
from hqnn_forge.models import HybridBinaryClassifier
from path_oracle import assert_close, flat, jacobians, on_default_qubit, own_layer

X = np.random.default_rng(0).normal(0, 0.6, (300, 3))
Y = X[:, 1] > X[:, 2]


def quick(**options):
    return PathKernelClassifier(**{"n_layers": 3, "epochs": 5, "random_state": 0} | options)


def test_a_seeded_fit_leaves_numpys_generator_alone():
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    quick().fit(X[:20], Y[:20])
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_it_keeps_scikit_learns_contract():
    results = check_estimator(quick(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_default_circuit_learns_what_the_mirror_symmetric_one_cannot():
    def accuracy(**options):
        classifier = quick(n_layers=10, epochs=100, **options).fit(X[:100], Y[:100])
        return classifier.score(X[100:], Y[100:])

    assert accuracy() > 0.93
    assert accuracy(model=lambda width: IsingEncodingLayer(width, 10)) < 0.62


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_it_comes_close_to_an_rbf_svm(name):
    rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    rows = make_pipeline(StandardScaler(), PCA(4)).fit_transform(rows)
    rows *= 0.6 / rows[:, 0].std()
    ours, theirs = (
        cross_val_score(classifier, rows, labels, cv=3).mean()
        for classifier in (quick(n_layers=10, epochs=100), SVC())
    )
    assert ours > theirs - 0.05


@pytest.mark.parametrize("kernel", ["path", "tangent"])
def test_the_svm_has_the_kernel_of_the_trained_output_alone(kernel):
    torch.manual_seed(0)
    model = own_layer()
    start = flat(model)
    classifier = quick(model=model, kernel=kernel, epochs=3, min_step=99, C=3).fit(X[:8], Y[:8])
    (path,) = classifier.paths_
    assert torch.equal(flat(model), start)
    assert torch.equal(path.weights[0], start)

    steps = path.weights[[0, -1] if kernel == "path" else [-1]]
    twin, rows = on_default_qubit(model), torch.tensor(X[:10])
    first = [jacobians(twin, rows, step)[:, : len(start)].numpy() for step in steps]
    expected = sum(J @ J[:8].T for J in first) / len(steps)
    svm = SVC(kernel="precomputed", C=3).fit(expected[:8], Y[:8])
    scores = classifier.decision_function(X[:10])
    np.testing.assert_allclose(scores, svm.decision_function(expected), atol=1e-6)


def test_alignment_weighting():
    classifier = quick(weighting="alignment").fit(X[:30], Y[:30])
    model, path = classifier.models_[0], classifier.paths_[0].thin()
    weights = alignment_weights(model, path, X[:30], Y[:30])
    assert_close(classifier.kernel_weights_[0], weights)
    kernel = path_kernel(model, path, X[:30], weights=weights).numpy()
    expected = SVC(kernel="precomputed").fit(kernel, Y[:30]).decision_function(kernel)
    np.testing.assert_allclose(classifier.decision_function(X[:30]), expected, atol=1e-8)


def test_grid_search_over_a_pipeline_with_named_classes():
    frame = pd.DataFrame(100 * X[:60, :2], columns=["a", "b"])
    labels = pd.cut(frame.a, [-np.inf, -25, 25, np.inf], labels=["low", "middle", "high"])
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), quick())
    search = GridSearchCV(pipeline, {"pathkernelclassifier__C": [1, 100]}, cv=2).fit(frame, labels)
    assert search.score(frame, labels) > 0.85
    fitted = search.best_estimator_[-1]
    assert [model.n_qubits for model in fitted.models_] == [3, 3, 3]
    assert fitted.model_inputs([[1, 2]]).tolist() == [[1, 2, 0]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": HybridBinaryClassifier(3, 3, 2, dropout_p=0.2)},
        {"model": own_layer()},
        {"model": IsingEncodingLayer(3, 2), "loss": nn.functional.l1_loss},
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_a_seeded_fit_repeats_pickles_and_leaves_the_global_generator(options):
    state = torch.get_rng_state()
    first, second = (quick(**options).fit(X[:20], Y[:20]) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), state)
    for other in (second, pickle.loads(pickle.dumps(first)), copy.deepcopy(first)):
        np.testing.assert_array_equal(other.decision_function(X), first.decision_function(X))


def uncopyable():
    layer = IsingEncodingLayer(3, 1)
    layer.lock = threading.Lock()
    return layer


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (np.eye(21), np.arange(21) % 2), "21 features.*PCA"),
        ({}, (X, np.ones(len(X))), "one class"),
        ({"kernel": "rbf"}, (X, Y), "kernel must be"),
        ({"weighting": "best"}, (X, Y), "weighting must be"),
        ({"min_step": -1}, (X, Y), "min_step"),
        ({"C": 0}, (X, Y), "C must be"),
        ({"model": IsingEncodingLayer(4, 1)}, (X, Y), "must have 4 features"),
        ({"model": uncopyable()}, (X, Y), "pass a function"),
        ({"model": "ising"}, (X, Y), "expected a TorchLayer"),
    ],
)
def test_bad_arguments_are_named(options, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(**options).fit(*data)

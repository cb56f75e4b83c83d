"""A support vector machine on the quantum path kernel, as a scikit-learn estimator."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from hqnn_forge._checks import check_choice, check_fits_in_memory, check_number
from hqnn_forge._engine import keeping_random_state, module_of, recording_gradients, row_blocks
from hqnn_forge._limits import MAX_FEATURE_QUBITS
from hqnn_forge.encoding import IsingEncodingLayer

from .paths import WeightPath
from .tangent import TILE_BYTES, alignment_weights, path_kernel
from .training import train_path

MIN_QUBITS = 3
"""On two wires the default circuit cannot represent XOR."""


class _FirstOutput(nn.Module):
    """A model's first output: the one that a named loss trains."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.model(x)
        return outputs.reshape(len(x), -1)[:, :1]


class PathKernelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Trains a quantum model, then fits an SVM on the path kernel of the trained output.

    With more than two classes, each gets a model, a path and an SVM, against the rest, and a
    logistic regression weighs their scores. Features become angles as they are: scale them first,
    to a standard deviation of about 0.6.

    Parameters
    ----------
    n_layers : int
        The depth of the default model.
    model : torch.nn.Module or callable, optional
        A module, of which a copy is trained from its current weights, or a function from the number
        of features to a new module. The default is an `IsingEncodingLayer` with a weight for each
        gate and a qubit for each of at most 20 features, padded with zeros to at least three.
    kernel : {"path", "tangent"}
        The path kernel, or the tangent kernel at the final weights.
    epochs, lr, loss
        As for `train_path`, with Adam. A function of your own gets labels of 0.0 and 1.0, and the
        kernel is then that of all the model's outputs.
    min_step : float
        As for `WeightPath.thin`.
    weighting : {"uniform", "alignment"}
        The mean over the thinned path, or the sum with `alignment_weights`.
    C : float
        The SVM's penalty for errors.
    random_state : int or numpy.random.RandomState, optional
        Seeds the weights of a new model, and any dropout in training.

    Attributes
    ----------
    classes_ : ndarray
        With two, the lists below have one entry, whose positive class is ``classes_[1]``.
    models_ : list of torch.nn.Module
        The trained models. They take `model_inputs`.
    paths_ : list of WeightPath
        Their whole paths, from the untrained weights on.
    kernel_paths_, kernel_weights_ : list of WeightPath, list of Tensor or None
        The `path` and `weights` that `path_kernel` is given.
    svms_ : list of sklearn.svm.SVC
    combiner_ : sklearn.pipeline.Pipeline or None
        For more than two classes, the map from the SVMs' scores to those of the classes.
    X_fit_ : ndarray
        The training rows, as the models take them.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(0, 0.6, (60, 3))
    >>> y = np.where(X[:, 1] > X[:, 2], "above", "below")
    >>> classifier = PathKernelClassifier(4, epochs=100, random_state=0).fit(X, y)
    >>> classifier.predict([[0, 1, -1], [0, -1, 1]]).tolist()
    ['above', 'below']
    """

    def __init__(
        self,
        n_layers: int = 10,
        *,
        model: Any = None,
        kernel: str = "path",
        epochs: int = 1000,
        lr: float = 0.1,
        loss: Any = "bce",
        min_step: float = 0.1,
        weighting: str = "uniform",
        C: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.n_layers = n_layers
        self.model = model
        self.kernel = kernel
        self.epochs = epochs
        self.lr = lr
        self.loss = loss
        self.min_step = min_step
        self.weighting = weighting
        self.C = C
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on rows `X` of shape (n_samples, n_features), with any class labels `y`."""
        self._check_settings()
        X, y = validate_data(self, X, y, dtype=np.float64, copy=True)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(f"y must hold at least two classes, got one class: {classes.tolist()}")
        if self.model is None and X.shape[1] > MAX_FEATURE_QUBITS:
            raise ValueError(
                f"X has {X.shape[1]} features, but the default model takes a qubit for each and at "
                f"most {MAX_FEATURE_QUBITS}; reduce them first, "
                "with sklearn.decomposition.PCA for example"
            )
        check_fits_in_memory(f"a kernel of {len(X):,} rows", 8 * len(X) ** 2, "use fewer rows")
        X = padded(X, MIN_QUBITS if self.model is None else 0)
        random = check_random_state(self.random_state)
        fitted = [
            self._fit_class(X, (y == label).astype(np.float64), random.randint(2**31))
            for label in (classes if len(classes) > 2 else classes[1:])
        ]
        *parts, scores = map(list, zip(*fitted, strict=True))
        self.models_, self.paths_, self.kernel_paths_, self.kernel_weights_, self.svms_ = parts
        self.classes_, self.X_fit_, self.combiner_ = classes, X, None
        if len(classes) > 2:
            self.combiner_ = fit_combiner(np.transpose(scores), y)
        return self

    def _check_settings(self) -> None:
        """Those that would otherwise fail only after training."""
        check_choice("kernel", self.kernel, ("path", "tangent"))
        check_choice("weighting", self.weighting, ("uniform", "alignment"))
        check_number("min_step", self.min_step)
        if not (isinstance(self.C, int | float | np.number) and 0 < self.C <= math.inf):
            raise ValueError(f"C must be a positive number, got {self.C!r}")

    def _fit_class(self, X: NDArray[Any], y: NDArray[Any], seed: int) -> tuple[Any, ...]:
        """One class's entry for each of the fitted lists, and its SVM's scores for `X`."""
        with _seeded(seed), recording_gradients():  # the seed also decides any dropout
            model = self._new_model(X.shape[1])
            whole = train_path(model, X, y, epochs=self.epochs, lr=self.lr, loss=self.loss)
        path = (
            whole.thin(self.min_step) if self.kernel == "path" else WeightPath(whole.weights[-1:])
        )
        trained = self._trained_output(model)
        weights = alignment_weights(trained, path, X, y) if self.weighting == "alignment" else None
        kernel = path_kernel(trained, path, X, weights=weights).numpy()
        # The seed changes no result, but without one SVC draws from NumPy's global generator.
        svm = SVC(kernel="precomputed", C=self.C, random_state=0).fit(kernel, y)
        return model, whole, path, weights, svm, svm.decision_function(kernel)

    def _new_model(self, n_features: int) -> nn.Module:
        if self.model is None:
            return IsingEncodingLayer(n_features, self.n_layers, shared_weights=False).double()
        if callable(self.model) and not isinstance(self.model, nn.Module):
            return module_of(self.model(n_features))
        return _copied(module_of(self.model))

    def _trained_output(self, model: nn.Module) -> nn.Module:
        """The model as the module whose kernel the SVM uses."""
        is_single = hasattr(model, "quantum_layer") or getattr(model, "n_outputs", None) == 1
        return model if is_single or callable(self.loss) else _FirstOutput(model)

    def model_inputs(self, X: Any) -> NDArray[np.float64]:
        """`X` as `models_` take it: checked against the training data, and padded like it."""
        check_is_fitted(self, "svms_")
        return padded(validate_data(self, X, dtype=np.float64, reset=False), self.X_fit_.shape[1])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The SVM's score (n_samples,) for two classes, else the logits (n_samples, n_classes)."""
        X = self.model_inputs(X)
        scores = np.empty((len(X), len(self.svms_)))
        parts = zip(self.models_, self.kernel_paths_, self.kernel_weights_, self.svms_, strict=True)
        for column, (model, path, weights, svm) in enumerate(parts):
            trained, support = self._trained_output(model), self.X_fit_[svm.support_]
            for rows in row_blocks(len(X), 8 * len(support), TILE_BYTES):
                kernel = path_kernel(trained, path, X[rows], support, weights=weights).numpy()
                scores[rows, column] = kernel @ svm.dual_coef_[0] + svm.intercept_[0]
        return scores[:, 0] if self.combiner_ is None else self.combiner_.decision_function(scores)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        scores = self.decision_function(X)
        chosen = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        labels: NDArray[Any] = self.classes_[chosen]
        return labels


def fit_combiner(scores: NDArray[np.float64], y: NDArray[Any]) -> Pipeline:
    """The map to the classes from the scores of one SVM for each, against the rest.

    Each SVM has its own kernel, so the scores have no common scale. The highest one would seldom
    name a class that lies between two others.
    """
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(scores, y)


def padded(X: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    """`X` with columns of zeros added, up to `width`."""
    return np.pad(X, [(0, 0), (0, max(width - X.shape[1], 0))])


def _copied(model: nn.Module) -> nn.Module:
    try:
        return copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise TypeError(
            f"model cannot be copied ({error}); pass a function that makes it from the number of "
            "features instead"
        ) from error


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator, which modules draw their weights from, for one block."""
    with keeping_random_state():
        torch.default_generator.manual_seed(int(seed))
        yield

"""Trains a circuit once, and scores rows by every method that this training allows."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC

from hqnn_forge._engine import keeping_random_state
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import WeightPath, path_kernel, train_path

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trial:
    """A trained layer, and the rows to score, of which the first ``len(y_train)`` trained it."""

    layer: IsingEncodingLayer
    path: WeightPath
    X: Floats
    y_train: NDArray[np.bool_]

    @classmethod
    def train(
        cls,
        X: Floats,
        y_train: NDArray[np.bool_],
        rng: np.random.Generator,
        *,
        layers: int,
        shared_weights: bool,
        epochs: int,
        loss: str,
    ) -> "Trial":
        with keeping_random_state():
            layer = IsingEncodingLayer(X.shape[1], layers, shared_weights=shared_weights).double()
        weights = layer.qlayer.weights.detach()
        weights.copy_(torch.from_numpy(rng.normal(size=weights.shape)))
        path = train_path(layer, X[: len(y_train)], y_train, epochs=epochs, loss=loss)
        return cls(layer, path, X, y_train)

    def stretches(self) -> dict[str, WeightPath]:
        """The part of the path that each kernel averages over."""
        return {
            "path_kernel": self.path.thin(),
            "final_tangent_kernel": WeightPath(self.path.weights[-1:]),
            "untrained_tangent_kernel": WeightPath(self.path.weights[:1]),
        }

    def kernel(self, stretch: WeightPath) -> Floats:
        """Between all rows and the training rows."""
        return path_kernel(self.layer, stretch, self.X).numpy()[:, : len(self.y_train)]

    def svm_scores(self, kernel: Floats) -> Floats:
        """Above 0 for each row that an SVM on `kernel` takes for the positive class."""
        svm = SVC(kernel="precomputed").fit(kernel[: len(self.y_train)], self.y_train)
        return np.asarray(svm.decision_function(kernel))

    def circuit_scores(self) -> Floats:
        with torch.no_grad():
            return np.asarray(self.layer(self.X)[:, 0])

"""The named losses, each as a function of the margins: a row's output times its label of ±1."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from hqnn_forge._engine import Vector

MarginLoss = Callable[[Vector], tuple[Vector, Vector]]
"""Maps margins to each row's loss, and its derivative by the margin."""

LEAST_PROBABILITY = 1e-12


def _bce(margins: Vector) -> tuple[Vector, Vector]:
    chances = 0.5 + 0.5 * margins
    clipped = np.minimum(np.maximum(chances, LEAST_PROBABILITY), 1)
    return -np.log(clipped), (clipped == chances) * -0.5 / clipped


def _mse(margins: Vector) -> tuple[Vector, Vector]:
    errors = margins - 1
    return errors**2, 2 * errors


def _bce_of_logits(margins: Vector) -> tuple[Vector, Vector]:
    return np.logaddexp(0, -margins), -expit(-margins)


def _mse_of_logits(margins: Vector) -> tuple[Vector, Vector]:
    """The squared error of 2 sigmoid(logit) − 1, which is the expected label."""
    wrong = expit(-margins)
    return 4 * wrong**2, -8 * wrong**2 * (1 - wrong)


OF_EXPECTATIONS: dict[str, MarginLoss] = {"bce": _bce, "mse": _mse}
OF_LOGITS: dict[str, MarginLoss] = {"bce": _bce_of_logits, "mse": _mse_of_logits}

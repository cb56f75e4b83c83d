"""What a model's outputs mean, and the Fisher information that follows from it."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import Jacobians, Model

from .endings import squashing

Likelihood = Literal["bernoulli", "categorical", "gaussian"]

# Smaller probabilities are the square of an amplitude's rounding error.
NEGLIGIBLE_PROBABILITY = 1e-26


class Scores(NamedTuple):
    """How the Fisher matrix follows from outputs and their Jacobian J.

    Attributes
    ----------
    of
        Gives rows S of J's shape, with Fisher matrix SᵀS. It may overwrite J.
    divisor
        For outputs that are probabilities, what their squared derivatives are divided by.
    """

    of: Callable[[Tensor, Tensor], Tensor]
    divisor: Callable[[Tensor], Tensor] | None = None


def default_likelihood(model: Model) -> Likelihood | None:
    """What the model's outputs mean, where that needs no guess."""
    if model.quantum_layer is not None and Jacobians(model, []).n_outputs == 1:
        return "bernoulli"
    if circuit := model.layer_circuit:
        return "categorical" if circuit.returns_probabilities else "gaussian"
    return None


def choose_likelihood(model: Model, given: Likelihood | None) -> Likelihood:
    if given is not None:
        check_choice("likelihood", given, get_args(Likelihood))
        return given
    if (default := default_likelihood(model)) is None:
        raise ValueError(
            f"what the outputs of {model.name} mean cannot be guessed: pass "
            "likelihood='bernoulli' (one logit), 'categorical' (several) or 'gaussian'"
        )
    return default


def scores_for(
    likelihood: str, shape: torch.Size, last_node: Any, measured: Collection[Any]
) -> Scores:
    """For the `Jacobians.example` of a model."""
    if likelihood == "gaussian":
        return Scores(lambda _, jacobian: jacobian)
    n_outputs = shape.numel()
    if (likelihood == "bernoulli") != (n_outputs == 1):
        need = "one logit" if likelihood == "bernoulli" else "several logits"
        raise ValueError(f"a {likelihood} model must give {need} for each row, got {n_outputs}")
    ending = squashing(last_node, measured)
    if ending is None:
        return Scores(_bernoulli_logit if likelihood == "bernoulli" else _categorical_logits)
    if likelihood == "bernoulli" and ending in ("Sigmoid", "Softmax"):
        return _of_probabilities(lambda p: p * (1 - p))
    if ending == "Softmax":
        return _of_probabilities(lambda p: p)
    raise ValueError(
        f"likelihood={likelihood!r} reads logits, but the model ends in a {ending.lower()}; "
        "pass the model without that last step"
    )


def _bernoulli_logit(logit: Tensor, jacobian: Tensor) -> Tensor:
    return jacobian.mul_((logit.sigmoid() * (-logit).sigmoid()).sqrt()[:, :, None])


def _categorical_logits(logits: Tensor, jacobian: Tensor) -> Tensor:
    p = logits.softmax(dim=1)[:, :, None]
    return p.sqrt() * (jacobian - (p * jacobian).sum(dim=1, keepdim=True))


def _of_probabilities(divisor: Callable[[Tensor], Tensor]) -> Scores:
    def over_root(p: Tensor, jacobian: Tensor) -> Tensor:
        variance = divisor(p)
        factors = torch.where(variance > NEGLIGIBLE_PROBABILITY, variance.rsqrt(), 0)
        return factors[:, :, None] * jacobian

    return Scores(over_root, divisor)

"""What a model's outputs mean, and the Fisher information that follows from it."""

from collections.abc import Callable, Collection
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import Jacobians, Model

Likelihood = Literal["bernoulli", "categorical", "gaussian"]
Scores = Callable[[Tensor, Tensor], Tensor]
"""Maps outputs and their Jacobian J to rows S of the same shape, with Fisher matrix SᵀS.

It may overwrite J."""

# Smaller probabilities are the square of an amplitude's rounding error.
NEGLIGIBLE_PROBABILITY = 1e-26
_RESHAPING = ("View", "Squeeze", "Unsqueeze", "Reshape", "UnsafeView", "ToCopy", "Clone", "Alias")
_BOUNDING = ("Clamp", "Select", "Slice", "Transpose", "Permute", "TBack", "Expand", "Stack", "Cat")
_RESCALING = ("Add", "Sub", "Rsub", "Mul", "Div", "Neg", "Reciprocal", "Log", "Mean")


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
        return lambda _, jacobian: jacobian
    n_outputs = shape.numel()
    if (likelihood == "bernoulli") != (n_outputs == 1):
        need = "one logit" if likelihood == "bernoulli" else "several logits"
        raise ValueError(f"a {likelihood} model must give {need} for each row, got {n_outputs}")
    ending = _squashing(last_node, measured)
    if ending is None:
        return _bernoulli_logit if likelihood == "bernoulli" else _categorical_logits
    if likelihood == "bernoulli" and ending in ("Sigmoid", "Softmax"):
        return lambda p, jacobian: _over_root(jacobian, p * (1 - p))
    if ending == "Softmax":
        return lambda p, jacobian: _over_root(jacobian, p)
    raise ValueError(
        f"likelihood={likelihood!r} reads logits, but the model ends in a {ending.lower()}; "
        "pass the model without that last step"
    )


def _squashing(node: Any, measured: Collection[Any], changed: bool = False) -> str | None:
    """The sigmoid or softmax that an autograd graph ends in, if any."""
    while node is not None:
        if node in measured:
            return None if changed else "Softmax"
        name = type(node).__name__
        if name.startswith(("SigmoidBackward", "SoftmaxBackward")):
            return "rescaled " * changed + name[:7]
        if name.startswith(("ExpBackward", "LogSigmoid")):
            return "function of an exponential"
        sources = [source for source, _ in node.next_functions if source is not None]
        if name.startswith(("Stack", "Cat")):
            return next(
                filter(None, (_squashing(source, measured, changed) for source in sources)), None
            )
        if name.startswith("LogSoftmax") or len(sources) != 1:
            return None
        if name.startswith(_RESCALING) and not name.startswith(("Addmm", "Addmv")):
            changed = True
        elif not name.startswith(_RESHAPING + _BOUNDING):
            return None
        node = sources[0]
    return None


def _bernoulli_logit(logit: Tensor, jacobian: Tensor) -> Tensor:
    return jacobian.mul_((logit.sigmoid() * (-logit).sigmoid()).sqrt()[:, :, None])


def _categorical_logits(logits: Tensor, jacobian: Tensor) -> Tensor:
    p = logits.softmax(dim=1)[:, :, None]
    return p.sqrt() * (jacobian - (p * jacobian).sum(dim=1, keepdim=True))


def _over_root(jacobian: Tensor, variance: Tensor) -> Tensor:
    return (
        torch.where(variance > NEGLIGIBLE_PROBABILITY, variance.rsqrt(), 0)[:, :, None] * jacobian
    )

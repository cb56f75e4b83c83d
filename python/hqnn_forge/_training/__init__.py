"""Targets, losses, optimisers and the fast loop of training."""

from .objectives import Loss, make_objective
from .optimizers import MakeOptimizer, make_step
from .targets import LossFunction, Targets, check_loss

__all__ = [
    "Loss",
    "LossFunction",
    "MakeOptimizer",
    "Targets",
    "check_loss",
    "make_objective",
    "make_step",
]

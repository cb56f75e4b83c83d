"""Losses, optimisers and the fast loop of training."""

from .objectives import Loss, make_objective
from .optimizers import MakeOptimizer, make_step

__all__ = ["Loss", "MakeOptimizer", "make_objective", "make_step"]

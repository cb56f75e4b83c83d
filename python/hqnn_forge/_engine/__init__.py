"""Runs the circuit of any accepted model on batches of inputs and weights.

`Circuit` finds a model's quantum layer, and `Circuit.bind` gives a `Batch` to ask for outputs,
states or Jacobians. Callers never learn, except as text, which path ran.
"""

from .batch import Batch, NotApplicableError, row_blocks
from .circuit import Circuit
from .isolation import undisturbed
from .layer import EngineLayer, as_layer, run_qnode
from .network import Network

__all__ = [
    "Batch",
    "Circuit",
    "EngineLayer",
    "Network",
    "NotApplicableError",
    "as_layer",
    "row_blocks",
    "run_qnode",
    "undisturbed",
]

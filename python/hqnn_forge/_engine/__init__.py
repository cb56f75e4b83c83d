"""Runs the circuit of any accepted model on batches of inputs and weights.

`Circuit` finds a model's quantum layer, and `Circuit.bind` gives a `Batch` to ask for outputs,
states or Jacobians. Callers never learn, except as text, which path ran.
"""

from .batch import Batch, NotApplicableError, flat_gradients, row_blocks, take_rows
from .circuit import Circuit, torch_layers
from .isolation import keeping_random_state, recording_gradients, undisturbed
from .layer import EngineLayer, as_layer, run_qnode
from .network import Network

__all__ = [
    "Batch",
    "Circuit",
    "EngineLayer",
    "Network",
    "NotApplicableError",
    "as_layer",
    "flat_gradients",
    "keeping_random_state",
    "recording_gradients",
    "row_blocks",
    "run_qnode",
    "take_rows",
    "torch_layers",
    "undisturbed",
]

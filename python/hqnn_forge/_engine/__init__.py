"""Runs the circuit of any accepted model on batches of inputs and weights.

`Circuit` finds a model's quantum layer, and `Circuit.bind` gives a `Batch` to ask for outputs,
states or Jacobians. Callers never learn, except as text, which path ran.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

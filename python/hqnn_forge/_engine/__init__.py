"""Finds the circuits of any model, and runs them on batches of inputs and weights.

`model_of` gives a `Model`, and `circuit_of` one of its circuits. `Circuit.bind` gives a `Batch` to
ask for outputs, states or derivatives, and `Jacobians` has those of the whole model.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

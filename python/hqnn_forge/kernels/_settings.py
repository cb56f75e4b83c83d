"""Checks of the arguments that the tangent kernels and their training share."""

import math
import numbers
from typing import Any

from numpy.typing import NDArray

from hqnn_forge._checks import data_rows
from hqnn_forge._engine import Circuit


def check_number(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number of at least 0, got {value!r}")


def model_rows(circuit: Circuit, name: str, values: Any) -> NDArray[Any]:
    """Data for the circuit's model. Only a model with classical layers takes rows of any shape."""
    is_layer = circuit.model is circuit.layer
    is_layer &= len(list(circuit.model.parameters())) == len(circuit.weights)
    data = data_rows(name, values, matrix=is_layer)
    if is_layer:
        circuit.check_width(name, data.shape[1])
    return data

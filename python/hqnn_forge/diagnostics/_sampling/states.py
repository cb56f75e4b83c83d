"""The states of a layer at random inputs and weights, a block at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from hqnn_forge._checks import check_choice, data_rows, to_numpy
from hqnn_forge._engine import (
    Batch,
    Circuit,
    Forward,
    circuit_of,
    split_columns,
    undisturbed,
)
from hqnn_forge._tensors import real_tensor

from .draws import drawing_inputs, drawn_data, seeded

Inputs = Literal["random"] | Tensor
MAX_KEPT_DRAWS = 2**23


def layer_circuit(layer: Any, X: Any, name: str | None, forward: Forward | None) -> Circuit:
    if name is None and isinstance(getattr(layer, "quantum_layer", None), nn.Module):
        raise TypeError(f"expected a layer, got {type(layer).__name__}; pass its quantum_layer")
    return circuit_of(layer, X, name, forward)


@contextmanager
def sampling_states(circuit: Circuit, inputs: Any) -> Iterator[Tensor | None]:
    """A block in which to draw states. It gives `fixed_input` of `inputs`."""
    with undisturbed(circuit.module), torch.no_grad():
        fixed = fixed_input(circuit, inputs)
        guard = drawing_inputs(circuit, math.pi, "give one that it takes with inputs=")
        with guard if fixed is None and not circuit.has_data else nullcontext():
            yield fixed


def state_sampler(
    circuit: Circuit,
    fixed: Tensor | None,
    blocks: Sequence[slice],
    generator: torch.Generator | None,
) -> Callable[..., Batch]:
    """Draws all inputs, unless they are `fixed`, and then all weights, for blocks of states.

    The result binds the blocks whose indices it is given, taking a row of each in turn.
    """
    generator, sizes = seeded(generator), [block.stop - block.start for block in blocks]
    tensors = [circuit.weights[name] for name in circuit.trainable]
    unit_inputs = _uniform_blocks(generator, sizes, circuit.n_features if fixed is None else 0)
    unit_weights = _uniform_blocks(generator, sizes, sum(tensor.numel() for tensor in tensors))

    def bind(*blocks: int) -> Batch:
        def in_turn(unit: Callable[[int], Tensor]) -> Any:
            return np.stack([unit(i).numpy() for i in blocks], axis=1).reshape(n_rows, -1)

        def angles(unit: Callable[[int], Tensor], start: float) -> Tensor:
            table = in_turn(unit)
            table -= start
            table *= 2 * math.pi
            return torch.from_numpy(table)

        n_rows = sum(sizes[i] for i in blocks)
        weights = split_columns(angles(unit_weights, 0), tensors)
        if fixed is None and circuit.has_data:
            rows = drawn_data(circuit, torch.from_numpy(in_turn(unit_inputs)))
        elif fixed is None:
            rows = circuit.prepare(angles(unit_inputs, 0.5))
        else:
            rows = circuit.prepare(fixed).expand(n_rows, -1)
        return circuit.bind(rows, dict(zip(circuit.trainable, weights, strict=True)))

    return bind


def fixed_input(circuit: Circuit, inputs: Any) -> Tensor | None:
    """An `inputs` argument as a matrix of one row, or None if it says "random"."""
    if isinstance(inputs, str):
        check_choice("inputs", inputs, ["random"])
        return None
    row = to_numpy(inputs)
    if row.ndim != 1 or circuit.stated_features not in (None, len(row)):
        raise ValueError(
            f"inputs must be 'random' or one row of {circuit.n_features} features, "
            f"got shape {row.shape}"
        )
    fixed = real_tensor("inputs", data_rows("inputs", row[None]))
    circuit.note_inputs(fixed)
    return fixed


def _uniform_blocks(
    generator: torch.Generator, sizes: Sequence[int], width: int
) -> Callable[[int], Tensor]:
    """One table of uniform draws, by block. A large one is not kept, but drawn again when asked."""

    def draw(i: int, source: torch.Generator) -> Tensor:
        return torch.rand(sizes[i], width, dtype=torch.float64, generator=source)

    if sum(sizes) * width <= MAX_KEPT_DRAWS:
        return [draw(i, generator) for i in range(len(sizes))].__getitem__
    starts = []
    for i in range(len(sizes)):
        starts.append(generator.get_state())
        draw(i, generator)
    return lambda i: draw(i, torch.Generator().set_state(starts[i]))

"""Measurements that the core takes itself: expectations of sums of Pauli words."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pennylane.measurements import ExpectationMP, MeasurementProcess
from torch import Tensor

from .gates import word_masks
from .program import Program


class PauliReadout(NamedTuple):
    """Outputs that are sums of the expectations of Pauli words."""

    words: list[tuple[int, int]]
    coefficients: NDArray[np.float64]  # (n_outputs, n_words)
    is_plain: bool = False  # each output is its own word

    def outputs(self, expectations: Tensor) -> Tensor:
        if self.is_plain:
            return expectations
        return expectations @ torch.from_numpy(self.coefficients).T

    def seeds(self, cotangents: Tensor | None) -> NDArray[np.float64]:
        """Weights of outputs as weights of words; by default, each output alone."""
        if cotangents is None:
            return self.coefficients[None]
        if not self.is_plain:
            cotangents = cotangents.double() @ torch.from_numpy(self.coefficients)
        return cotangents.numpy(force=True)

    def of_first_output(self) -> "PauliReadout":
        (used,) = self.coefficients[0].nonzero()
        return PauliReadout([self.words[word] for word in used], self.coefficients[:1, used])


def pauli_readout(
    measurements: Sequence[MeasurementProcess], index: Mapping[Hashable, int], n_qubits: int
) -> PauliReadout | None:
    sentences = [
        m.obs.pauli_rep if type(m) is ExpectationMP and m.obs is not None else None
        for m in measurements
    ]
    if any(sentence is None for sentence in sentences):
        return None
    words = {word: None for sentence in sentences for word in sentence}  # type: ignore[union-attr]
    position = {word: column for column, word in enumerate(words)}
    coefficients = np.zeros((len(sentences), len(words)))
    for output, sentence in enumerate(sentences):
        for word, coefficient in sentence.items():  # type: ignore[union-attr]
            coefficients[output, position[word]] = complex(coefficient).real
    masks = [word_masks(word, index, n_qubits) for word in words]
    return PauliReadout(masks, coefficients, np.array_equal(coefficients, np.eye(len(words))))


def one_wire_readout(program: Program) -> PauliReadout:
    """X, Y and Z of each wire. It gives values, but no derivatives."""
    bits = [1 << (program.n_qubits - 1 - wire) for wire in range(program.n_wires)]
    words = [masks for bit in bits for masks in ((bit, 0), (bit, bit), (0, bit))]
    return PauliReadout(words, np.empty((0, len(words))), is_plain=True)

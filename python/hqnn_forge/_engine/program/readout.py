"""Measurements that the core takes itself: expectations of sums of Pauli words."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pennylane.measurements import ExpectationMP, MeasurementProcess

from .gates import word_masks


class PauliReadout(NamedTuple):
    """Outputs that are sums of the expectations of Pauli words."""

    words: list[tuple[int, int]]
    coefficients: NDArray[np.float64]  # (n_outputs, n_words)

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
    return PauliReadout([word_masks(word, index, n_qubits) for word in words], coefficients)

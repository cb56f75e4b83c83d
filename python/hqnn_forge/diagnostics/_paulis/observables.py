"""A cost as a sum of Pauli words."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.pauli import PauliSentence

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine import NotApplicableError, Word

MAX_DECOMPOSED_WIRES = 8


class Observable(NamedTuple):
    """A `WalkObservable` of `hqnn/walks.hpp`."""

    words: list[Word]
    coefficients: list[float]
    projected: Sequence[int] = ()
    are_separate: bool = False


def first_output(measurement: MeasurementProcess, wires: Sequence[Hashable]) -> Observable:
    is_probability = type(measurement) is ProbabilityMP and measurement.obs is None
    is_projector = type(measurement) is ExpectationMP and isinstance(
        measurement.obs, BasisStateProjector
    )
    if is_probability or is_projector:
        return Observable([()], [1.0], [wires.index(wire) for wire in measurement.wires or wires])
    return weighted_sum([measurement], [1.0], wires)


def weighted_sum(
    measurements: Sequence[MeasurementProcess], weights: Sequence[float], wires: Sequence[Hashable]
) -> Observable:
    """`weights` has an entry for each output. The constant, which has no gradient, is left out."""
    index = {wire: position for position, wire in enumerate(wires)}
    terms, start = defaultdict[Word, float](float), 0
    for m in measurements:
        size = 2 ** len(m.wires or wires) if isinstance(m, ProbabilityMP) else 1
        own = np.array(weights[start : (start := start + size)])
        for word, factor in _sentence(m, own, wires).items() if own.any() else ():
            placed = tuple(sorted((index[wire], letter) for wire, letter in word.items()))
            terms[placed] += complex(factor).real
    kept = {word: factor for word, factor in terms.items() if word and factor}
    return Observable(list(kept), list(kept.values())) if kept else Observable([()], [0.0])


def _sentence(
    m: MeasurementProcess, weights: np.ndarray, wires: Sequence[Hashable]
) -> PauliSentence:
    is_expectation, read = type(m) is ExpectationMP and m.obs is not None, m.wires or wires
    if is_expectation and m.obs.pauli_rep is not None:
        return m.obs.pauli_rep * float(weights[0])
    is_probability = type(m) is ProbabilityMP and m.obs is None
    if not (is_expectation or is_probability) or len(read) > MAX_DECOMPOSED_WIRES:
        raise NotApplicableError(
            f"{type(m).__name__} on {len(read)} wires is no short sum of words"
        )
    with qml.QueuingManager.stop_recording():
        matrix = np.diag(weights) if is_probability else weights[0] * to_numpy(qml.matrix(m.obs))
        return qml.pauli_decompose(matrix, wire_order=read, pauli=True, check_hermitian=False)


def one_wire_words(n_wires: int) -> Observable:
    words: list[Word] = [((wire, letter),) for wire in range(n_wires) for letter in "XYZ"]
    return Observable(words, [1.0] * len(words), are_separate=True)

"""The dimension of the Lie algebra that a circuit's trainable gates generate."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pennylane.pauli import PauliSentence, PauliVSpace, PauliWord
from torch import nn

from hqnn_forge import _core
from hqnn_forge._checks import check_count
from hqnn_forge._engine import (
    NO_WEIGHT,
    AngleSources,
    Circuit,
    Forward,
    NotApplicableError,
    Word,
    circuit_of,
    undisturbed,
)
from hqnn_forge._limits import MAX_LIE_DIMENSION
from hqnn_forge._records import scalar_fields

from ._paulis.frame import CliffordFrame
from ._paulis.gates import quarter_turns, steps_of


@dataclass(frozen=True)
class LieDimension:
    """The size of a circuit's dynamical Lie algebra.

    Attributes
    ----------
    is_complete
        False if the search stopped at `max_dimension`, so that the algebra is larger.
    bounds_rank
        Whether no input, noise or fixed gate other than a Clifford gate lies between the weights.
        Only then is the dimension a bound on the rank of the quantum Fisher matrix.
    """

    layer_type: str
    n_qubits: int
    dimension: int
    is_complete: bool
    bounds_rank: bool

    def to_dict(self) -> dict[str, Any]:
        """The fields."""
        return scalar_fields(self)


def lie_dimension(
    layer: nn.Module | Circuit,
    *,
    max_dimension: int = 4096,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> LieDimension:
    """The dimension of the algebra of the trainable gates' generators, at any width.

    Each generator is carried through the fixed Clifford gates before it. Gates that share a weight
    give one summed generator if they commute and stand together; otherwise each counts.

    Parameters
    ----------
    layer
        A layer, or a model.
    max_dimension
        Where to stop.
    X, circuit, forward
        As for `circuit_summary`.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> lie_dimension(QuantumEncodingLayer(3, 3)).dimension  # all of su(8)
    63
    """
    max_dimension = check_count("max_dimension", max_dimension, maximum=MAX_LIE_DIMENSION)
    return lie_algebra(circuit_of(layer, X, circuit, forward), max_dimension, takes_sums=True)


def lie_algebra(circuit: Circuit, max_dimension: int, takes_sums: bool) -> LieDimension:
    """Without `takes_sums`, it refuses what only PennyLane's far slower closure can do."""
    with undisturbed(circuit.module):
        generators, bounds_rank = _generators(circuit.angle_sources)
    words, sums = list[Word](), generators
    closure: list[Any] = []
    is_complete = True
    # A word that is in the algebra can leave a sum, which may then be a word itself.
    while is_complete and (new := [next(iter(own)) for own in sums if len(own) == 1]):
        words += new
        closure, is_complete = _core.lie_closure(words, circuit.n_qubits, max_dimension)
        known = set(map(tuple, closure))
        sums = [{w: c for w, c in own.items() if w not in known} for own in sums]
    dimension = len(closure)
    if is_complete and any(sums):
        if not takes_sums:
            raise NotApplicableError("some generators are sums of Pauli words")
        found = _closed_sums([{word: 1.0} for word in dict.fromkeys(words)] + [*filter(None, sums)])
        dimension = sum(1 for _ in itertools.islice(found, max_dimension + 1))
        dimension, is_complete = min(dimension, max_dimension), dimension <= max_dimension
    return LieDimension(circuit.layer_type, circuit.n_qubits, dimension, is_complete, bounds_rank)


class _Generator(NamedTuple):
    weight: Hashable
    terms: dict[Word, float]


def _generators(sources: AngleSources) -> tuple[list[dict[Word, float]], bool]:
    frame, found = CliffordFrame(), list[_Generator]()
    is_interrupted, bounds_rank = False, not sources.batch.is_mixed
    for step in steps_of(sources.batch.trace.plan.program):
        entry = NO_WEIGHT if step.slot is None else int(sources.entries[step.slot])
        angle = 1.0 if step.slot is None else float(sources.rests[step.slot])
        if step.slot is not None and sources.features[step.slot] >= 0:
            angle = np.nan
        if entry == NO_WEIGHT:
            turns = [quarter_turns(rate * angle) for _, rate in step.terms]
            if step.kind in ("CNOT", "CZ"):
                frame.add_controlled(step.gate.wires, "X" if step.kind == "CNOT" else "Z")
            elif step.kind != "turn" or None in turns:
                is_interrupted = bool(found)
            else:
                for (word, _), count in zip(step.terms, turns, strict=True):
                    frame.add_turns(word, count or 0)
            continue
        assert step.slot is not None
        bounds_rank &= not is_interrupted
        factor = float(sources.factors[step.slot]) if entry >= 0 else 1.0
        terms = {}
        for word, rate in step.terms:
            image, sign = frame.carried(word)
            terms[image] = sign * rate * factor
        last = found[-1] if found and not is_interrupted else None
        weight = entry if entry >= 0 else sources.probed[step.slot].tobytes()
        if last and last.weight == weight and _commute(last.terms, terms):
            for word, rate in terms.items():
                last.terms[word] = last.terms.get(word, 0) + rate
            bounds_rank &= (
                entry < 0 or angle == 0
            )  # a shift of part of a sum is outside its algebra
        else:
            found.append(_Generator(weight, terms))
        is_interrupted = False
    kept = [{w: c for w, c in own.terms.items() if abs(c) > 1e-9} for own in found]
    return kept, bounds_rank


def _sentence(terms: dict[Word, float]) -> PauliSentence:
    return PauliSentence({PauliWord(dict(word)): factor for word, factor in terms.items()})


def _commute(first: dict[Word, float], second: dict[Word, float]) -> bool:
    return all(a.commutes_with(b) for a in _sentence(first) for b in _sentence(second))


def _closed_sums(generators: list[dict[Word, float]]) -> Iterator[PauliSentence]:
    """A basis, one element at a time, as `qml.lie_closure` cannot stop at a dimension."""
    sentences = list(map(_sentence, generators))
    space = PauliVSpace([own / max(map(abs, own.values())) for own in sentences], dtype=float)
    first = list(space.basis)
    yield from first
    for element in space.basis:  # which grows meanwhile
        for generator in first:
            bracket = element.commutator(generator)
            real = {word: c.imag for word, c in bracket.items() if abs(c) > 1e-9}
            size = len(space.basis)
            if real and len(space.add(PauliSentence(real) / max(map(abs, real.values())))) > size:
                yield space.basis[-1]

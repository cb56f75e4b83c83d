"""A program's gates in terms of Pauli words."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from .program import Gate

Word = tuple[tuple[int, str], ...]
"""Wires with their letters."""

LETTERS = "IXZY"  # in the order of the core's digits


def letters_by_bit(x: int, z: int) -> Iterator[tuple[int, str]]:
    """The factors of a word that is given as masks of its X and Z parts, the lowest bit first."""
    left = x | z
    while left:
        bit = (left & -left).bit_length() - 1
        yield bit, LETTERS[(x >> bit & 1) + 2 * (z >> bit & 1)]
        left &= left - 1


@functools.cache
def all_words(n_wires: int) -> list[Word]:
    return [
        tuple((wire, letter) for wire, letter in enumerate(letters) if letter != "I")
        for letters in itertools.product(LETTERS, repeat=n_wires)
    ]


@functools.cache
def word_matrices(n_wires: int) -> NDArray[np.complex128]:
    words = (qml.pauli.PauliWord(dict(word)) for word in all_words(n_wires))
    return np.array([word.to_mat(range(n_wires)) for word in words], np.complex128)


@functools.lru_cache(maxsize=256)
def generator_terms(name: str, n_wires: int) -> list[tuple[Word, float]]:
    """A one-angle gate is, up to a phase, the product of exp(-i rate angle word / 2) over these."""
    with qml.QueuingManager.stop_recording():
        generator = getattr(qml, name)(0.0, wires=range(n_wires)).generator()
        sentence = generator.pauli_rep or qml.pauli_decompose(
            qml.matrix(generator, range(n_wires)), pauli=True
        )
    return [
        (tuple(sorted(word.items())), -2 * complex(factor).real)
        for word, factor in sentence.items()
        if word
    ]


def transfer_matrix(gate: Gate, is_channel: bool) -> NDArray[np.float64]:
    """How much of each word, by column, there is in a word that is carried back through a gate."""
    assert gate.matrix is not None
    return _transfer_matrix(gate.matrix.tobytes(), len(gate.wires) // (1 + is_channel), is_channel)


@functools.lru_cache(maxsize=1024)
def _transfer_matrix(entries: bytes, n_wires: int, is_channel: bool) -> NDArray[np.float64]:
    size, words = 2**n_wires, word_matrices(n_wires).reshape(4**n_wires, -1)
    matrix: Any = np.frombuffer(entries, np.complex128).reshape(size**2 if is_channel else size, -1)
    action = matrix if is_channel else np.kron(matrix, matrix.conj())
    return np.asarray((words.conj() @ action @ words.T).real / size)


def is_diagonal(matrix: NDArray[Any], tolerance: float = 0) -> bool:
    return bool(np.abs(matrix - np.diag(matrix.diagonal())).max() <= tolerance)

"""Carries Pauli words back through a growing list of Clifford gates."""

import functools
from typing import NamedTuple

from hqnn_forge._engine import Word, letters_by_bit


class _Pauli(NamedTuple):
    """i^power X^x Z^z, with a bit for each wire."""

    x: int = 0
    z: int = 0
    power: int = 0

    def times(self, other: "_Pauli") -> "_Pauli":
        swaps = (self.z & other.x).bit_count()
        return _Pauli(
            self.x ^ other.x, self.z ^ other.z, (self.power + other.power + 2 * swaps) % 4
        )


_I = _Pauli(power=1)


class CliffordFrame:
    """Holds C† P C for the X and the Z of each wire, where C is the product of the gates so far."""

    def __init__(self) -> None:
        self._images: dict[tuple[int, str], _Pauli] = {}

    def _image(self, factor: tuple[int, str]) -> _Pauli:
        wire, letter = factor
        if letter == "Y":
            return _I.times(self._image((wire, "X"))).times(self._image((wire, "Z")))
        return self._images.get(factor) or _Pauli((letter == "X") << wire, (letter == "Z") << wire)

    def _of_word(self, word: Word) -> _Pauli:
        return functools.reduce(_Pauli.times, map(self._image, word))

    def add_controlled(self, wires: tuple[int, ...], letter: str) -> None:
        """A CNOT for X, and a CZ for Z."""
        control, target = wires
        other = "Z" if letter == "X" else "X"
        self._images |= {
            (control, "X"): self._of_word(((control, "X"), (target, letter))),
            (target, other): self._of_word(((control, "Z"), (target, other))),
        }

    def add_turns(self, word: Word, count: int) -> None:
        """Each quarter turn about G takes a P that anticommutes with it to iGP."""
        axis = _I.times(self._of_word(word))
        moved = [(wire, own) for wire, letter in word for own in "XZ" if own != letter]
        for _ in range(count):
            self._images |= {factor: axis.times(self._image(factor)) for factor in moved}

    def carried(self, word: Word) -> tuple[Word, int]:
        """The word before all the gates, and its sign."""
        x, z, power = self._of_word(word)
        return tuple(letters_by_bit(x, z)), 1 - (power - (x & z).bit_count()) % 4

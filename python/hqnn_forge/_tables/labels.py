"""Turns a column of labels, as people type them, into class numbers."""

import itertools
from collections import defaultdict
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._limits import MAX_CLASSES
from hqnn_forge._text import listed

from .source import as_number, folded

_MISSING = {"", "na", "nan", "n/a", "#n/a", "<na>", "null", "?"}


class LabelReader:
    """Collects a label column block by block, in two bytes a row."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._spellings: dict[str, int] = defaultdict(itertools.count().__next__)
        self._first_rows: list[int] = []
        self._counts = np.zeros(MAX_CLASSES, dtype=np.int64)
        self._blocks: list[NDArray[np.int16]] = []

    def add(self, labels: NDArray[Any], first_row: int) -> None:
        codes = np.fromiter(map(self._spellings.__getitem__, labels.tolist()), np.intp, len(labels))
        if len(self._spellings) > MAX_CLASSES:
            raise ValueError(
                f"column {self._column!r} has more than {MAX_CLASSES:,} different values; "
                "--label must name a column of classes"
            )
        for spelling, code in list(self._spellings.items())[len(self._first_rows) :]:
            self._first_rows.append(first_row + int(np.argmax(codes == code)))
            if folded(spelling) in _MISSING:
                shown = f" ({spelling!r})" if spelling.strip() else ""
                raise ValueError(f"{self._place(code)}: the label is missing{shown}")
        self._counts += np.bincount(codes, minlength=MAX_CLASSES)
        self._blocks.append(codes.astype(np.int16))

    def measurements(self, cells: NDArray[Any], decimal_comma: bool) -> NDArray[np.float64] | None:
        """The whole column as real targets, or None if it holds classes."""
        from hqnn_forge._classes import are_real_targets

        texts = [cell.replace(",", ".") if decimal_comma else cell for cell in cells.tolist()]
        values = np.array([as_number(text) for text in texts], np.float64)
        is_number = np.isfinite(values)
        if is_number.mean() < 0.5 or not are_real_targets(values[is_number]):
            return None
        if not is_number.all():
            row = int(is_number.argmin())
            raise ValueError(
                f"data row {row + 1:,}, column {self._column!r}: "
                f"the target {str(cells[row])!r} is not a finite number"
            )
        return values

    def finish(self) -> tuple[NDArray[np.int16], tuple[str, ...], list[str]]:
        """Each row's class, the classes' names in ascending order, and notes on merged ones."""
        spellings = list(self._spellings)
        groups = defaultdict(list)
        for code in np.argsort(-self._counts[: len(spellings)], kind="stable"):
            groups[_meaning(spellings[code])].append(code)
        class_of = np.empty(len(spellings), dtype=np.int16)
        classes, notes = [], []
        for number, (_, codes) in enumerate(sorted(groups.items())):
            class_of[codes] = number
            names = list(dict.fromkeys(spellings[code].strip() for code in codes))
            classes.append(names[0])
            if len(names) > 1:
                notes.append(f"the labels {listed(names)} count as one class")
            if len(groups) > 2 and self._counts[codes].sum() == 1:
                raise ValueError(
                    f"{self._place(codes[0])}: no other row has the label {names[0]!r}; "
                    "correct it, or remove the row"
                )
        if len(classes) < 2:
            raise ValueError(f"column {self._column!r} holds only one class, {classes[0]!r}")
        labels = np.concatenate([class_of[block] for block in self._blocks])
        return labels, tuple(classes), notes

    def _place(self, code: int) -> str:
        return f"data row {self._first_rows[code] + 1:,}, column {self._column!r}"


def _meaning(label: str) -> tuple[bool, Decimal | str]:
    """A key that is equal for 1 and 1.0, or Cat and cat, and sorts numbers by value."""
    text = folded(label)
    try:
        number = Decimal(text)
    except InvalidOperation:
        return True, text
    return (False, number) if number.is_finite() else (True, text)

"""What every file format gives the reader, and which of its columns play which part."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._text import listed

_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class Roles:
    """Positions of columns. Those in no field were dropped on request."""

    features: list[int]
    label: int | None
    index: list[int]
    unnamed: list[int]


@dataclass(frozen=True)
class Block:
    """Consecutive rows. A cell that holds no number is NaN; labels are text, "" if missing."""

    features: NDArray[np.float64]
    labels: NDArray[Any] | None
    share_read: float


class Source(Protocol):
    """An open file. Rows count from 0 and leave out the header and empty rows."""

    names: list[str]
    notes: Sequence[str] = ()

    def feature_names(self, roles: Roles) -> list[str]:
        """A name for each column of a block's features."""
        return [self.names[column] for column in roles.features]

    def blocks(self, roles: Roles, stream: bool) -> Iterator[Block]:
        """All rows in order: with `stream` in blocks of bounded size, else in one."""

    def cell(self, roles: Roles, row: int, feature: int) -> str:
        """One entry of the features as the file spells it, for a message."""


def folded(text: str) -> str:
    """`text` without the differences that people do not mean: case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def not_numeric(name: str, kind: object) -> ValueError:
    return ValueError(f"column {name!r} holds {kind}, not numbers; leave it out with --drop")


def assign_roles(names: Sequence[str], label: str | None, drop: Sequence[str]) -> Roles:
    """Every named column that is not the label, dropped or a row index is a feature."""
    label_column = None if label is None else _find(names, label, "--label")
    dropped = {_find(names, name, "--drop") for name in drop}
    if label_column in dropped:
        raise ValueError(f"column {label!r} is given to both --label and --drop")
    roles = Roles(features=[], label=label_column, index=[], unnamed=[])
    for column, name in enumerate(names):
        if column == label_column or column in dropped:
            continue
        # pandas and R write their row index first, under an empty name.
        if _PANDAS_INDEX.fullmatch(name) or (column == 0 and not name):
            roles.index.append(column)
        else:
            (roles.features if name else roles.unnamed).append(column)
    if not roles.features:
        raise ValueError("no column is left for the features")
    return roles


def _find(names: Sequence[str], wanted: str, option: str) -> int:
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if folded(name) == folded(wanted)
    ]
    if len(matches) > 1:
        first, second = matches[0] + 1, matches[1] + 1
        raise ValueError(f"{option} {wanted!r} names both column {first} and column {second}")
    if not matches:
        present = listed([name for name in names if name])
        raise ValueError(f"{option} {wanted!r} is not one of the columns: {present}")
    return matches[0]

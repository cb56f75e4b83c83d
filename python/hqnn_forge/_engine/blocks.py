"""Cuts rows into blocks of bounded memory."""

from typing import Any, TypeVar

Table = TypeVar("Table", bound=Any)

BLOCK_BYTES = 2**25


def slices_of(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def row_blocks(n_rows: int, row_bytes: int, budget: int = BLOCK_BYTES) -> list[slice]:
    """Slices of the rows that each take about `budget` bytes."""
    return slices_of(n_rows, max(budget // max(row_bytes, 1), 1))


def take_rows(value: Table, block: Any) -> Table:
    """Some rows of a tensor or an array. A single row stands for all."""
    rows: Table = value if len(value) == 1 else value[block]
    return rows

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def usable_instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def set_instruction_set(name: str) -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...

# Circuits

class Program:
    def __init__(
        self,
        state_vector: type,
        n_qubits: int,
        n_slots: int,
        terms: Sequence[tuple[int, float, int, int]],
        gates: Sequence[tuple[Any, ...]],
        stages: Sequence[Sequence[tuple[Any, ...]]],
    ) -> None: ...
    def run(
        self,
        n_rows: int,
        period: int,
        tables: Sequence[NDArray[np.float64]],
        columns: Sequence[tuple[int, int]],
        initial: NDArray[np.complex128] | None,
        *,
        words: Sequence[tuple[int, int]] = ...,
        states: NDArray[np.complex128] | None = None,
        values: NDArray[np.float64] | None = None,
        seeds: NDArray[np.float64] | None = None,
        bras: NDArray[np.complex128] | None = None,
        targets: Sequence[int] = ...,
        jacobian: NDArray[np.float64] | None = None,
        initial_bras: NDArray[np.complex128] | None = None,
    ) -> None: ...

# Entanglement
def meyer_wallach(states: NDArray[np.complex128]) -> NDArray[np.float64]: ...

# Separation

# Inert parameters

# Gram matrices
def add_gram(
    kernel: NDArray[np.float64],
    left: NDArray[np.float64],
    right: NDArray[np.float64] | None = None,
    weight: float = 1.0,
) -> None: ...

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

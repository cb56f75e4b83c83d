import enum
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Never, TypeAlias, type_check_only

import numpy as np
from numpy.typing import NDArray

@type_check_only
class _BoundType(type): ...  # pybind11's metaclass

def usable_instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def set_instruction_set(name: str) -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...
def set_local_thread_count(count: int) -> int: ...

# Circuits

class SavedStates(metaclass=_BoundType):
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

class Program(metaclass=_BoundType):
    def __init__(
        self, n_qubits: int, mixed: bool, n_slots: int, gates: Sequence[tuple[Any, ...]]
    ) -> None: ...
    def along(self, slots: Sequence[int]) -> Program: ...
    def run(
        self,
        n_rows: int,
        tables: Sequence[NDArray[np.float64]],
        columns: NDArray[np.int64],
        initial: NDArray[np.complex128] | None,
        threads_that_fit: Callable[[int], int] | None = None,
        *,
        words: Sequence[tuple[int, int]] | None = None,
        states: NDArray[np.complex128] | None = None,
        values: NDArray[np.float64] | None = None,
        seeds: NDArray[np.float64] | None = None,
        bras: NDArray[np.complex128] | None = None,
        targets: NDArray[np.int64] | None = None,
        jacobian: NDArray[np.float64] | None = None,
        initial_bras: NDArray[np.complex128] | None = None,
        tangents: NDArray[np.complex128] | None = None,
        saves: bool = False,
        saved: SavedStates | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> SavedStates | None: ...

# Entanglement
def meyer_wallach(states: NDArray[np.complex128]) -> NDArray[np.float64]: ...

# Separation

class Summary(metaclass=_BoundType):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...  # made by `summarise`
    @property
    def counts(self) -> list[int]: ...
    def merged(self, other: Summary, /) -> Summary: ...
    def fisher_ratio(self) -> float: ...
    def effective_rank(self) -> float: ...
    def distance_factor(self) -> float: ...
    def distance_scales(self) -> list[float]: ...
    def rms_distances(self) -> list[float]: ...
    def measures(
        self, within_sum: float, between_sum: float, /
    ) -> tuple[int, int, float, float, float, float, float, float]: ...

def check_feature_shape(rows: int, cols: int, least_rows: int, /) -> None: ...
def check_finite(groups: Sequence[NDArray[Any]], first_row: int, /) -> None: ...
def summarise(
    groups: Sequence[NDArray[Any]],
    positive: NDArray[np.bool_] | None,
    first_row: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Summary: ...
def distance_sums(
    groups: Sequence[NDArray[Any]],
    positive: NDArray[np.bool_],
    scales: Sequence[float],
    progress: Callable[[float], None] | None = None,
) -> tuple[float, float]: ...
def cross_distance_sums(
    groups: Sequence[NDArray[Any]],
    positive: NDArray[np.bool_],
    other_groups: Sequence[NDArray[Any]],
    other_positive: NDArray[np.bool_],
    scales: Sequence[float],
    /,
) -> tuple[float, float]: ...
def paired_distances(
    groups: Sequence[NDArray[Any]],
    left: NDArray[np.intp],
    right: NDArray[np.intp],
    scales: Sequence[float],
    /,
) -> NDArray[np.float64]: ...
def pairwise_distances(
    groups: Sequence[NDArray[Any]],
    positive: NDArray[np.bool_],
    progress: Callable[[float], None] | None,
    /,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

# Inert parameters
class Content(enum.IntEnum):
    __pybind11_native_enum__: ClassVar[object]
    NONE = 0
    DIAGONAL = 1
    ANY = 2

class GateKind(enum.IntEnum):
    __pybind11_native_enum__: ClassVar[object]
    MIXING = 0
    DIAGONAL = 1
    CNOT = 2
    MEASUREMENT = 3

def inert_gates(
    gates: Sequence[tuple[GateKind, Sequence[int]]], measured: Sequence[Content]
) -> list[bool]: ...

# Pauli words
_Word: TypeAlias = Sequence[tuple[int, str]]

class WalkGate(enum.IntEnum):
    __pybind11_native_enum__: ClassVar[object]
    CNOT = 0
    CZ = 1
    ROTATION = 2
    INPUT = 3
    NOISE = 4
    PREPARED = 5

class WalkResult(metaclass=_BoundType):
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    @property
    def n_walks(self) -> int: ...
    @property
    def mean_square(self) -> float: ...
    @property
    def mean_square_error(self) -> float: ...
    @property
    def variances(self) -> list[float]: ...
    @property
    def in_reach(self) -> list[bool]: ...
    @property
    def total_variance(self) -> float: ...
    @property
    def total_variance_error(self) -> float: ...
    @property
    def total_variance_bound(self) -> float: ...

class Walker(metaclass=_BoundType):
    def __init__(
        self,
        n_wires: int,
        gates: Sequence[tuple[WalkGate, Sequence[_Word], int]],
        laws: Sequence[tuple[Sequence[float], Sequence[float], float]],
        inputs: NDArray[np.float64],
        dampings: Sequence[Sequence[float]],
        words: Sequence[_Word],
        coefficients: Sequence[float],
        projected: Sequence[int],
        are_separate: bool,
    ) -> None: ...
    def interfering_gate(self) -> int | None: ...
    def walk(self, n_walks: int, seed: int) -> WalkResult: ...

def lie_closure(
    generators: Sequence[_Word], n_wires: int, max_dimension: int
) -> tuple[list[list[tuple[int, str]]], bool]: ...

# Gram matrices
def add_gram(
    kernel: NDArray[np.float64],
    left: NDArray[np.float64],
    right: NDArray[np.float64] | None = None,
    weight: float = 1.0,
) -> None: ...
def centred_products(
    kernel: NDArray[np.float64], vector: NDArray[np.float64], /
) -> tuple[float, float, float]: ...
def fidelities(
    kernel: NDArray[np.float64],
    left: NDArray[np.complex128],
    right: NDArray[np.complex128] | None = None,
) -> None: ...

# Rydberg atoms
def rydberg_pure(
    energies: NDArray[np.float64], coupling: float, weights: Sequence[float], /
) -> NDArray[np.complex128]: ...
def rydberg_dephased(
    energies: NDArray[np.float64],
    coupling: float,
    weights: Sequence[float],
    decay: NDArray[np.float64],
    n_steps: int,
    /,
) -> NDArray[np.float64]: ...

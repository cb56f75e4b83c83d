"""How many samples a diagnosis can afford.

The estimate counts operations and reads no clock, so the counts are the same on every machine.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hqnn_forge._engine import Circuit, NotApplicableError

SECTION_SECONDS = 10.0
MOST_SECONDS = 60.0  # for the least sample that is of any use
MOST_BYTES = 2**31

# Rough rates of one core, in seconds for each gate.
_FAST_AMPLITUDE = 3e-10
_GENERAL_AMPLITUDE = 2e-8
_LONE_ROW = 1.5e-4  # what PennyLane adds where rows cannot run together
_GATES_PER_CALL = 20  # a lone row's fixed cost, in gates
_RUNS_PER_GRADIENT = 6


class Budget:
    """The cost of one circuit, and the notes on what it has ruled out.

    Attributes
    ----------
    run, gradient
        The seconds for one row's state or outputs, and for one row's gradient.
    """

    def __init__(self, circuit: Circuit, n_gates: int, path: str) -> None:
        n_amplitudes: int = (4 if circuit.may_be_mixed else 2) ** circuit.n_qubits
        is_fast = path.startswith("fast")
        per_gate = n_amplitudes * (_FAST_AMPLITUDE if is_fast else _GENERAL_AMPLITUDE)
        lone_row = (n_gates + _GATES_PER_CALL) * _LONE_ROW * ("a row at a time" in path)
        self.run = max(n_gates, 1) * per_gate + lone_row
        self.gradient = _RUNS_PER_GRADIENT * self.run
        self.state_bytes = 16 * n_amplitudes
        # Backpropagation keeps a few states for every gate; the adjoint method, a few in all.
        self.gradient_bytes = self.state_bytes * (4 if is_fast else 3 * n_gates)
        self.lowered: dict[str, str] = {}

    def count(self, what: str, usual: int, least: int, seconds: float, most: int = 2**62) -> int:
        """`usual`, or fewer of `what` if each takes too many `seconds`, or `most` is less."""
        least = min(least, usual)
        self.require(least * seconds)
        count = max(min(usual, most, math.floor(SECTION_SECONDS / seconds)), least)
        if count < usual:
            self.lowered[what] = f"{count:,} {what} in place of {usual:,}"
        return count

    def require(self, seconds: float = 0, n_bytes: int = 0) -> None:
        """Rule out a section whose least work is too much."""
        if seconds > MOST_SECONDS:
            raise NotApplicableError(f"it would take about {math.ceil(seconds / 60):,} minutes")
        if n_bytes > MOST_BYTES:
            raise NotApplicableError(f"it would take about {n_bytes / 1e9:,.0f} GB of memory")

    @contextmanager
    def threads(self, model: torch.nn.Module) -> Iterator[None]:
        """Keeps torch to one thread on a small model.

        Its many short steps gain little from more, and on a busy machine each waits for all.
        """
        before = torch.get_num_threads()
        if before == 1 or self.run > 1e-3 or sum(p.numel() for p in model.parameters()) > 10**5:
            yield
            return
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def notes(self) -> list[str]:
        counts = "; ".join(self.lowered.values())
        return [f"The circuit is costly, so sample counts were lowered: {counts}."] * bool(counts)

"""How many samples a diagnosis can afford.

The estimate counts operations and reads no clock, so the counts are the same on every machine.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from hqnn_forge._engine import Backend, Circuit, Extent, Model, NotApplicableError

SECTION_SECONDS = 10.0
MOST_SECONDS = 60.0  # for the least sample that is of any use
MOST_BYTES = 2**31
TOO_WIDE = 2**32  # amplitudes
WIDE_PATIENCE = 0.1  # of those times, at a width where the report is read for its quick findings

# Rough rates of one core.
RUNS_PER_GRADIENT = 6
CALL_SECONDS = 1.5e-3  # to record one call of a circuit, whatever its rows
EIGEN_SECONDS = 2e-9  # times the cube of a matrix's side, for the spectra of all draws
BYTE_SECONDS = 1e-9  # for what torch makes in a pass


@dataclass
class Budget:
    """The cost of one row of a circuit or of a model, and the counts that it has lowered.

    Attributes
    ----------
    run
        The seconds for one row's state or outputs.
    share
        Of a section's time, which the circuits of a model divide between them.
    """

    run: float
    state_bytes: int
    gradient_bytes: int
    lowered: dict[str, str]
    share: float = 1.0
    patience: float = 1.0

    @classmethod
    def of_circuit(
        cls,
        circuit: Circuit,
        n_gates: int,
        backend: Backend,
        cones: Extent | None,
        lowered: dict[str, str],
        share: float,
    ) -> "Budget":
        """For the light `cones`, or else for the whole state."""
        base = 4 if circuit.may_be_mixed else 2
        n_amplitudes = base ** (cones.n_wires if cones else circuit.n_qubits)
        n_states = 3 * n_gates if backend.keeps_states else 4
        run = backend.seconds(n_gates, cones.work if cones else max(n_gates, 1) * n_amplitudes)
        patience = WIDE_PATIENCE if base**circuit.n_qubits > TOO_WIDE else 1
        return cls(run, 16 * n_amplitudes, 16 * n_amplitudes * n_states, lowered, share, patience)

    @classmethod
    def of_model(cls, model: Model, parts: Sequence["Budget"], lowered: dict[str, str]) -> "Budget":
        """Every call counts."""
        calls = [circuit.calls_per_row or 1 for circuit in model.circuits]
        run = sum(n_calls * part.run for n_calls, part in zip(calls, parts, strict=True))
        if not model.is_circuit_alone:
            run += pass_seconds(model, model.survey.row_bytes, not model.survey.is_aligned)
        n_bytes = (
            max((part.state_bytes for part in parts), default=0),
            max((part.gradient_bytes for part in parts), default=0),
        )
        return cls(run, *n_bytes, lowered, 1, min((part.patience for part in parts), default=1))

    @property
    def gradient(self) -> float:
        return RUNS_PER_GRADIENT * self.run

    @property
    def section_seconds(self) -> float:
        return SECTION_SECONDS * self.share * self.patience

    def count(self, what: str, usual: int, least: int, seconds: float, most: int = 2**62) -> int:
        """`usual`, or fewer of `what` if each takes too many `seconds`, or `most` is less."""
        least = min(least, usual)
        self.require(least * seconds)
        count = max(min(usual, most, math.floor(self.section_seconds / seconds)), least)
        if count < usual:
            self.lowered[what] = f"{count:,} {what} in place of {usual:,}"
        return count

    def require(self, seconds: float = 0, n_bytes: int = 0) -> None:
        """Rule out a section whose least work is too much."""
        if self.state_bytes > 16 * TOO_WIDE or (
            self.patience < 1 and seconds > MOST_SECONDS * self.patience
        ):
            raise NotApplicableError("it is too wide to simulate")
        if seconds > MOST_SECONDS:
            raise NotApplicableError(f"it would take about {math.ceil(seconds / 60):,} minutes")
        if n_bytes > MOST_BYTES:
            raise NotApplicableError(f"it would take about {n_bytes / 1e9:,.0f} GB of memory")


def pass_seconds(model: Model, row_bytes: int, needs_vmap: bool) -> float:
    """One row's share of the work around the circuits."""
    is_alone = needs_vmap and model.why_row_by_row is not None
    share = 1 if is_alone else min(row_bytes / model.block_bytes, 1)
    return share * model.survey.n_calls * CALL_SECONDS + row_bytes * BYTE_SECONDS


@contextmanager
def few_threads(model: Model) -> Iterator[None]:
    """Keeps torch to one thread on a small model.

    Its many short steps gain little from more, and on a busy machine each waits for all.
    """
    before = torch.get_num_threads()
    is_small = sum(p.numel() for p in model.module.parameters()) <= 10**5
    is_small &= all(circuit.n_qubits <= 12 for circuit in model.circuits)
    is_small &= model.survey.row_bytes < 2**14
    if before == 1 or not is_small:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)

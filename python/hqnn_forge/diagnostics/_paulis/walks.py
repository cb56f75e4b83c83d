"""Hands a circuit to the core's Pauli walks, or says why they would get it wrong."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from scipy.spatial.transform import Rotation
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._checks import check_choice
from hqnn_forge._core import WalkGate
from hqnn_forge._engine import (
    NO_WEIGHT,
    TANGLED,
    AngleSources,
    Circuit,
    NotApplicableError,
    Part,
    Word,
    uniform_rows,
)

from .gates import Step, name_of, quarter_turns, steps_of
from .observables import Observable

T = TypeVar("T")
Array = NDArray[np.float64]
Method = Literal["auto", "simulate", "walk"]

MAX_SIMULATED_QUBITS = 14  # of the register, which under noise has two for each wire
N_ROWS = 2048  # as many as the core uses
MAX_HELD_ANGLES = 2**24
_NORMAL_NODES = special.roots_hermitenorm(160)


def prefers_walks(circuit: Circuit, part: Part) -> bool:
    """Whether the light cone of a part of the circuit is past what is quick to simulate."""
    most = MAX_SIMULATED_QUBITS // (1 + circuit.may_be_mixed)
    if circuit.n_qubits <= most:
        return False
    extent = circuit.extent(part)
    return extent is None or extent.n_wires > most


def by_method(
    method: Method, circuit: Circuit, part: Part, simulate: Callable[[], T], walk: Callable[[], T]
) -> T:
    check_choice("method", method, get_args(Method))
    if method == "walk":
        return walk()
    if method == "simulate" or not prefers_walks(circuit, part):
        return simulate()
    try:
        return walk()
    except NotApplicableError as obstacle:
        try:
            return simulate()
        except (MemoryError, NotApplicableError) as error:
            reasons = dict.fromkeys(map(str, (error, obstacle)))
            raise type(error)(", and ".join(reasons)) from error


class Law(NamedTuple):
    """An angle that is normal, or else uniform on ``centre ± spread``."""

    centre: float
    spread: float
    is_normal: bool = False

    def scaled(self, factor: float, shift: float = 0) -> "Law":
        return Law(factor * self.centre + shift, abs(factor) * self.spread, self.is_normal)

    @property
    def fills_turns(self) -> bool:
        is_whole = abs(math.remainder(self.spread, math.pi)) < 1e-6 * self.spread
        return is_whole and not self.is_normal

    def quadrature(self) -> tuple[list[float], list[float]]:
        """Exact to rounding for products of up to four cosines and sines."""
        if self.spread == 0:
            return [self.centre], [1.0]
        if self.fills_turns or self.spread > (6 if self.is_normal else 1e4):
            return (np.arange(8) * math.pi / 4 + 0.3).tolist(), [1 / 8] * 8
        nodes, weights = _NORMAL_NODES
        if not self.is_normal:
            nodes, weights = special.roots_legendre(math.ceil(3 * self.spread) + 16)
        return (self.centre + self.spread * nodes).tolist(), (weights / weights.sum()).tolist()


UNIFORM = Law(math.pi, math.pi)


class Walked(NamedTuple):
    """The core's result, and its figures by the circuit's trainable entries."""

    result: _core.WalkResult
    variances: Tensor
    in_reach: Tensor


def walk(
    circuit: Circuit,
    observable: Observable,
    laws: Sequence[Law | None],
    inputs: Tensor | float,
    generator: torch.Generator,
    n_walks: int = 0,
) -> Walked:
    """Use it inside `undisturbed`.

    `laws` has one for each trainable entry; None if it is not drawn. `inputs` are prepared rows, or
    the scale of uniform ones.
    """
    seed = int(torch.randint(2**62, (), generator=generator))
    try:
        built = _Builder(circuit.angle_sources, laws, inputs, seed)
        walker = _core.Walker(circuit.n_qubits, *built.arguments(), *observable)
        if (position := walker.interfering_gate()) is not None:
            where = "the cost's terms" if position == len(built.gates) else built.name(position)
            raise NotApplicableError(f"the paths that part at {where} interfere")
    except NotApplicableError as error:
        raise NotApplicableError(f"Pauli walks cannot take this circuit: {error}") from None
    result = walker.walk(n_walks, seed)
    entries = torch.tensor([gate.entry for gate in built.gates], dtype=torch.long)
    variances, in_reach = torch.zeros(len(laws) + 1).double(), torch.zeros(len(laws) + 1).bool()
    variances[entries] = torch.tensor(result.variances, dtype=torch.float64)
    in_reach[entries] = torch.tensor(result.in_reach, dtype=torch.bool)
    return Walked(result, variances[:-1], in_reach[:-1])  # the last took the gates with no weight


class _Gate(NamedTuple):
    kind: WalkGate
    words: list[Word]
    source: int
    step: Step
    entry: int = NO_WEIGHT


class _Builder:
    """Collects the parts of a `WalkCircuit`."""

    def __init__(
        self, sources: AngleSources, laws: Sequence[Law | None], inputs: Tensor | float, seed: int
    ) -> None:
        self._sources, self._weight_laws = sources, laws
        self._laws: dict[tuple[Law, float], int] = {}
        self._dampings: dict[tuple[float, ...], int] = {}
        self._rows: list[Array] = []
        self._row_of: dict[bytes, int] = {}  # re-uploading repeats its angles
        self.gates: list[_Gate] = []
        plan, circuit = sources.batch.trace.plan, sources.circuit
        if plan.loaded:
            raise NotApplicableError("it loads a state, as StatePrep and AmplitudeEmbedding do")
        steps = list(steps_of(plan.program))
        slots = [step.slot for step in steps if step.slot is not None]
        self._uses = Counter(sources.entries[slots].tolist())
        self._reads = Counter(sources.features[slots].tolist())
        self._input_law, computed = None, sources.computed
        if not isinstance(inputs, Tensor):
            n_rows = min(N_ROWS, max(MAX_HELD_ANGLES // max(len(computed), 1), 512))
            drawn = uniform_rows(
                n_rows, circuit.n_features, inputs, torch.Generator().manual_seed(seed)
            )
            scale, inputs = inputs, circuit.prepare(drawn.clone())
            if not len(computed) and torch.equal(inputs, drawn):
                self._input_law = Law(0, scale)
        self._inputs = inputs.numpy(force=True).astype(np.float64)
        rests = sources.rests_at(inputs) if len(computed) else ()
        self._rests = dict(zip(computed.tolist(), rests, strict=True))
        self._leading = defaultdict[int, list[tuple[Step, Any]]](list)
        self._started: set[int] = set()
        for step in steps:
            self._add(step)
        self._start(list(self._leading))

    def name(self, position: int) -> str:
        return self._name(self.gates[position].step)

    def _name(self, step: Step) -> str:
        return name_of(step.gate, self._sources.batch.wires)

    def arguments(self) -> tuple[Any, Any, Array, Any]:
        laws = [(*law.quadrature(), slope) for law, slope in self._laws]
        rows = np.array(self._rows).reshape(len(self._rows), len(self._inputs))
        return [gate[:3] for gate in self.gates], laws, rows, list(self._dampings)

    def _add(self, step: Step) -> None:
        if step.kind == "other":
            raise NotApplicableError(
                f"{self._name(step)} is no Clifford gate, Pauli rotation or Pauli noise"
            )
        if step.kind == "turn":
            self._add_turn(step)
            return
        wires = step.gate.wires[: len(step.gate.wires) // (2 if step.kind == "noise" else 1)]
        self._start(wires)
        source = self._dampings.setdefault(step.damping, len(self._dampings)) if step.damping else 0
        word = tuple([(wire, "Z") for wire in wires])
        self.gates.append(_Gate(WalkGate[step.kind.upper()], [word], source, step))

    def _add_turn(self, step: Step) -> None:
        sources, slot = self._sources, step.slot
        if slot is None:
            self._add_given(step, 1.0)
            return
        entry, feature = int(sources.entries[slot]), int(sources.features[slot])
        rest = (
            self._inputs[:, feature] if feature >= 0 else self._rests.get(slot, sources.rests[slot])
        )
        if entry == NO_WEIGHT:
            is_own_draw = feature >= 0 and self._reads[feature] == 1 and len(step.terms) == 1
            if is_own_draw and self._input_law:
                self._add_rotation(step, self._input_law.scaled(step.terms[0][1]), 0)
            else:
                self._add_given(step, rest)
            return
        if entry == TANGLED or (drawn := self._weight_laws[entry]) is None:
            raise NotApplicableError(f"the angle of {self._name(step)} is not one drawn weight")
        if self._uses[entry] > 1:
            raise NotApplicableError(f"{self._name(step)} shares its weight with another gate")
        if len(step.terms) > 3:
            raise NotApplicableError(f"{self._name(step)} turns about {len(step.terms)} words")
        slope = abs(step.terms[0][1]) * round(float(sources.factors[slot]), 12)
        if not (law := drawn.scaled(slope)).fills_turns:  # or else no shift would change it
            self._add_given(step, rest)
        self._add_rotation(step, law, slope, entry)

    def _add_rotation(self, step: Step, law: Law, slope: float, entry: int = NO_WEIGHT) -> None:
        self._start(step.gate.wires)
        source = self._laws.setdefault((law, slope), len(self._laws))
        self.gates.append(_Gate(WalkGate.ROTATION, [w for w, _ in step.terms], source, step, entry))

    def _add_given(self, step: Step, angles: Any) -> None:
        """A turn by a fixed angle, or by one for each row."""
        wires = step.gate.wires
        if len(wires) == 1 and wires[0] not in self._started:
            self._leading[wires[0]].append((step, angles))
            return
        self._start(wires)
        for word, rate in step.terms:
            if not np.isfinite(angles).all():
                raise NotApplicableError(f"the angle of {self._name(step)} is not finite")
            if np.ndim(angles) and np.ptp(angles):
                row = abs(rate) * angles
                source = self._row_of.setdefault(row.tobytes(), len(self._rows))
                if source == len(self._rows):
                    self._rows.append(row)
                self.gates.append(_Gate(WalkGate.INPUT, [word], source, step))
            elif angle := rate * float(np.ravel(angles)[0]):
                self._add_rotation(step._replace(terms=[(word, rate)]), Law(angle, 0), 0)

    def _start(self, wires: Sequence[int]) -> None:
        """Adds the gates that wait at the start of the wires.

        The paths of one such turn end apart at the ground state. Those of several may not, so these
        are folded into the state itself.
        """
        for wire in wires:
            if wire in self._started:
                continue
            self._started.add(wire)
            waiting = self._leading.pop(wire, [])
            while waiting and waiting[0][0].terms[0][0][0][1] == "Z":  # it leaves |0> alone
                waiting.pop(0)
            parting = [
                a for s, a in waiting if np.ndim(a) or quarter_turns(a * s.terms[0][1]) is None
            ]
            if len(parting) < 2:
                for step, angles in waiting:
                    self._add_given(step, angles)
                continue
            bloch = np.tile([0.0, 0.0, 1.0], (len(self._inputs), 1))
            for step, angles in waiting:
                ((((_, letter),), rate),) = step.terms
                bloch = Rotation.from_rotvec(
                    np.outer(rate * angles, np.eye(3)["XYZ".index(letter)])
                ).apply(bloch)
            self.gates.append(
                _Gate(WalkGate.PREPARED, [((wire, "Z"),)], len(self._rows), waiting[0][0])
            )
            self._rows += list(np.arccos(bloch.T[[0, 2, 1]].clip(-1, 1)))

"""A simulation of a wide circuit, as several on the light cones of its outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from torch import Tensor

from hqnn_forge._engine.program.cones import Cone, Cones, Letters, cones_of
from hqnn_forge._engine.program.gates import word_letters, word_masks
from hqnn_forge._engine.program.readout import PauliReadout
from hqnn_forge._engine.trace.tapes import count_outputs

from .batch import check_states_fit
from .simulation import Simulation, Sources

MAX_UNSPLIT_QUBITS = 10  # a further call of the core costs more than such a register


def cones_for(simulation: Simulation) -> Cones | None:
    """None where the whole state is needed, or is small."""
    plan, readout, measurements = simulation.plan, simulation.readout, simulation.measurements
    program = plan.program
    if program.n_qubits <= MAX_UNSPLIT_QUBITS or simulation.is_cone:
        return None
    if not measurements or plan.loaded or (readout is not None and not readout.words):
        return None
    if readout is None:
        outputs = [_letters_read(m, plan.wires) for m in measurements]
        key: Any = "measurements", *(tuple(own.items()) for own in outputs)
    else:
        key = "words", *readout.words
    if key not in program.derived:
        if readout is not None:
            outputs = [word_letters(word, program.n_qubits) for word in readout.words]
        program.derived[key] = cones_of(program, outputs)
    cones: Cones = program.derived[key]
    return cones


def _letters_read(measurement: MeasurementProcess, wires: Sequence[Any]) -> Letters:
    is_diagonal = type(measurement) is ProbabilityMP and measurement.obs is None
    places = map(wires.index, measurement.wires) if measurement.wires else range(len(wires))
    return dict.fromkeys(places, "Z" if is_diagonal else "XYZ")


class Split:
    """A cone's results are the expectations of some words, or those of some measurements."""

    def __init__(self, whole: Simulation, cones: Sequence[Cone]) -> None:
        check_states_fit(len(cones[0].wires), whole.plan.program.mixed)
        self._whole, self._cones = whole, cones
        self._columns = [whole.columns[cone.slots] for cone in cones]
        self._places = [np.array(cone.outputs) for cone in cones]  # among all the results
        if whole.readout is None:
            assert whole.measurements is not None
            sizes = [count_outputs(m, len(whole.plan.wires)) for m in whole.measurements]
            spans = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
            self._places = [np.concatenate([spans[m] for m in cone.outputs]) for cone in cones]

    @classmethod
    def of(cls, simulation: Simulation) -> "Split | None":
        cones = cones_for(simulation)
        return cls(simulation, cones.parts) if cones and cones.parts else None

    def _part(self, cone: Cone, columns: NDArray[np.int64]) -> Simulation:
        whole, measurements, readout = self._whole, self._whole.measurements, None
        assert measurements is not None
        if whole.readout is None:
            measurements = [measurements[number] for number in cone.outputs]
        else:
            index = {wire: position for position, wire in enumerate(cone.wires)}
            words = (
                word_letters(whole.readout.words[number], whole.plan.program.n_qubits)
                for number in cone.outputs
            )
            masks = [word_masks(word, index, cone.program.n_qubits) for word in words]
            readout = PauliReadout(masks, np.eye(len(masks)), is_plain=True)
        wires = tuple(whole.plan.wires[wire] for wire in cone.wires)
        plan = replace(whole.plan, program=cone.program, wires=wires)
        return Simulation(plan, columns, measurements, readout, whole.n_rows, is_cone=True)

    def _parts(self, sources: Sources) -> Iterator[tuple[Simulation, Sources, list[Tensor]]]:
        """Each with tables of its own angles alone, and their columns in the whole tables.

        One gather for each table keeps the backward pass linear in the width.
        """
        every = np.concatenate(self._columns)
        owners = np.repeat(np.arange(len(self._cones)), list(map(len, self._columns)))
        renumbered, picks, tables = every.copy(), [], []
        for number, table in enumerate(sources[1:]):
            is_own = every[:, 0] == number
            sizes = np.bincount(owners[is_own], minlength=len(self._cones))
            starts = sizes.cumsum() - sizes
            renumbered[is_own, 1] = np.arange(sizes.sum()) - starts[owners[is_own]]
            with torch._C._DisableFuncTorch():
                picked = torch.from_numpy(every[is_own, 1])
                picks.append(picked.split(sizes.tolist()))
            tables.append(table.index_select(1, picked).split(sizes.tolist(), dim=1))
        ends = np.cumsum(list(map(len, self._columns)))
        for i, (cone, columns) in enumerate(
            zip(self._cones, np.split(renumbered, ends[:-1]), strict=True)
        ):
            own = [None, *(pieces[i] for pieces in tables)]
            yield self._part(cone, columns), own, [pieces[i] for pieces in picks]

    def _outputs(self, results: list[Tensor]) -> Tensor:
        order = torch.from_numpy(np.concatenate(self._places).argsort())
        joined, readout = torch.cat(results, dim=1).index_select(1, order), self._whole.readout
        return joined if readout is None else readout.outputs(joined)

    def results(
        self, simulate: Callable[[Simulation, Sources], Tensor], sources: Sources
    ) -> Tensor:
        return self._outputs([simulate(part, own) for part, own, _ in self._parts(sources)])

    def slopes(
        self, sources: Sources, wanted: Sequence[int], cotangents: Tensor | None
    ) -> tuple[Tensor, Tensor, None]:
        """As `Simulation.slopes`. Each cone differentiates only the sums that it is part of."""
        readout, n_results = self._whole.readout, sum(map(len, self._places))
        if readout is not None:
            seeds = torch.from_numpy(readout.seeds(cotangents))
        else:
            seeds = torch.eye(n_results)[None] if cotangents is None else cotangents
        starts = np.cumsum([0, *(sources[source].shape[1] for source in wanted)]).tolist()
        jacobian = torch.zeros(self._whole.n_rows, seeds.shape[1], starts[-1], dtype=torch.float64)
        results, parts = [], self._parts([None, *(table.detach() for table in sources[1:])])
        for (part, own, picks), places in zip(parts, self._places, strict=True):
            weights = seeds[:, :, places].double()
            (sums,) = weights.any(dim=2).any(dim=0).nonzero(as_tuple=True)
            columns = torch.cat(
                [picks[s - 1] + start for s, start in zip(wanted, starts, strict=False)]
            )
            if not (len(sums) and len(columns)):
                results.append(part.results(own))
                continue
            outputs, slopes, _ = part.slopes(own, wanted, weights[:, sums])
            targets = (sums[:, None] * starts[-1] + columns).flatten()
            jacobian.flatten(1).index_add_(1, targets, slopes.flatten(1))
            results.append(outputs)
        return self._outputs(results), jacobian, None

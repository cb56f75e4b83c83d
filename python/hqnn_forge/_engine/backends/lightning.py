"""The fast path: a traced circuit, run by Lightning. A density matrix is a state on 2n wires."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.blocks import row_blocks
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._engine.program.cones import Extent
from hqnn_forge._engine.program.readout import one_wire_readout
from hqnn_forge._engine.trace.rows import Request, trace

from .batch import Backend, Batch, Part, first_of
from .jobs import Job, Reduce
from .operation import simulate
from .simulation import Simulation, sources_of, targets_of
from .splitting import Split, cones_for

_PURE = Backend("fast: Lightning, driven directly", 1.5e-10, keeps_states=False)
_MIXED = _PURE._replace(description=f"{_PURE.description}, on density matrices")


class LightningBatch(Batch):
    """Raises `UnsupportedError` or `UntraceableError` where the fast path does not apply."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.trace, self.returned = trace(request)
        plan = self.trace.plan
        self.wires, self.is_mixed = plan.wires, plan.program.mixed
        self.sources: list[Any] = sources_of(self.trace)
        self.simulation = Simulation(
            plan, self.trace.columns, self.trace.measurements, plan.readout, request.n_rows
        )

    @property
    def backend(self) -> Backend:
        return _MIXED if self.is_mixed else _PURE

    @property
    def has_real_outputs(self) -> bool:
        return self.simulation.readout is not None or super().has_real_outputs

    @property
    def job(self) -> Job:
        return self.simulation.job(self.sources)

    def outputs(self) -> Tensor:
        return simulate(self.simulation, self.sources)

    def _registers(self) -> Tensor:
        return simulate(self.simulation.of_states(), self.sources)

    def _check_is_pure(self) -> None:
        if self.is_mixed:
            raise NotApplicableError("this needs pure states, but the circuit has noise")

    def states(self) -> Tensor:
        self._check_is_pure()
        return self._registers()

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NDArray[Any]:
        self._check_is_pure()
        return self.job.reduce_states(reduce, group)

    def _simulation_of(self, part: Part) -> Simulation:
        """With fewer words to measure, fewer gates matter."""
        whole = self.simulation
        if part == "each wire":
            return whole._replace(readout=one_wire_readout(whole.plan.program))
        if part == "outputs":
            return whole
        if whole.readout is None:
            return whole._replace(measurements=self.trace.measurements[:1])
        return whole._replace(readout=whole.readout.of_first_output())

    def extent(self, part: Part) -> Extent | None:
        cones = cones_for(self._simulation_of(part))
        return cones.extent if cones and cones.parts else None

    def entanglement(self) -> NDArray[np.float64]:
        self._check_is_pure()
        if self.extent("each wire") is None:
            return super().entanglement()
        bloch = simulate(self._simulation_of("each wire"), self.sources).numpy(force=True)
        return np.asarray(np.maximum(1 - np.square(bloch).sum(axis=1) / len(self.wires), 0))

    def density_matrices(self) -> Tensor:
        return self._shaped(self._registers()) if self.is_mixed else super().density_matrices()

    def _shaped(self, registers: Tensor) -> Tensor:
        return registers.unflatten(-1, (2 ** len(self.wires), -1)) if self.is_mixed else registers

    def _differentiated(self) -> tuple[list[int], int, list[int]]:
        """The sources that are `wrt`, their entries in a row, and those computed from them."""
        names, sources = list(self.request.arguments), self.sources
        own = [1 + names.index(name) for name in self.request.wrt]
        others = [*range(1 + len(names), len(sources)), 0]
        computed = [i for i in others if sources[i] is not None and sources[i].requires_grad]
        return own, sum(sources[i].shape[1] for i in own), computed

    def first_gradient(self) -> Tensor:
        first = self._simulation_of("first output")
        cotangents = None if first.readout else first_of(simulate(first, self.sources))
        return self._jacobian(first, cotangents)[1][:, 0]

    def jacobian(self, cotangents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._jacobian(self.simulation, cotangents)

    def _jacobian(self, simulation: Simulation, cotangents: Tensor | None) -> tuple[Tensor, Tensor]:
        own, n_entries, computed = self._differentiated()
        runner = Split.of(simulation) or simulation
        outputs, jacobian, bras = runner.slopes(self.sources, own + computed, cotangents)

        # What the circuit function computed from the arguments is chained by autograd.
        values = [self.sources[source] for source in computed]
        widths = [self.sources[source].shape[1] for source in computed if source]
        slopes = [*jacobian[:, :, n_entries:].split(widths, dim=2), bras][: len(values)]
        for seed in range(jacobian.shape[1] if values else 0):
            seeds = [s[:, seed].sum_to_size(v.shape) for v, s in zip(values, slopes, strict=True)]  # type: ignore[index]
            jacobian[:, seed, :n_entries] += self.gradients(values, seeds)
        return outputs, jacobian[:, :, :n_entries]

    def tangents(self) -> tuple[Tensor, Tensor]:
        own, n_entries, computed = self._differentiated()
        if 0 in computed:
            return super().tangents()
        n_rows, length, job = self.request.n_rows, self.simulation.length, self.job
        targets, n_targets = targets_of(job, own + computed)
        states = np.empty((n_rows, length), np.complex128)
        by_column = np.empty((n_targets, n_rows, length), np.complex128)
        job.run(states=states, targets=targets, tangents=by_column)
        tangents = torch.from_numpy(by_column).transpose(0, 1)
        if computed:
            real = torch.view_as_real(tangents).flatten(2)
            real[:, :n_entries] += self._angle_slopes(computed, n_entries) @ real[:, n_entries:]
        return self._shaped(torch.from_numpy(states)), self._shaped(tangents[:, :n_entries])

    def _angle_slopes(self, computed: list[int], n_entries: int) -> Tensor:
        """The computed angles' derivatives, (n_rows, n_entries, n_angles), many in each pass."""
        n_rows, leaves = self.request.n_rows, [self.request.arguments[n] for n in self.request.wrt]
        with recording_gradients():
            sums = torch.cat([self.sources[source].sum(dim=0) for source in computed])
        seeds, blocks = torch.eye(len(sums), dtype=torch.float64), []

        def slopes(seed: Tensor) -> Tensor:
            found = torch.autograd.grad(sums, leaves, seed, True, materialize_grads=True)
            return torch.cat([part.reshape(n_rows, -1) for part in found], dim=1)

        for block in row_blocks(len(sums), 8 * n_rows * n_entries, 2**22):
            blocks.append(torch.vmap(slopes, out_dims=2)(seeds[block]))
        return torch.cat(blocks, dim=2)

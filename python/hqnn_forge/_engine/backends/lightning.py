"""The fast path: a traced circuit, run through Lightning's compiled bindings."""

import copy
import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from pennylane.measurements import StateMP
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.isolation import exclusively, recording_gradients
from hqnn_forge._engine.program.gates import Lowered, as_operation, lightning_operations, lower
from hqnn_forge._engine.program.readout import PauliReadout, pauli_readout
from hqnn_forge._engine.trace.decomposition import UnsupportedError, decompose
from hqnn_forge._engine.trace.reuse import reused_trace
from hqnn_forge._engine.trace.tapes import used_wires
from hqnn_forge._tensors import is_wrapped

from .batch import Batch, Request, check_states_fit, each_cotangent, row_blocks, take_rows
from .jobs import Job, Reduce
from .measuring import measure_states
from .pennylane import takes_a_batch

Compiled = tuple[Lowered, PauliReadout | None]
MIN_SHARED_AMPLITUDES = 256  # below this, a stack for each run of equal weights costs more calls


class LightningBatch(Batch):
    """Raises `UnsupportedError` or `UntraceableError` where the fast path does not apply."""

    path = "fast: Lightning, driven directly"
    mixed = False

    def __init__(self, request: Request) -> None:
        self.request = request
        self.trace = reused_trace(request, self._operations)
        self.returned = self.trace.returned
        self.wires = used_wires(self.trace.tape) if request.wires is None else request.wires
        self.index = {wire: position for position, wire in enumerate(self.wires)}
        derived, register = self.trace.derived, tuple(self.wires)
        try:
            if register not in derived:
                derived[register] = self._compile()
            self.lowered, self.readout = cast(Compiled, derived[register])
            self.initial = self._initial_states()
        except KeyError as error:
            raise UnsupportedError(f"the device has no wire {error}") from None

    def _compile(self) -> Compiled:
        lowered = lower(self.trace, self.index, self.mixed)
        n_qubits = lowered.program.n_qubits
        return lowered, pauli_readout(self.trace.tape.measurements, self.index, n_qubits)

    @cached_property
    def length(self) -> int:
        """The amplitudes of one row, once it is known that they fit."""
        check_states_fit(len(self.wires), self.mixed, 1)
        return int(2**self.lowered.program.n_qubits)

    @staticmethod
    def _operations(qnode: qml.QNode, tape: QuantumScript) -> list[Operator]:
        return lightning_operations(tape)

    def _initial_states(self) -> Tensor | None:
        operations = self.trace.operations
        if not (operations and isinstance(operations[0], qml.StatePrep)):
            return None
        check_states_fit(len(self.wires), self.mixed, 1)
        given = self.trace.parameters[0][0]
        given = given if isinstance(given, Tensor) else torch.tensor(np.array([given]))
        if given.ndim != 2:
            raise UnsupportedError("the circuit prepares several states for one row")
        given = given.to(torch.complex128)
        positions = [self.index[wire] for wire in operations[0].wires]
        if positions == list(range(len(self.wires))):
            return given
        basis, length = torch.zeros(1, dtype=torch.long), 2 ** len(self.wires)
        for position in positions:
            basis = (basis[:, None] + torch.tensor([0, length >> (position + 1)])).flatten()
        return given.new_zeros(len(given), length).index_copy(1, basis, given)

    @cached_property
    def job(self) -> Job:
        tables = [*map(to_numpy, self.trace.tables), np.array([self.lowered.constants])]
        initial = None if self.initial is None else to_numpy(self.initial)
        n_rows, period = self.request.n_rows, self.request.period
        if period * self.length < MIN_SHARED_AMPLITUDES:
            period = n_rows
        return Job(self.lowered.program, n_rows, period, tables, self.lowered.columns, initial)

    def run(self, block: slice | None = None, **results: Any) -> None:
        (self.job if block is None else self.job.rows(block)).run(**results)

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NDArray[Any]:
        return self.job.reduce_states(reduce, group)

    def final_states(self, block: slice | None = None) -> Tensor:
        n_rows = self.request.n_rows if block is None else block.stop - block.start
        states = np.empty((n_rows, self.length), np.complex128)
        self.run(block, states=states)
        return torch.from_numpy(states)

    def expectations(self, **results: Any) -> Tensor:
        readout = self.readout
        assert readout is not None
        values = np.empty((self.request.n_rows, len(readout.words)))
        self.run(words=readout.words, values=values, **results)
        return torch.from_numpy(values) @ torch.from_numpy(readout.coefficients).T

    def measure(self, states: Tensor) -> Tensor:
        return measure_states(self.trace.tape.measurements, states, self.index)

    def outputs(self) -> Tensor:
        if self.readout is not None:
            return self._differentiable(False)
        if torch.is_grad_enabled() and self._needs_gradient():
            return self.measure(self._differentiable(True))
        blocks = row_blocks(self.request.n_rows, 16 * self.length)
        return torch.cat([self.measure(self.final_states(block)) for block in blocks])

    def states(self) -> Tensor:
        return self._differentiable(True)

    def _needs_gradient(self) -> bool:
        return any(t is not None and t.requires_grad for t in (self.initial, *self.trace.tables))

    def _differentiable(self, as_states: bool) -> Tensor:
        sources = self.initial, *self.trace.tables
        result: Tensor = _Run.apply(self, as_states, *sources)  # type: ignore[no-untyped-call]
        return result

    def _targets(self, tables: Sequence[int]) -> tuple[list[int], int]:
        """Each angle's column when the given tables lie side by side, and the count of columns."""
        widths = [self.trace.tables[table].shape[1] for table in tables]
        start = dict(zip(tables, itertools.accumulate(widths, initial=0), strict=False))
        return [start[t] + c if t in start else -1 for t, c in self.lowered.columns], sum(widths)

    def _differentiated(self) -> tuple[list[int], int, list[Tensor]]:
        """The tables that depend on `wrt`, the entries of `wrt` itself, and the computed tables."""
        names, tables = list(self.request.arguments), self.trace.tables
        own = [names.index(name) for name in self.request.wrt]
        computed = [
            index for index in range(len(names), len(tables)) if tables[index].requires_grad
        ]
        return own + computed, sum(tables[i].shape[1] for i in own), [tables[i] for i in computed]

    def sweep_results(self, tables: Sequence[int], n_rows: int, n_seeds: int) -> dict[str, Any]:
        """Where to put the derivatives by the given tables, side by side, and the initial state."""
        targets, n_targets = self._targets(tables)
        results = {"targets": targets, "jacobian": np.zeros((n_rows, n_seeds, n_targets))}
        if self.initial is not None and self.initial.requires_grad:
            results["initial_bras"] = np.empty((n_rows, n_seeds, self.length), np.complex128)
        return results

    def seeds(self, cotangents: Tensor | None) -> NDArray[np.float64]:
        """Weights of outputs as weights of Pauli words."""
        assert self.readout is not None
        coefficients = self.readout.coefficients
        if cotangents is None:
            return coefficients[None]
        return to_numpy(cotangents.double() @ torch.from_numpy(coefficients))

    def first_gradient(self) -> Tensor:
        if self.readout is None:
            return super().first_gradient()
        first = copy.copy(self)  # with fewer words to measure, fewer gates matter
        first.readout = self.readout.of_first_output()
        return first.jacobian()[1][:, 0]

    def jacobian(self, cotangents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        tables, n_entries, computed = self._differentiated()
        if self.readout is None:
            outputs, results = self._sweep_measured(tables, cotangents)
        else:
            seeds = self.seeds(cotangents)
            results = self.sweep_results(tables, self.request.n_rows, seeds.shape[1])
            outputs = self.expectations(seeds=seeds, **results)

        # What the circuit function computed from the arguments is chained by autograd.
        jacobian = torch.from_numpy(results["jacobian"])
        slopes = jacobian[:, :, n_entries:].split([t.shape[1] for t in computed], dim=2)
        chained = list(zip(computed, slopes, strict=True))
        if self.initial is not None and "initial_bras" in results:
            chained.append((self.initial, torch.from_numpy(results["initial_bras"])))
        for seed in range(jacobian.shape[1] if chained else 0):
            jacobian[:, seed, :n_entries] += self.request.gradients(
                [value for value, _ in chained],
                [slope[:, seed].sum_to_size(value.shape) for value, slope in chained],
            )
        return outputs, jacobian[:, :, :n_entries]

    def tangents(self) -> tuple[Tensor, Tensor]:
        if self.initial is not None and self.initial.requires_grad:
            return super().tangents()
        tables, n_entries, computed = self._differentiated()
        targets, n_targets = self._targets(tables)
        states = np.empty((self.request.n_rows, self.length), np.complex128)
        by_column = np.empty((self.request.n_rows, n_targets, self.length), np.complex128)
        self.run(states=states, targets=targets, tangents=by_column)
        tangents = torch.from_numpy(by_column)
        if computed:
            with recording_gradients():
                angles = torch.cat([t.expand(self.request.n_rows, -1) for t in computed], dim=1)
                slopes = self.request.derivatives(angles)
            tangents[:, :n_entries] += slopes.to(tangents.dtype) @ tangents[:, n_entries:]
        return torch.from_numpy(states), tangents[:, :n_entries]

    def _sweep_measured(
        self, tables: list[int], cotangents: Tensor | None
    ) -> tuple[Tensor, dict[str, Any]]:
        """Derivatives of any other measurement, from torch's derivative of it by the state."""
        n_rows = self.request.n_rows
        if cotangents is None:
            n_outputs = self.measure(self.final_states(slice(0, 1))).shape[1]
            cotangents = torch.eye(n_outputs, dtype=torch.float64)[None]
        results = self.sweep_results(tables, n_rows, cotangents.shape[1])
        outputs = []
        for block in row_blocks(n_rows, 16 * self.length * cotangents.shape[1]):
            with recording_gradients():
                states = self.final_states(block).requires_grad_()
                measured = self.measure(states)
            bras = [
                torch.autograd.grad(measured, states, seed, retain_graph=True)[0]
                for seed in each_cotangent(measured, take_rows(cotangents, block))
            ]
            own = {key: a if key == "targets" else a[block] for key, a in results.items()}
            self.run(block, bras=to_numpy(torch.stack(bras, dim=1)), **own)
            outputs.append(measured.detach())
        return torch.cat(outputs), results

    def replay(self, as_states: bool, initial: Tensor | None, tables: Sequence[Tensor]) -> Tensor:
        """The same result by backpropagation in PennyLane, which has derivatives of any order."""
        program = self.lowered.program
        tables = [*tables, torch.tensor([self.lowered.constants], dtype=torch.float64)]
        angles = [tables[table][:, column].squeeze(0) for table, column in self.lowered.columns]
        with qml.QueuingManager.stop_recording():
            operations = [as_operation(gate, angles) for gate in program.gates]
            if initial is not None:
                operations.insert(0, qml.StatePrep(initial.squeeze(0), range(program.n_qubits)))
        operations = decompose(operations, lambda op: not op.batch_size or takes_a_batch(op))
        tape = QuantumScript(operations, [StateMP()])
        device = qml.device("default.qubit", wires=program.n_qubits, seed=None)
        (states,) = qml.execute([tape], device, diff_method="backprop")
        states = states.reshape(-1, self.length).expand(self.request.n_rows, -1)
        return states if as_states else self.measure(states)


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: LightningBatch, as_states: bool, *sources: Tensor) -> Tensor:
        ctx.batch, ctx.as_states = batch, as_states
        ctx.save_for_backward(*sources)
        return batch.final_states() if as_states else batch.expectations()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        batch: LightningBatch = ctx.batch
        sources = ctx.saved_tensors
        tables = sources[1:]
        needed = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or is_wrapped(cotangent):
            again = torch.is_grad_enabled()
            with exclusively, torch.enable_grad():
                # Views, so that a table's gradient leaves out what other tables computed from it.
                views: list[Any] = [None if s is None else s.view_as(s) for s in sources]
                result = batch.replay(ctx.as_states, views[0], views[1:])
            leaves = list(itertools.compress(views, needed))
            found = iter(
                torch.autograd.grad(
                    result, leaves, cotangent, create_graph=again, allow_unused=True
                )
            )
            return None, None, *(next(found) if need else None for need in needed)

        wanted = list(itertools.compress(range(len(tables)), needed[1:]))
        results = batch.sweep_results(wanted, batch.request.n_rows, 1)
        if ctx.as_states:
            batch.run(bras=to_numpy(cotangent)[:, None], **results)
        else:
            assert batch.readout is not None
            batch.run(words=batch.readout.words, seeds=batch.seeds(cotangent[:, None]), **results)
        widths = [tables[table].shape[1] for table in wanted]
        slopes = list(torch.from_numpy(results["jacobian"][:, 0]).split(widths, dim=1))
        if needed[0]:
            slopes.insert(0, torch.from_numpy(results["initial_bras"][:, 0]))
        found = iter(slopes)
        pairs = zip(sources, needed, strict=True)
        return None, None, *(next(found).sum_to_size(s.shape) if n else None for s, n in pairs)

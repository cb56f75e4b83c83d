"""A tape as a program and tables of angles. What follows from the tape's outline is kept."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.errors import UnsupportedError
from hqnn_forge._engine.program.program import Column, Columns, Program
from hqnn_forge._engine.program.readout import PauliReadout, pauli_readout
from hqnn_forge._tensors import is_wrapped

from .lowering import Angle, lower
from .outline import Outline, loaded_state
from .recipes import Recipe, Recorder, UnrepeatableError
from .tapes import used_wires

MAX_PLANS = 64
_CONSTANTS, _NUMBERS = -2, -1  # the last two tables


@dataclass(frozen=True)
class Plan:
    """All of a circuit but the values of its angles.

    Attributes
    ----------
    slots
        For each angle of the program, an entry of one of the circuit's tensors, of `constants`, or
        of the outline's numbers.
    used
        The tensors that `slots` names.
    recipe
        Makes the tensors that follow the sources. None if the plan holds for one tape alone.
    batched
        The tensors whose first axis is a batch that the tape is broadcast over.
    loaded
        The positions of the wires on which a state is loaded.
    """

    program: Program
    wires: tuple[Hashable, ...]
    readout: PauliReadout | None
    loaded: list[int]
    batch_size: int | None
    slots: Columns
    used: frozenset[int]
    constants: Tensor | None
    recipe: Recipe | None
    batched: frozenset[int]


class Trace(NamedTuple):
    """A plan with its values. Each table, and `state`, has a row for each circuit, or one."""

    plan: Plan
    tables: list[Tensor]
    columns: Columns
    state: Tensor | None
    measurements: list[MeasurementProcess]


class Plans(OrderedDict[Hashable, Any]):
    """The plans that were used last. None stands for one that cannot be kept."""

    def keep(self, key: Hashable, plan: Any) -> None:
        self[key] = plan
        if len(self) > MAX_PLANS:
            self.popitem(last=False)

    def find(self, key: Hashable) -> Any:
        """The plan, None, or False if nothing is known."""
        if (plan := self.get(key, False)) is not False:
            self.move_to_end(key)
        return plan


_plans = Plans()


def plan_for(outline: Outline, wires: Sequence[Hashable] | None) -> tuple[Plan, list[Tensor]]:
    """The plan of a tape on the given wires, or on those that it uses, and the plan's tensors."""
    key = outline.key, wires and tuple(wires)
    plan = _plans.find(key) if outline.is_complete else None
    if plan is False:
        # Without autograd: a checkpoint needs every call to save the same tensors as the first.
        with torch.inference_mode(False), torch.no_grad():
            recorder = Recorder(outline.tensors, outline.constants)
            try:
                plan = new_plan(outline.tape, wires, recorder, keeps_numbers=False)[0]
            except UnrepeatableError:
                plan = None
        _plans.keep(key, plan)
    if plan is None or plan.recipe is None:
        return new_plan(outline.tape, wires, None, keeps_numbers=False)
    return plan, [*outline.tensors, *plan.recipe(outline.tensors)]


def new_plan(
    tape: QuantumScript,
    wires: Sequence[Hashable] | None,
    recorder: Recorder | None,
    keeps_numbers: bool,
    further: Sequence[Tensor] = (),
) -> tuple[Plan, list[Tensor]]:
    """A plan, and without a recorder its tensors. The recipe also makes `further`, at its end."""
    wires = tuple(wires or used_wires(tape))
    index = {wire: position for position, wire in enumerate(wires)}
    if strangers := [wire for wire in tape.wires if wire not in index]:
        raise UnsupportedError(f"the device has no wire {strangers[0]!r}")
    if recorder is None:
        program, angles = lower(tape, index)
    else:
        with recorder:
            program, angles = lower(tape, index)
    tensors = [angle.value for angle in angles if isinstance(angle.value, Tensor)]
    if recorder is None:
        recipe, places = None, [Column(position, 0) for position in range(len(tensors))]
    else:
        recipe, places = recorder.recipe(tensors, further)
    batched = {p.table for p, tensor in zip(places, tensors, strict=True) if tensor.ndim}
    slots, constants = _slots(angles, places, keeps_numbers)
    state = loaded_state(tape)
    plan = Plan(
        program=program,
        wires=wires,
        readout=pauli_readout(tape.measurements, index, program.n_qubits),
        loaded=[index[wire] for wire in state.wires] if state else [],
        batch_size=_batch_size(angles, state),
        slots=np.array(slots, np.int64).reshape(-1, 2).repeat(1 + program.mixed, axis=0),
        used=frozenset(slot.table for slot in slots),
        constants=number_table(constants),
        recipe=recipe,
        batched=frozenset(batched),
    )
    return plan, tensors


def _batch_size(angles: Sequence[Angle], state: Operator | None) -> int | None:
    shapes = {np.shape(angle.value) for angle in angles} - {()}
    shapes |= {np.shape(state.data[0])[:-1]} - {()} if state else set()
    if len(shapes) > 1 or any(len(shape) > 1 or shape == (0,) for shape in shapes):
        raise UnsupportedError("the angles do not form one batch")
    return shapes.pop()[0] if shapes else None


def _slots(
    angles: Sequence[Angle], places: Sequence[Column], keeps_numbers: bool
) -> tuple[list[Column], list[Any]]:
    slots, constants, n_numbers, next_place = [], list[Any](), 0, iter(places).__next__
    for value, is_written in angles:
        if isinstance(value, Tensor):
            slots.append(next_place())
        elif is_written and not keeps_numbers:
            slots.append(Column(_NUMBERS, n_numbers))
            n_numbers += 1
        else:
            slots.append(Column(_CONSTANTS, len(constants)))
            constants.append(value)
    return slots, constants


def number_table(numbers: Sequence[Any]) -> Tensor | None:
    """Numbers, or arrays of one for each row, as the columns of a table."""
    if not numbers:
        return None
    columns = numbers if all(map(np.isscalar, numbers)) else np.broadcast_arrays(*numbers)
    with torch._C._DisableFuncTorch(), torch.inference_mode(False):  # it may outlive both
        return torch.from_numpy(np.array(columns, np.float64).reshape(len(numbers), -1).T.copy())


def tabulate(
    plan: Plan,
    tensors: Sequence[Tensor],
    have_rows: Sequence[bool],
    numbers: Sequence[Any],
    arguments: Sequence[Tensor] = (),
    trusts_views: bool = True,
) -> tuple[list[Tensor], Columns]:
    """The tables of a trace, and the column of each of the program's angles.

    `arguments`, which are contiguous and lead with their rows, become the first tables. A view of
    one then costs no copy and no autograd node.
    """
    tables = [a if a.ndim == 2 else a.reshape(len(a), a.shape[1:].numel()) for a in arguments]
    whole = {id(argument): table for table, argument in enumerate(arguments)}
    viewed = whole if trusts_views and all(map(_is_untouched, arguments)) else {}
    groups: dict[Hashable, tuple[int, list[Tensor]]] = {}
    starts = [(0, 0)] * len(tensors)
    for position, (value, has_rows) in enumerate(zip(tensors, have_rows, strict=True)):
        if position not in plan.used:
            continue
        if id(value) in whole:
            starts[position] = whole[id(value)], 0
        elif viewed and id(value._base) in viewed and _lies_in_order(value, has_rows):
            starts[position] = viewed[id(value._base)], int(value.storage_offset())
        else:
            if arguments and has_rows and value.stride(0) == 0:  # as `vmap` repeats what is shared
                value = value[:1]
            kind = has_rows, value.shape, value.dtype, value.device
            table, members = groups.setdefault(kind, (len(tables) + len(groups), []))
            starts[position] = table, len(members) * value.shape[has_rows:].numel()
            members.append(value)
    for (has_rows, *_), (_, members) in groups.items():  # type: ignore[misc]
        joined = torch.stack(members, dim=int(has_rows)) if len(members) > 1 else members[0]
        tables.append(joined.reshape(len(joined) if has_rows else 1, -1).to("cpu", torch.float64))
    for extra in (plan.constants, number_table(numbers)):
        starts.append((len(tables), 0))
        if extra is not None:
            tables.append(extra)
    columns = np.array(starts, np.int64).take(plan.slots[:, 0], axis=0)
    columns[:, 1] += plan.slots[:, 1]
    return tables, columns


def _is_untouched(argument: Tensor) -> bool:
    return not (is_wrapped(argument) or argument.is_inference()) and argument._version == 0


def _lies_in_order(view: Tensor, has_rows: bool) -> bool:
    step = 1
    for size, stride in zip(view.shape[has_rows:][::-1], view.stride()[::-1], strict=False):
        if size > 1 and stride != step:
            return False
        step *= size
    return True


def state_of(tape: QuantumScript) -> list[Tensor]:
    """The amplitudes that the tape loads, as a list of one or none."""
    state = loaded_state(tape)
    return [torch.as_tensor(state.data[0])] if state else []

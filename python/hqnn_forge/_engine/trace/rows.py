"""One call of a circuit function, under `torch.vmap`, gives the gates and every row's angles."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _remove_batch_dim
from torch._functorch.vmap import vmap_increment_nesting

from hqnn_forge._engine.blocks import take_rows
from hqnn_forge._engine.errors import (
    NotApplicableError,
    UnsupportedError,
    UntraceableError,
    cause_of,
)
from hqnn_forge._engine.isolation import recording_gradients, unless_random
from hqnn_forge._tensors import is_batched

from .devices import exact_transforms, transformed
from .functions import RowFunction, Watch
from .modes import leaves_in
from .outline import Outline
from .plans import Plan, Trace, new_plan, plan_for, state_of, tabulate
from .reading import Row
from .recipes import Recorder, UnrepeatableError
from .tapes import Recording, leaves


@dataclass(frozen=True)
class Request:
    """Calls of a circuit function, one a row, on a QNode's device and with its transforms.

    Attributes
    ----------
    arguments
        Tensors by name. The first axis is the rows, or 1 for a shared value.
    wires
        The register's wires in order, or None for those that the circuit uses.
    wrt
        The arguments that `Batch.jacobian` differentiates by.
    """

    qnode: qml.QNode
    function: RowFunction
    arguments: Mapping[str, Tensor]
    n_rows: int
    wires: Sequence[Hashable] | None
    wrt: tuple[str, ...] = ()

    def rows(self, block: slice) -> "Request":
        arguments = {name: take_rows(value, block) for name, value in self.arguments.items()}
        return replace(self, arguments=arguments, n_rows=block.stop - block.start)

    def copies(self) -> dict[str, Tensor]:
        """The arguments in float64 on the CPU. Neither side can then write to the other's."""
        return {
            name: value.to("cpu", torch.float64, copy=True, memory_format=torch.contiguous_format)
            for name, value in self.arguments.items()
        }

    def first_row(self) -> dict[str, Tensor]:
        return {name: value[0] for name, value in self.rows(slice(0, 1)).copies().items()}


def for_each_row(
    function: Callable[[Row], list[Tensor]], arguments: Mapping[str, Tensor]
) -> tuple[Sequence[Tensor], bool]:
    """The results of one call that stands for all rows, and whether they lead with the rows."""
    n_rows = max(map(len, arguments.values()), default=1)
    if n_rows == 1:
        return function({name: value[0] for name, value in arguments.items()}), False
    try:
        # The steps of `torch.vmap`, whose handling of nested arguments is a fifth of a small call.
        with vmap_increment_nesting(n_rows, "error") as level:
            row = {
                name: value[0] if len(value) == 1 else _add_batch_dim(value, 0, level)
                for name, value in arguments.items()
            }
            return [_remove_batch_dim(found, level, n_rows, 0) for found in function(row)], True
    except (UnsupportedError, UntraceableError, NotApplicableError, MemoryError):
        raise
    except Exception as error:  # a real fault surfaces again when the rows run one by one
        raise UntraceableError(f"the circuit needs one row's values ({cause_of(error)})") from error


def record_steadily(function: RowFunction, row: Row) -> tuple[Recording, Outline, Watch]:
    """Call the function. If the call stands for several rows, it must draw nothing at random.

    Whenever its constants are not those of the last call, a second call must repeat them.
    """

    def marked(row: Row) -> tuple[Recording, Outline, Watch, object]:
        recording, watch = function.watched(row)
        outline = Outline(recording.tape)
        for tensor in (*outline.tensors, *state_of(recording.tape)):
            watch.note(tensor)
        numbers = [n.tobytes() if isinstance(n, np.ndarray) else n for n in outline.numbers]
        return recording, outline, watch, (outline.key, numbers, watch.constants)

    *first, mark = marked(row)
    if mark != function.memory.steady_mark and any(map(is_batched, row.values())):
        with torch.no_grad():
            again = unless_random(lambda: marked({k: v.clone() for k, v in row.items()}))
        if again is None or again[3] != mark or again[1].is_random:
            raise UntraceableError("the circuit function makes another circuit at each call")
        function.memory.steady_mark = mark
    return tuple(first)  # type: ignore[return-value]


def trace(request: Request) -> tuple[Trace, Any]:
    """The request's circuit for all its rows, and what the function returned."""
    arguments, transforms = request.copies(), exact_transforms(request.qnode)
    if request.function.is_static and (kept := _kept(request, transforms)):
        return kept.at(arguments), kept.returned
    seen: list[Any] = []

    def tensors_of(row: Row) -> list[Tensor]:
        recording, outline, watch = record_steadily(request.function, row)
        if transforms:
            outline = Outline(transformed(transforms, recording.tape))
        plan, tensors = plan_for(outline, request.wires)
        if (plan.batch_size or 1) > 1:
            raise NotApplicableError("a template broadcasts over several values for one row")
        seen.extend([recording, outline, watch, plan])
        return tensors + state_of(outline.tape)

    tensors, have_rows = for_each_row(tensors_of, arguments)
    recording, outline, watch, plan = seen
    tables, columns = tabulate(
        plan,
        tensors,
        [have_rows] * len(tensors),
        outline.numbers,
        list(arguments.values()),
        watch.trusts_views,
    )
    state = _state_rows(tensors[-1], have_rows) if plan.loaded else None
    return Trace(plan, tables, columns, state, recording.tape.measurements), recording.returned


def _state_rows(state: Tensor, has_rows: bool) -> Tensor:
    if not has_rows:
        return state[None]
    return state[:1] if state.stride(0) == 0 else state


class _Kept(NamedTuple):
    """The plan of a static function, whose recipe starts from the function's own arguments."""

    plan: Plan
    returned: Any
    state: Tensor | None  # if it is a constant
    transforms: object  # held, so that the ids in the key stay theirs

    def at(self, arguments: Mapping[str, Tensor]) -> Trace:
        plan, recipe, sources = self.plan, self.plan.recipe, list(arguments.values())
        assert recipe is not None
        computed: Sequence[Tensor] = ()
        have_rows, state = False, self.state
        if recipe.results:
            computed, have_rows = for_each_row(lambda row: recipe(list(row.values())), arguments)
        if plan.loaded and state is None:
            state = _state_rows(computed[-1], have_rows)
        rows = [True] * len(sources) + [have_rows] * len(computed)
        tables, columns = tabulate(plan, [*sources, *computed], rows, (), sources, False)
        return Trace(plan, tables, columns, state, leaves(self.returned))


def kept_circuit(request: Request) -> _Kept | None:
    """All that is known of a static function without calling it, or None if it must be called."""
    if not request.function.is_static:
        return None
    try:
        return _kept(request, exact_transforms(request.qnode))
    except UnsupportedError:
        return None


def _kept(request: Request, transforms: qml.CompilePipeline) -> _Kept | None:
    shapes = [(name, value.shape[1:]) for name, value in request.arguments.items()]
    settings = [
        item if isinstance(item, int | float | str) else id(item)
        for t in transforms
        for item in leaves_in((t.tape_transform, t.args, dict(t.kwargs)))
    ]
    key = request.wires and tuple(request.wires), *shapes, *settings
    plans = request.function.memory.plans
    if (kept := plans.find(key)) is False:
        try:
            kept = _record_for_all_values(request, transforms)
        except UnrepeatableError:
            kept = None
        except UntraceableError:  # perhaps the fault of this batch alone
            return None
        plans.keep(key, kept)
    return kept  # type: ignore[no-any-return]


def _record_for_all_values(request: Request, transforms: qml.CompilePipeline) -> _Kept:
    """With two rows of every argument, a function that looks at a value fails."""
    outcome: list[Any] = []

    def record(row: Row) -> list[Tensor]:
        request.function.wants_batch(row)
        with Recorder(list(row.values())) as recorder:
            recording = request.function(row)
            tape = transformed(transforms, recording.tape)
        is_constant = not any(isinstance(p, Tensor) for op in tape[:1] for p in op.data)
        states = state_of(tape)
        try:
            plan, _ = new_plan(tape, request.wires, recorder, True, [] if is_constant else states)
        except UnrepeatableError:
            return []
        if (plan.batch_size or 1) > 1:
            return []
        state = None
        if states and is_constant:
            with torch._C._DisableFuncTorch():
                state = torch.tensor(tape[0].data[0])[None]
        outcome.append(_Kept(plan, recording.returned, state, transforms))
        return []

    with recording_gradients():
        first = request.first_row()
        for_each_row(record, {name: torch.stack([v.detach()] * 2) for name, v in first.items()})
    if not outcome:
        raise UnrepeatableError
    return outcome[0]  # type: ignore[no-any-return]

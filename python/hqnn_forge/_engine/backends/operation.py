"""A simulation as one torch operation, so that torch composes everything around it.

Under `torch.vmap`, its rows join the engine's batch. So do those of the backward pass, which makes
``vmap(jacrev(...))`` of any model a few large batches.

Each derivative of the two operations here, forward or backward, is one of them again, along one
more direction. So derivatives of every order run on the engine.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from hqnn_forge._core import SavedStates
from hqnn_forge._tensors import is_in_forward_mode, is_wrapped

from .autograd_rules import inside_forward_rule, taking_batched_gradients
from .simulation import Simulation, Sources
from .splitting import Split

Slopes = list[Tensor | None]


def simulate(simulation: Simulation, sources: Sources) -> Tensor:
    """The simulation's results, with derivatives of any kind."""
    if split := Split.of(simulation):
        return split.results(simulate, sources)
    if is_in_forward_mode() and not simulation.is_direct:
        return simulation.measure(simulate(simulation.of_states(), sources))
    if _is_transformed():
        result: Tensor = _Run.apply(simulation, *sources)
    elif _needs_graph(sources):
        result = _PlainRun.apply(simulation, *sources)
    else:
        result = simulation.results(sources)
    return result


def _is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or is_in_forward_mode()


def _needs_graph(tensors: Sources) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


class _Run(Function):
    @staticmethod
    def forward(simulation: Simulation, *sources: Tensor | None) -> Tensor:
        return simulation.results(sources)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.simulation = inputs[0]
        _save(ctx, inputs[1:])

    @staticmethod
    def vmap(info: Any, axes: Any, simulation: Simulation, *sources: Any) -> tuple[Tensor, int]:
        results = simulate(*_folded(simulation, info.batch_size, axes[1:], sources))
        return results.unflatten(0, (info.batch_size, -1)), 0

    @staticmethod
    @taking_batched_gradients
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        return None, *_pull_back(ctx.simulation, ctx.saved_tensors, cotangent, needed)

    @staticmethod
    @taking_batched_gradients
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        with inside_forward_rule(ctx) as sources:
            terms = [simulate(*term) for term in _variations(ctx.simulation, sources, tangents)]
            return sum(terms[1:], terms[0])


class _PlainRun(Function):
    """`_Run` outside `torch.func`, whose form of function costs 50 µs more for each call.

    It also hands the forward pass's states to the first backward pass.
    """

    @staticmethod
    def forward(ctx: Any, simulation: Simulation, *sources: Tensor | None) -> Tensor:
        ctx.simulation = simulation
        ctx.save_for_backward(*sources)
        ctx.needed = ctx.needs_input_grad[1:]  # the states suit these derivatives and no others
        wanted = _positions(ctx.needed[: simulation.group_size(sources)])
        results, ctx.states = simulation.results_and_states(sources, wanted)
        return results

    @staticmethod
    @taking_batched_gradients
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        states, ctx.states = ctx.states, None
        return None, *_pull_back(ctx.simulation, ctx.saved_tensors, cotangent, ctx.needed, states)


class _Slopes(Function):
    """For each wanted source, the derivatives (n_rows, n_sums, width) of sums of the results."""

    @staticmethod
    def forward(
        simulation: Simulation, wanted: Sequence[int], cotangents: Tensor, *sources: Any
    ) -> tuple[Tensor, ...]:
        return simulation.slopes_by_source(sources, wanted, cotangents)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.simulation, ctx.wanted = inputs[:2]
        _save(ctx, inputs[2:])

    @staticmethod
    def vmap(
        info: Any, axes: Any, simulation: Simulation, wanted: Sequence[int], *tensors: Any
    ) -> tuple[tuple[Tensor, ...], int]:
        size, axes = info.batch_size, axes[2:]
        if all(axis is None for axis in axes[1:]):  # more sums, which share the forward pass
            axis, folded = 1, [tensors[0].movedim(axes[0], 1).flatten(1, 2), *tensors[1:]]
        else:
            axis, (simulation, folded) = 0, _folded(simulation, size, axes, tensors)
        slopes = _slopes(simulation, wanted, folded[0], folded[1:])
        return tuple(s.unflatten(axis, (size, s.shape[axis] // size)) for s in slopes), axis

    @staticmethod
    @taking_batched_gradients
    def backward(ctx: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        """A weighted sum of slopes is a weighted sum of the results' derivatives along it."""
        (cotangents, *sources), (needs_cotangents, *needed) = (
            ctx.saved_tensors,
            ctx.needs_input_grad[2:],
        )
        size = ctx.simulation.group_size(sources)
        deeper = ctx.simulation._replace(order=ctx.simulation.order + 1)
        given = {source: w for source, w in zip(ctx.wanted, weights, strict=True) if w is not None}
        by_cotangent, totals = [], list[Tensor | None]([None] * len(sources))
        for number in range(cotangents.shape[1] if given else 0):
            along = [*sources, *(given[s][:, number] if s in given else None for s in range(size))]
            if needs_cotangents:
                by_cotangent.append(simulate(deeper, along))
            parts = _pull_back(deeper, along, cotangents[:, number], needed + [False] * size)
            totals = list(map(_sum, totals, parts))
        return None, None, torch.stack(by_cotangent, dim=1) if by_cotangent else None, *totals

    @staticmethod
    @taking_batched_gradients
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        with inside_forward_rule(ctx) as (cotangents, *sources):
            terms = [
                _slopes(simulation, ctx.wanted, cotangents, along)
                for simulation, along in _variations(ctx.simulation, sources, tangents[3:])
            ]
            if tangents[2] is not None:
                terms.append(_slopes(ctx.simulation, ctx.wanted, tangents[2], sources))
            return tuple(sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True))


def _save(ctx: Any, tensors: Sources) -> None:
    ctx.set_materialize_grads(False)  # a direction of zeros would cost as much as any other
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _sum(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    if a is None or b is None:
        return b if a is None else a
    return a + b


def _positions(flags: Sequence[bool]) -> tuple[int, ...]:
    return tuple(itertools.compress(itertools.count(), flags))


def _folded(
    simulation: Simulation, size: int, axes: Sequence[int | None], tensors: Sequence[Any]
) -> tuple[Simulation, list[Any]]:
    """`size` simulations as one, given the axis along which each tensor differs between them."""
    n_rows, folded = simulation.n_rows, []
    for tensor, axis in zip(tensors, axes, strict=True):
        if tensor is None or (axis is None and len(tensor) == 1):
            folded.append(tensor)
            continue
        stack = tensor[None] if axis is None else tensor.movedim(axis, 0)
        folded.append(stack.expand(size, n_rows, *stack.shape[2:]).flatten(0, 1))
    return simulation._replace(n_rows=size * n_rows), folded


def _slopes(
    simulation: Simulation,
    wanted: Sequence[int],
    cotangents: Tensor,
    sources: Sources,
    states: SavedStates | None = None,
) -> tuple[Tensor, ...]:
    tensors = cotangents, *sources
    is_followed = _is_transformed() or _needs_graph(tensors)
    if is_followed or any(t is not None and is_wrapped(t) for t in tensors):
        return _Slopes.apply(simulation, wanted, *tensors)  # type: ignore[no-any-return]
    return simulation.slopes_by_source(sources, wanted, cotangents, states)


def _pull_back(
    simulation: Simulation,
    sources: Sources,
    cotangent: Tensor | None,
    needed: Sequence[bool],
    states: SavedStates | None = None,
) -> Slopes:
    """The gradient by each needed source, of the results weighted by `cotangent`."""
    found: Slopes = [None] * len(sources)
    if cotangent is None:
        return found
    if not simulation.is_direct and (torch.is_grad_enabled() or is_in_forward_mode()):
        # This pass may be differentiated in turn, so torch must follow the measurement.
        pull_back = torch.func.vjp(simulation.measure, simulate(simulation.of_states(), sources))[1]
        return _pull_back(simulation.of_states(), sources, pull_back(cotangent)[0], needed)
    size = simulation.group_size(sources)
    for start in range(0, len(sources), size):
        if not (wanted := _positions(needed[start : start + size])):
            continue
        if start == 0:
            by_row = _slopes(simulation, wanted, cotangent.unsqueeze(1), sources, states)
        else:  # the results are linear in a direction
            lower = simulation._replace(order=simulation.order - 1)
            others = [*sources[:start], *sources[start + size :]]
            by_row = _slopes(lower, wanted, cotangent.unsqueeze(1), others)
        for source, slope in zip(wanted, by_row, strict=True):
            is_shared = sources[start + source].shape[0] == 1
            found[start + source] = slope.sum(dim=0) if is_shared else slope.squeeze(1)
    return found


def _variations(
    simulation: Simulation, sources: Sources, tangents: Sources
) -> Iterator[tuple[Simulation, Sources]]:
    """Simulations whose results sum to the derivative of this one's along `tangents`."""
    size = simulation.group_size(sources)
    for start in range(0, len(sources), size):
        group = tangents[start : start + size]
        if all(tangent is None for tangent in group):
            continue
        if start == 0:
            yield simulation._replace(order=simulation.order + 1), [*sources, *group]
        else:
            yield simulation, [*sources[:start], *group, *sources[start + size :]]

"""A simulation as one torch operation, so that torch composes everything around it.

Under `torch.vmap`, its rows join the engine's batch. So do those of the backward pass, which makes
``vmap(jacrev(...))`` of any model a few large batches.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from hqnn_forge._tensors import is_in_forward_mode, is_wrapped

from .simulation import Simulation, Sources


def simulate(simulation: Simulation, sources: Sources) -> Tensor:
    """The simulation's results, with derivatives of any kind."""
    if is_in_forward_mode():
        return simulation.results_in_torch(sources)
    if torch._C._are_functorch_transforms_active():
        result: Tensor = _Run.apply(simulation, *sources)
    elif torch.is_grad_enabled() and any(s is not None and s.requires_grad for s in sources):
        result = _PlainRun.apply(simulation, *sources)
    else:
        result = simulation.results(sources)
    return result


def _folded(
    simulation: Simulation, size: int, axes: Sequence[int | None], tensors: Sequence[Any]
) -> tuple[Simulation, list[Any]]:
    """`size` simulations as one, given the axis along which each tensor differs between them."""
    n_rows, period, folded = simulation.n_rows, simulation.period, []
    for tensor, axis in zip(tensors, axes, strict=True):
        if tensor is None or (axis is None and len(tensor) == 1):
            folded.append(tensor)
            continue
        stack = tensor[None] if axis is None else tensor.movedim(axis, 0)
        if stack.shape[1] < n_rows:
            period = period or n_rows
        folded.append(stack.expand(size, n_rows, *stack.shape[2:]).flatten(0, 1))
    return replace(simulation, n_rows=size * n_rows, period=period), folded


class _Run(Function):
    @staticmethod
    def forward(simulation: Simulation, *sources: Tensor | None) -> Tensor:
        return simulation.results(sources)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.simulation = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def vmap(info: Any, axes: Any, simulation: Simulation, *sources: Any) -> tuple[Tensor, int]:
        results = simulate(*_folded(simulation, info.batch_size, axes[1:], sources))
        return results.unflatten(0, (info.batch_size, -1)), 0

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        sources, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        wanted = tuple(itertools.compress(range(len(sources)), needed))
        if torch.is_grad_enabled() or torch._C._functorch.is_legacy_batchedtensor(cotangent):
            slopes = _slopes_in_torch(ctx.simulation, wanted, cotangent, sources)
        else:
            by_row = _slopes(ctx.simulation, wanted, cotangent[:, None], *sources)
            slopes = [
                slope.sum(dim=0) if len(sources[source]) == 1 else slope[:, 0]
                for source, slope in zip(wanted, by_row, strict=True)
            ]
        found = iter(slopes)
        return None, *(next(found) if need else None for need in needed)


class _PlainRun(Function):
    """`_Run` outside `torch.func`, whose form of function costs 50 µs more for each call."""

    @staticmethod
    def forward(ctx: Any, simulation: Simulation, *sources: Tensor | None) -> Tensor:
        _Run.setup_context(ctx, (simulation, *sources), None)
        return simulation.results(sources)

    backward = staticmethod(_Run.backward)


def _slopes(*arguments: Any) -> tuple[Tensor, ...]:
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_transformed or any(isinstance(a, Tensor) and is_wrapped(a) for a in arguments):
        return _Slopes.apply(*arguments)  # type: ignore[no-any-return]
    return _Slopes.forward(*arguments)


class _Slopes(Function):
    """For each wanted source, the derivatives (n_rows, n_sums, width) of sums of the results."""

    @staticmethod
    def forward(
        simulation: Simulation, wanted: Sequence[int], cotangents: Tensor, *sources: Any
    ) -> tuple[Tensor, ...]:
        has_fewer_outputs = simulation.readout and cotangents.shape[1] > cotangents.shape[2]
        _, slopes, bras = simulation.slopes(
            sources, wanted, None if has_fewer_outputs else cotangents
        )
        if has_fewer_outputs:
            slopes = cotangents @ slopes
            bras = None if bras is None else cotangents.to(bras) @ bras
        widths = [sources[source].shape[1] for source in wanted if source]
        return *([] if bras is None else [bras]), *slopes.split_with_sizes(widths, dim=2)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(
        info: Any, axes: Any, simulation: Simulation, wanted: Sequence[int], *tensors: Any
    ) -> tuple[tuple[Tensor, ...], int]:
        size, axes = info.batch_size, axes[2:]
        if all(axis is None for axis in axes[1:]):  # more sums, which share the forward pass
            axis, folded = 1, [tensors[0].movedim(axes[0], 1).flatten(1, 2), *tensors[1:]]
        else:
            axis, (simulation, folded) = 0, _folded(simulation, size, axes, tensors)
        slopes = _slopes(simulation, wanted, *folded)
        return tuple(s.unflatten(axis, (size, s.shape[axis] // size)) for s in slopes), axis


def _slopes_in_torch(
    simulation: Simulation, wanted: Sequence[int], cotangent: Tensor, sources: Sources
) -> Sequence[Tensor | None]:
    """A backward pass that can itself be differentiated."""

    def results(*given: Tensor) -> Tensor:
        own = dict(zip(wanted, given, strict=True))
        return simulation.results_in_torch([own.get(i, s) for i, s in enumerate(sources)])

    chosen = [sources[source] for source in wanted]
    if any(map(is_wrapped, chosen)):
        return torch.func.vjp(results, *chosen)[1](cotangent)  # type: ignore[no-any-return]
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that a table's gradient leaves out what other tables computed from it.
        views = [source.view_as(source) for source in chosen]
        found = results(*views)
    if not found.requires_grad:
        return [None] * len(views)
    return torch.autograd.grad(found, views, cotangent, create_graph=again, allow_unused=True)

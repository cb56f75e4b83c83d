"""A model's own `torch.vmap` as a loop, so that the tensors of its circuit calls outlive it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._functorch import apis
from torch._functorch.vmap import _process_batched_inputs, vmap_impl
from torch.utils._pytree import _broadcast_to_and_flatten, tree_flatten, tree_unflatten

from hqnn_forge._engine.interception import Handler, current_handler
from hqnn_forge._engine.isolation import patched


def unrolling_vmap(handler: Handler) -> AbstractContextManager[None]:
    """Only where `handler` is in charge: not in another thread, and not inside the engine."""

    def vmap(function: Any, in_dims: Any, out_dims: Any, *rest: Any, **kwargs: Any) -> Any:
        if current_handler() is not handler:
            return vmap_impl(function, in_dims, out_dims, *rest, **kwargs)
        _randomness, _chunk_size, *args = rest
        return _looped(lambda *own: function(*own, **kwargs), in_dims, out_dims, tuple(args))

    return patched(apis, "vmap_impl", vmap)


def _looped(function: Callable[..., Any], in_dims: Any, out_dims: Any, args: Any) -> Any:
    size, axes, values, nesting = _process_batched_inputs(in_dims, args, function)
    results = []
    for index in range(size):
        own = [v if a is None else v.select(a, index) for v, a in zip(values, axes, strict=True)]
        leaves, result_nesting = tree_flatten(function(*tree_unflatten(own, nesting)))
        results.append(leaves)
    dims = _broadcast_to_and_flatten(out_dims, result_nesting) or out_dims
    stacks = [
        parts[0] if dim is None else torch.stack(parts, dim)
        for parts, dim in zip(zip(*results, strict=True), dims, strict=True)
    ]
    return tree_unflatten(stacks, result_nesting)

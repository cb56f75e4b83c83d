"""Gives each row of a batch its own copy of a classical parameter.

Only the operations that touch such a parameter run under `torch.vmap`. The rest of a model sees an
ordinary batch, so it may check its values, as `prepare_inputs` does.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree


class RowWise(Tensor):
    """Has the shape of one parameter, and acts on row i of a batch as ``rows[i]``.

    Any other tensor of that length is taken for a batch. This is a guess: check the results.
    """

    rows: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "RowWise":
        parameter = rows[0].detach().as_subclass(cls)
        parameter.rows = rows
        return parameter

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        given, nesting = pytree.tree_flatten((args, kwargs or {}))
        parameters = {i: value.rows for i, value in enumerate(given) if isinstance(value, cls)}
        n_rows = len(next(iter(parameters.values())))
        batches = {
            i: value[:, None]
            for i, value in enumerate(given)
            if i not in parameters and isinstance(value, Tensor) and value.shape[:1] == (n_rows,)
        }

        def call(own: Mapping[int, Tensor]) -> Any:
            values = [own.get(i, value) for i, value in enumerate(given)]
            positional, named = pytree.tree_unflatten(values, nesting)
            return func(*positional, **named)

        if batches:
            results = torch.vmap(call)(parameters | batches)
            return pytree.tree_map(lambda result: result.flatten(0, 1), results)
        first = call({i: rows[0] for i, rows in parameters.items()})
        if not pytree.tree_any(torch.is_tensor, first):  # such as the shape or the dtype
            return first
        return pytree.tree_map(cls.of, torch.vmap(call)(parameters))

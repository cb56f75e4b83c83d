"""What a `torch.autograd.Function` needs to work in the modes that torch does not fit it for."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor
from torch.autograd import forward_ad


@contextmanager
def inside_forward_rule(ctx: Any) -> Iterator[list[Any]]:
    """The saved tensors of a `jvp`, in a block that an outer forward derivative can follow.

    Torch turns forward mode off in a `jvp`, so ``jacfwd(jacfwd(...))`` would silently give zeros.
    """
    with forward_ad._set_fwd_grad_enabled(True):
        yield [t if t is None else forward_ad.unpack_dual(t).primal for t in ctx.saved_tensors]


def taking_batched_gradients(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Let a derivative's rule take the batches of ``is_grads_batched`` and ``vectorize``.

    They come from torch's older `vmap`, which knows no custom rule, so they move to the newer one.
    """

    def at_level(level: int, ctx: Any, *tensors: Tensor | None) -> Any:
        batched = {
            i: t for i, t in enumerate(tensors) if t is not None and is_legacy_batchedtensor(t)
        }
        if not batched:
            return rule(ctx, *tensors)
        results: Any = None

        def of_one(*own: Tensor) -> list[Tensor]:
            nonlocal results
            given = dict(enumerate(tensors)) | dict(zip(batched, own, strict=True))
            results = at_level(level - 1, ctx, *given.values())
            return [results] if torch.is_tensor(results) else [r for r in results if r is not None]

        plain = [torch._remove_batch_dim(tensor, level, 1, 0) for tensor in batched.values()]
        found = (torch._add_batch_dim(r, 0, level) for r in torch.vmap(of_one)(*plain))
        if torch.is_tensor(results):
            return next(found)
        return tuple(None if result is None else next(found) for result in results)

    @functools.wraps(rule)
    def wrapped(ctx: Any, *tensors: Tensor | None) -> Any:
        if not any(t is not None and is_legacy_batchedtensor(t) for t in tensors):
            return rule(ctx, *tensors)
        torch._C._vmapmode_increment_nesting()
        return at_level(torch._C._vmapmode_decrement_nesting(), ctx, *tensors)

    return wrapped

"""Notices code whose course may depend on the values in its tensors."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

_READERS = frozenset(
    {"__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__"}
    | {"allclose", "detach", "equal", "item", "numpy", "tolist", "_with_unit_norm"}
)
_PIECEWISE = re.compile("abs|ceil|clamp|clip|elu|floor|hard|max|min|round|shrink|sign|thresh|trunc")


class ValueReads(TorchFunctionMode):
    """A block after which `seen` tells whether a tensor's value left autograd's sight in it.

    That is so if it became a Python or NumPy value, or if a mask or an index was computed.
    `piecewise` tells whether a function such as `relu` ran, which is flat on part of its domain.
    """

    seen = piecewise = False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        last = result[-1] if isinstance(result, tuple) and result else result  # as from `sort`
        if isinstance(last, Tensor) and not (last.is_floating_point() or last.is_complex()):
            self.seen = True
        name = getattr(func, "__name__", "")
        self.seen |= name in _READERS
        self.piecewise |= _PIECEWISE.search(name) is not None
        return result

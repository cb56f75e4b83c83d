"""Whether a model gives probabilities, as the last steps of its autograd graph show."""

from collections.abc import Collection
from typing import Any

_RESHAPING = ("View", "Squeeze", "Unsqueeze", "Reshape", "UnsafeView", "ToCopy", "Clone", "Alias")
_BOUNDING = ("Clamp", "Select", "Slice", "Transpose", "Permute", "TBack", "Expand", "Stack", "Cat")
_RESCALING = ("Add", "Sub", "Rsub", "Mul", "Div", "Neg", "Reciprocal", "Log", "Mean")


def squashing(node: Any, measured: Collection[Any], changed: bool = False) -> str | None:
    """The sigmoid or softmax that an autograd graph ends in, if any.

    `measured` are the nodes of circuits that return probabilities.
    """
    while node is not None:
        if node in measured:
            return None if changed else "Softmax"
        name = type(node).__name__
        if name.startswith(("SigmoidBackward", "SoftmaxBackward")):
            return "rescaled " * changed + name[:7]
        if name.startswith(("ExpBackward", "LogSigmoid")):
            return "function of an exponential"
        sources = [source for source, _ in node.next_functions if source is not None]
        if name.startswith(("Stack", "Cat")):
            return next(
                filter(None, (squashing(source, measured, changed) for source in sources)), None
            )
        if name.startswith("LogSoftmax") or len(sources) != 1:
            return None
        if name.startswith(_RESCALING) and not name.startswith(("Addmm", "Addmv")):
            changed = True
        elif not name.startswith(_RESHAPING + _BOUNDING):
            return None
        node = sources[0]
    return None

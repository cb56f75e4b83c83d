"""Which entries of the weights some values are computed from, at any values of either.

A derivative cannot tell: that of `cos(w)` vanishes at 0, and that of `relu(w)` on half the line.
So a mask of the entries that matter is carried back through the autograd graph, one node at a
time. Where a node's pattern is unknown, all its inputs matter. Autograd's engine never runs, so no
hook fires and no gradient is written.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

Node = Any  # autograd's node classes are made at run time
Edge = tuple[Node, int]  # a node, and which of its results

# Their backward only moves, adds and multiplies, so NaN comes out wherever it has a way through.
_CARRIES_NAN = frozenset(
    """
    addmm addmv alias as_strided bmm cat clone conj constant_pad_nd cumsum diag_embed diagonal dot
    embedding expand flip gather index index_put index_select mean mm mv permute repeat
    reshape_alias roll select slice split split_with_sizes squeeze stack sum t take to_copy trace
    transpose tril triu unbind unfold unsafe_view unsqueeze view view_as_complex view_as_real
    """.split()  # noqa: SIM905
)


def entries_feeding(values: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    """For each of `weights`, a mask of the entries that any of `values` may depend on.

    All the tensors must require gradients.
    """
    masks = _initial_masks(values, skip_views=all(weight._base is None for weight in weights))
    wanted = [_edge(weight) for weight in weights]
    found = dict.fromkeys(wanted)

    with torch.no_grad():
        for node in _consumers_first([node for node, _ in masks]):
            results = [masks.pop((node, i), None) for i in range(len(node._input_metadata))]
            found |= {(node, i): mask for i, mask in enumerate(results) if (node, i) in found}
            if not node.next_functions or all(mask is None for mask in results):
                continue
            for edge, mask in zip(node.next_functions, _pull_back(node, results), strict=True):
                if mask is not None:
                    masks[edge] = masks[edge] | mask if edge in masks else mask
    return [
        torch.zeros_like(weight, dtype=torch.bool) if mask is None else mask
        for weight, mask in zip(weights, map(found.get, wanted), strict=True)
    ]


def _initial_masks(values: Sequence[Tensor], skip_views: bool) -> dict[Edge, Tensor]:
    """The values' own masks. With `skip_views`, a plain entry of a tensor is marked in that tensor,
    which spares most circuits nearly all of their graph.
    """
    masks: dict[Edge, Tensor] = {}
    entries: dict[Tensor, list[int]] = defaultdict(list)
    for value in values:
        base = value._base if skip_views and value.ndim == 0 else None
        if (
            base is not None
            and base.requires_grad
            and base.is_contiguous()
            and base.dtype == value.dtype
        ):
            entries[base].append(int(value.storage_offset() - base.storage_offset()))
        else:
            masks[_edge(value)] = torch.ones_like(value, dtype=torch.bool)
    for base, offsets in entries.items():
        mask = masks.setdefault(_edge(base), torch.zeros_like(base, dtype=torch.bool))
        mask.view(-1)[offsets] = True
    return masks


def _edge(value: Tensor) -> Edge:
    edge = get_gradient_edge(value)
    return edge.node, edge.output_nr


def _consumers_first(roots: list[Node]) -> list[Node]:
    """Every node that the roots were computed from, each before those that it was computed from."""
    sources: dict[Node, list[Node]] = {}
    while roots:
        if (node := roots.pop()) not in sources:
            sources[node] = [source for source, _ in node.next_functions if source is not None]
            roots += sources[node]
    return list(TopologicalSorter(sources).static_order())[::-1]


def _pull_back(node: Node, results: list[Tensor | None]) -> list[Tensor | None]:
    """From the masks of a node's results, those of its arguments: None where nothing matters."""
    layouts = [source and source._input_metadata[i] for source, i in node.next_functions]
    masks = _traced(node, results)
    pulled: list[Tensor | None] = []
    for layout, mask in zip(layouts, masks or [None] * len(layouts), strict=True):
        if layout is None:
            pulled.append(None)
            continue
        shape = torch.Size(layout.shape)
        if mask is None or not _broadcasts(shape, mask.shape):
            mask = torch.ones(shape, dtype=torch.bool)
        elif mask.shape != shape:
            mask = mask.sum_to_size(shape) > 0
        pulled.append(mask.to(layout.device) if mask.any() else None)
    return pulled


def _traced(node: Node, results: list[Tensor | None]) -> list[Tensor | None] | None:
    """The masks of a node's arguments before broadcasting is undone; None where it cannot tell."""
    operation = _operation(node.name())
    if operation not in _CARRIES_NAN and operation != "copy_slices":
        elementwise = len(results) == 1 and _is_elementwise(operation)
        return results * len(node.next_functions) if elementwise else None

    cotangents = []
    for layout, mask in zip(node._input_metadata, results, strict=True):
        cotangent = torch.zeros(layout.shape, dtype=layout.dtype, device=layout.device)
        nan = complex(math.nan, math.nan) if cotangent.is_complex() else math.nan
        cotangents.append(cotangent if mask is None else cotangent.masked_fill_(mask, nan))
    try:
        returned = node(*cotangents)
    except RuntimeError:  # an earlier backward pass has freed what the node had saved
        return None
    gradients = returned if isinstance(returned, tuple) else (returned,)
    masks: list[Any] = [None if g is None else g.to_dense().isnan() for g in gradients]
    if operation == "copy_slices" and masks[0] is not None:
        masks[0] |= results[0]  # a write to a view, which may have stopped the NaN as `relu_` does
    return masks


@functools.cache
def _operation(node_name: str) -> str:
    """The name of the operation behind a built-in node, as in `torch.ops.aten`, or else ""."""
    if node_name == "torch::autograd::CopySlices":
        return "copy_slices"
    built_in = re.fullmatch(r"(\w+)Backward\d+", node_name)  # users' functions have no number
    return re.sub(r"(?<!^)(?=[A-Z][a-z])", "_", built_in[1]).lower() if built_in else ""


@functools.cache
def _is_elementwise(operation: str) -> bool:
    forms = getattr(torch.ops.aten, operation, None) if operation else None
    return forms is not None and any(
        torch.Tag.pointwise in getattr(forms, form).tags for form in forms.overloads()
    )


def _broadcasts(shape: torch.Size, to: torch.Size) -> bool:
    trailing = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, other) for size, other in trailing)

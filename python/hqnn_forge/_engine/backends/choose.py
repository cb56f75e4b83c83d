"""Chooses how a request runs."""

from contextlib import nullcontext

import torch

from hqnn_forge._engine.blocks import row_blocks
from hqnn_forge._engine.errors import UnsupportedError, UntraceableError
from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._engine.trace.devices import slow_reason
from hqnn_forge._engine.trace.rows import Request
from hqnn_forge._tensors import is_batched

from .batch import Batch, Pieces, with_row_leaves
from .lightning import LightningBatch
from .pennylane import PennyLaneBatch

BACKPROP_BYTES = 2**29


def bind(request: Request) -> Batch:
    """The fastest batch that gives the request's exact results."""
    if reason := slow_reason(request.qnode.device):
        return _general(request, reason)
    try:
        with recording_gradients() if request.wrt else nullcontext():
            return LightningBatch(with_row_leaves(request))
    except UnsupportedError as error:
        return _general(request, str(error))
    except UntraceableError as error:
        if any(map(is_batched, request.arguments.values())):  # only the caller can part these rows
            raise
        blocks = [slice(row, row + 1) for row in range(request.n_rows)]
        return Pieces(request, blocks, bind, str(error))


def _general(request: Request, reason: str) -> Batch:
    """In blocks, as each row holds on to a state, or under noise a matrix, for each gate."""
    with torch.no_grad():
        first = request.function(request.first_row())
    n_wires = len(request.wires or first.tape.wires)
    n_gates = len(first.tape.operations) + sum(v[0].numel() for v in request.arguments.values())
    mixed = request.qnode.device.name == "default.mixed"
    row_bytes = 16 * (4 * 4**n_wires if mixed else 2**n_wires) * n_gates

    def piece(part: Request) -> Batch:
        with recording_gradients():
            return PennyLaneBatch(with_row_leaves(part), reason, first)

    return Pieces(request, row_blocks(request.n_rows, row_bytes, BACKPROP_BYTES), piece)

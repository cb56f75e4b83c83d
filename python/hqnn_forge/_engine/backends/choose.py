"""Chooses how a request runs."""

from contextlib import nullcontext
from functools import partial

from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._engine.trace.decomposition import UnsupportedError
from hqnn_forge._engine.trace.devices import is_plain_mixed, slow_reason
from hqnn_forge._engine.trace.tapes import record
from hqnn_forge._engine.trace.tracing import UntraceableError
from hqnn_forge._tensors import is_under_transform

from .batch import Batch, Pieces, Request, row_blocks
from .density import DensityBatch
from .lightning import LightningBatch
from .pennylane import PennyLaneBatch
from .self_test import lightning_fault

BACKPROP_BYTES = 2**29


def bind(request: Request) -> Batch:
    """The fastest batch that gives the request's exact results."""
    mixed = is_plain_mixed(request.qnode.device)
    reason = lightning_fault() or (None if mixed else slow_reason(request.qnode))
    if any(map(is_under_transform, request.arguments.values())):
        reason = "a torch.func transform or forward mode is active"
    with recording_gradients() if request.wrt else nullcontext():
        if reason is None:
            try:
                return (DensityBatch if mixed else LightningBatch)(request.with_row_leaves())
            except UnsupportedError as error:
                reason = str(error)
            except UntraceableError as error:
                return _row_by_row(request, error)
        blocks = row_blocks(request.n_rows, _backprop_bytes(request), BACKPROP_BYTES)
        return Pieces(request, blocks, partial(_bind_general, reason=reason))


def _bind_general(request: Request, reason: str) -> Batch:
    with recording_gradients() if request.wrt else nullcontext():
        try:
            return PennyLaneBatch(request.with_row_leaves(), reason)
        except (UnsupportedError, UntraceableError) as error:
            return _row_by_row(request, error)


def _row_by_row(request: Request, cause: Exception) -> Batch:
    blocks = [slice(row, row + 1) for row in range(request.n_rows)]
    return Pieces(request, blocks, bind, f"; a row at a time, as {cause}")


def _backprop_bytes(request: Request) -> int:
    """About what one row holds on to: a state, or under noise a density matrix, for each gate."""
    if request.n_rows == 1:
        return 1
    tape, _ = record(request.qnode, {k: v[0].clone() for k, v in request.arguments.items()})
    n_wires = len(request.wires or tape.wires)
    n_gates = len(tape.operations) + sum(value[0].numel() for value in request.arguments.values())
    mixed = request.qnode.device.name == "default.mixed"
    return int(16 * (4 * 4**n_wires if mixed else 2**n_wires) * n_gates)

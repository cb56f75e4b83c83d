"""Forward passes to train a model by, with its circuits as they are, changed or replaced."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pennylane as qml
from pennylane.qnn import TorchLayer
from torch import Tensor

from hqnn_forge._engine.interception import Rewrite, intercepting, rewriting
from hqnn_forge._engine.trace.tapes import nested_like

from .calls import Measuring, QNodeCall
from .circuit import Circuit
from .model import Model

StandIn = Callable[[Circuit, Tensor], Tensor]
"""Maps a circuit's inputs, (n_rows, width), to the outputs to use in place of its own."""


def training_pass(
    model: Model, rows: Tensor, rewrite: Rewrite | None = None, stand_in: StandIn | None = None
) -> Any:
    """The model's result. Its circuits run exactly, and its running statistics are updated."""
    handler = Measuring() if stand_in is None else _Replacing(model, stand_in)
    if model.passes.needs_gradient:
        rows = rows.detach().requires_grad_()
    if handler.origins:
        handler.origins.mark([rows])
    with (
        nullcontext() if rewrite is None else rewriting(rewrite),
        intercepting(handler),
        handler.origins or nullcontext(),
    ):
        return model.run(rows)


class _Replacing(Measuring):
    """Makes up each call's results, for their shapes, and then puts others in their place."""

    def __init__(self, model: Model, stand_in: StandIn) -> None:
        super().__init__(simulates=False, origins=model.survey.new_origins())
        self._model, self._stand_in = model, stand_in

    def _outputs(self) -> Tensor:
        model, call = self._model, self.calls[-1]
        circuit = model.circuits[0] if model.is_circuit_alone else model.survey.circuit_for(call)
        return self._stand_in(circuit, circuit.inputs_of(call))

    def layer(self, layer: TorchLayer, inputs: Tensor) -> Any:
        made_up = super().layer(layer, inputs)
        outputs = self._outputs().to(made_up)
        if made_up.ndim > inputs.ndim:  # the results in a tuple are stacked ahead of the rows
            outputs = outputs.reshape(made_up.movedim(0, -2).shape).movedim(-2, 0)
        return self._marked([outputs.reshape(made_up.shape)])[0]

    def qnode(self, qnode: qml.QNode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        super().qnode(qnode, args, kwargs)
        call = self.calls[-1]
        assert isinstance(call, QNodeCall)
        parts = self._outputs().split([own.numel() // call.n_rows for own in call.outputs], dim=1)
        results = [p.reshape(own.shape).to(own) for p, own in zip(parts, call.outputs, strict=True)]
        return nested_like(call.recording.returned, self._marked(results))

    def _marked(self, outputs: list[Tensor]) -> list[Tensor]:
        if self.origins:
            self.origins.mark(outputs)
        return outputs

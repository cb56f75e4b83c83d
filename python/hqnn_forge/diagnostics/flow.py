"""Whether training can reach a model's circuits at all."""

import torch
from torch import Tensor

from hqnn_forge._engine import (
    Circuit,
    Model,
    keeping_random_state,
    recording_gradients,
    restoring,
    spread_rows,
    undisturbed,
)

N_ROWS = 8
N_REDRAWS = 12
_LIBRARIES = "torch.", "hqnn_forge."  # whose training mode only adds noise


def untrained_weights(circuit: Circuit) -> list[str]:
    """The circuit's trainable tensors that an optimiser of ``model.parameters()`` never sees."""
    registered = set(circuit.module.parameters())
    return [
        name
        for name, leaves in _leaves(circuit).items()
        if any(leaf.requires_grad and leaf not in registered for leaf in leaves)
    ]


def _leaves(circuit: Circuit) -> dict[str, list[Tensor]]:
    return circuit.leaves or {"weights among its inputs": list(circuit.fed_parameters)}


def _trained(circuit: Circuit) -> set[Tensor]:
    return {leaf for leaves in _leaves(circuit).values() for leaf in leaves if leaf.requires_grad}


def unreached_circuits(model: Model, generator: torch.Generator) -> list[Circuit]:
    """The trainable circuits that no gradient of the model's result reaches.

    One whose parameters train through other circuits, as in a target network, does not count.
    """
    trainable = list(filter(_trained, model.circuits))
    with undisturbed(model.module), recording_gradients():
        left = _unreached(model, trainable, generator)
        if left:  # the model may give labels in eval mode, and scores only while it trains
            with restoring(model.module), keeping_random_state():
                for module in model.module.modules():
                    module.training = not type(module).__module__.startswith(_LIBRARIES)
                left = _unreached(model, left, generator)
    reached = {leaf for circuit in trainable if circuit not in left for leaf in _trained(circuit)}
    return [circuit for circuit in left if not _trained(circuit) <= reached]


def _unreached(model: Model, left: list[Circuit], generator: torch.Generator) -> list[Circuit]:
    """A head that starts at zero, or a unit that is off, blocks the gradient only for now.

    So before a circuit counts as unreached, all parameters are drawn again, several times.
    """
    assert model.data is not None
    rows, values = model.survey.sample, dict[Tensor, Tensor]()
    assert rows is not None
    for attempt in range(1 + N_REDRAWS):
        if not left:
            break
        result, followed = model.survey.followed(rows, values)
        if not result.requires_grad:
            break
        total = result.cpu() @ torch.randn(len(result), generator=generator).double()
        left = [circuit for circuit in left if not _moves(total, followed[circuit])]
        if attempt == 0 and 1 < len(rows) < len(model.data):
            rows = spread_rows(model.data, max(N_ROWS, len(rows)))
        values = {p: redrawn(p, generator) for p in model.module.parameters() if left}
    return left


def _moves(total: Tensor, tensors: list[Tensor]) -> bool:
    if not tensors:
        return False
    slopes = torch.autograd.grad(total, tensors, retain_graph=True, allow_unused=True)
    return any(slope is not None and slope.any() for slope in slopes)


def redrawn(parameter: Tensor, generator: torch.Generator) -> Tensor:
    """At a scale that leaves a layer's outputs about as large as its inputs."""
    if not parameter.is_floating_point():
        return parameter
    scale = parameter.shape[1:].numel() ** -0.5 if parameter.ndim > 1 else 0.5
    values = scale * torch.randn(parameter.shape, generator=generator)
    return values.to(parameter).requires_grad_(parameter.requires_grad)

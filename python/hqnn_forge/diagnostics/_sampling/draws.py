"""Random weights, in the documented order of draws. The model's own tensors are never written."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Literal, get_args

import torch
from torch import Tensor

from hqnn_forge._checks import check_choice, check_finite, check_fits_in_memory, to_numpy
from hqnn_forge._engine import Circuit, NotApplicableError, keeping_random_state, split_columns
from hqnn_forge.initializers.spread import block_local_stds, restricted_std

InitName = Literal["uniform", "restricted", "block_local"]
InitFn = Callable[[Tensor], object]


def seeded(generator: torch.Generator | None) -> torch.Generator:
    if generator is None:
        return torch.Generator().manual_seed(0)
    if not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator or None, got {generator!r}")
    return generator


def init_name(init: InitName | InitFn) -> str:
    if callable(init):
        return "custom"
    check_choice("init", init, get_args(InitName))
    return init


def layer_count(circuit: Circuit) -> int:
    if isinstance(stated := getattr(circuit.layer, "n_layers", None), int):
        return stated
    angles = circuit.weights[(circuit.angle_names or circuit.trainable)[0]]
    return len(angles) if angles.ndim else 1


def check_draws_fit(n_draws: int, width: int) -> None:
    """A measure holds its draws, a result for each, and a copy or two while it sums them."""
    check_fits_in_memory(
        f"{n_draws:,} draws of {width:,} values", 4 * 8 * n_draws * width, "draw fewer samples"
    )


def draw_angles(
    circuit: Circuit,
    init: InitName | InitFn,
    n_draws: int,
    generator: torch.Generator,
    n_extra: int = 0,
    like: Mapping[str, Tensor] | None = None,
) -> tuple[dict[str, Tensor], Tensor]:
    """Draws of the angle tensors, each followed by `n_extra` numbers uniform on [0, 1).

    `like` are tensors to draw in place of the circuit's own.
    """
    like = {name: circuit.weights[name] for name in circuit.angle_names} if like is None else like
    names, tensors = list(like), [t.detach().to("cpu", copy=True) for t in like.values()]
    n_angles = sum(tensor.numel() for tensor in tensors)
    check_draws_fit(n_draws, n_angles + n_extra)
    if init == "uniform" and all(t.dtype == torch.get_default_dtype() for t in tensors):
        # One call gives the same stream as many.
        table = torch.rand(n_draws, n_angles + n_extra, generator=generator)
        angles = split_columns(2 * math.pi * table[:, :n_angles], tensors)
        return dict(zip(names, angles, strict=True)), table[:, n_angles:]

    fill = init if callable(init) else _filler(circuit, init, generator)
    angles = [tensor.new_empty(n_draws, *tensor.shape) for tensor in tensors]
    extra = torch.empty(n_draws, n_extra)
    with torch.no_grad(), keeping_random_state() if callable(init) else nullcontext():
        for draw, extra_row in enumerate(extra):
            for tensor, draws in zip(tensors, angles, strict=True):
                fill(tensor)
                draws[draw] = tensor
            extra_row.uniform_(generator=generator)
    if not all(draws.isfinite().all() for draws in angles):
        raise ValueError("init filled the weights with a NaN or an infinity")
    return dict(zip(names, angles, strict=True)), extra


def _filler(circuit: Circuit, init: InitName, generator: torch.Generator) -> InitFn:
    if init == "uniform":
        return lambda tensor: tensor.uniform_(generator=generator).mul_(2 * math.pi)
    stream = torch.Generator()

    def normal(tensor: Tensor, std: float) -> Tensor:
        stream.manual_seed(int(torch.randint(0, 2**62, (1,), generator=generator)))
        return tensor.normal_(0, std, generator=stream)

    def block_local(tensor: Tensor) -> None:
        blocks = torch.atleast_1d(normal(tensor, 1)).movedim(0, -1)
        blocks.mul_(blocks.new_tensor(block_local_stds(circuit.n_qubits, blocks.shape[-1])))

    std = restricted_std(circuit.n_qubits, layer_count(circuit))
    return block_local if init == "block_local" else lambda tensor: normal(tensor, std)


def current_values(circuit: Circuit, names: Sequence[str]) -> dict[str, Tensor]:
    """The named tensors as they are, shared by all rows."""
    if not names:
        raise NotApplicableError("the circuit has no weights")
    for name, value in circuit.weights.items():
        check_finite(f"the layer's tensor {name!r}", to_numpy(value))
    return {name: circuit.weights[name].detach()[None] for name in names}


def drawn_data(circuit: Circuit, unit: Tensor) -> Tensor:
    """A row of the circuit's prepared data for each row of numbers that are uniform on [0, 1)."""
    rows = circuit.data_rows
    return rows[(unit[:, 0].double() * len(rows)).long()]


@contextmanager
def drawing_inputs(circuit: Circuit, scale: float, remedy: str) -> Iterator[None]:
    """Name the cause if the block fails because the layer takes only some inputs, such as bits."""
    try:
        yield
    except NotApplicableError:
        raise
    except ValueError as error:
        circuit.measurements  # noqa: B018  # raises if the circuit fails on any input
        ends = torch.tensor([[-0.9], [0.8]], dtype=torch.float64) * scale
        if all(_takes(circuit, end.expand(circuit.n_features)) for end in ends):
            raise
        raise NotApplicableError(
            f"the circuit does not take random inputs from ±{scale:.3g} ({error}); {remedy}"
        ) from error


def _takes(circuit: Circuit, row: Tensor) -> bool:
    try:
        tape = circuit.tape(circuit.prepare(row[None].clone())[0])
    except ValueError:
        return False
    parameters = tape.get_parameters(trainable_only=False)
    return all(value.isfinite().all() for value in parameters if isinstance(value, Tensor))

"""Whether a circuit will train: the variance of its gradient over random weights.

A variance that falls exponentially with the number of qubits is a barren plateau (McClean et al.,
Nature Communications 9, 4812, 2018).
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hqnn_forge import _progress
from hqnn_forge._checks import check_count, check_finite, check_number
from hqnn_forge._engine import (
    Circuit,
    Forward,
    Jacobians,
    Model,
    Part,
    arrange,
    circuit_of,
    flat_gradients,
    keeping_random_state,
    recording_gradients,
    split_columns,
    take_rows,
    threads,
    undisturbed,
)
from hqnn_forge._limits import MAX_SAMPLES
from hqnn_forge._records import scalar_fields

from ._paulis.observables import Observable
from ._paulis.variances import cost_observable, weight_laws
from ._paulis.walks import Method, walk
from ._paulis.walks import by_method as by_method
from ._sampling.draws import InitFn as InitFn
from ._sampling.draws import InitName as InitName
from ._sampling.draws import (
    current_values,
    draw_angles,
    drawing_inputs,
    drawn_data,
    init_name,
    layer_count,
    seeded,
)
from ._sampling.errors import honest_error
from .decay import gradient_decay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CostFn = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class GradientVarianceResult:
    """The variance of the cost gradient of one layer. Results compare on their scalar fields.

    Attributes
    ----------
    init
        The name of the weights' distribution; "custom" for a callable.
    total_variance, mean_variance
        The sum and the mean of the variances of all measured entries.
    per_parameter
        Each entry's variance: shaped like the tensor if there is one, else `per_tensor`'s values,
        flattened and joined.
    per_tensor
        The same, by the name of each tensor's argument.
    total_variance_error
        The standard error of `total_variance`. NaN where a few draws make up most of it, as under
        a global cost; more samples then bring it back.
    total_variance_bound
        A 95% upper bound, which also holds where no walk scored. For a simulation that has no
        error, the largest squared distance of one draw's gradient from the mean.
    method
        "simulate" or "walk". Walks count as `n_samples`.
    in_reach
        After walks, the flat entries that may affect the cost, whether or not a walk scored them.
    """

    layer_type: str
    n_qubits: int
    n_layers: int
    init: str
    input_scale: float
    n_samples: int
    total_variance: float
    mean_variance: float
    per_parameter: Tensor = field(compare=False)
    per_tensor: Mapping[str, Tensor] = field(default_factory=dict, compare=False)
    total_variance_error: float = field(default=math.nan, compare=False, kw_only=True)
    total_variance_bound: float = field(default=math.nan, compare=False, kw_only=True)
    method: str = field(default="simulate", compare=False, kw_only=True)
    in_reach: Tensor | None = field(default=None, compare=False, kw_only=True, repr=False)

    @property
    def is_only_a_bound(self) -> bool:
        """Whether too few walks scored to tell more than `total_variance_bound`."""
        return self.method == "walk" and math.isnan(self.total_variance_error)

    @property
    def mean_variance_error(self) -> float:
        """The standard error of `mean_variance`."""
        return self.total_variance_error / self.per_parameter.numel()

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields."""
        return scalar_fields(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each weight's variance on a log scale, with the zeros along the foot."""
        from hqnn_forge.plots.measures import plot_variances

        return plot_variances(self.per_parameter, ax, are_walked=self.method == "walk")


def gradient_variance(
    target: nn.Module | Circuit,
    n_samples: int = 100,
    *,
    init: InitName | InitFn = "uniform",
    input_scale: float = math.pi,
    cost_fn: CostFn | None = None,
    generator: torch.Generator | None = None,
    method: Method = "auto",
    n_jobs: int | None = None,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> GradientVarianceResult:
    """Estimate the variance of the cost gradient over random weights and inputs.

    Parameters
    ----------
    target
        A layer, or a model, whose quantum layer is then fed directly.
    n_samples
        The number of draws, at least 2.
    init
        "uniform" on [0, 2π), "restricted", "block_local", or a function that fills a tensor in
        place. It draws the tensor named ``weights``, or all trainable ones if none has that name.
        Any other trainable tensor keeps its values, but is measured.
    input_scale
        Inputs are uniform on [-input_scale, input_scale]. With `X` and the default scale, they are
        drawn from those that the data gives the circuit.
    cost_fn
        Maps the layer's output for one row, of shape (1, n_outputs), to a 0-d tensor. The default
        takes the first output.
    generator
        The source of the draws; by default a new one, seeded with 0.
    method
        "simulate", or "walk" for Pauli walks, which work at any width and choose their own number.
        They raise `ValueError` for a circuit that they would get wrong. "auto" simulates up to 14
        wires in the cost's light cone, 7 under noise, and walks beyond that where it can.
    n_jobs
        Threads, counted as in scikit-learn; by default all cores. The result does not depend on it.
    X, circuit, forward
        As for `circuit_summary`.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> result = gradient_variance(QuantumEncodingLayer(3, 2), 20)
    >>> round(result.total_variance, 4), result.per_parameter.shape
    (0.7625, torch.Size([2, 3, 3]))
    """
    found = circuit_of(target, X, circuit, forward)
    n_samples = check_count("n_samples", n_samples, 2, MAX_SAMPLES)
    scheme = init_name(init)
    check_number("input_scale", input_scale)
    if not (cost_fn is None or callable(cost_fn)):
        raise TypeError(f"cost_fn must be callable or None, got {cost_fn!r}")

    values, generator = current_values(found, found.trainable), seeded(generator)
    on_data = found.has_data and input_scale == math.pi

    def result(variances: Tensor, count: int, **more: Any) -> GradientVarianceResult:
        parts = split_columns(variances, [found.weights[name] for name in values])
        return GradientVarianceResult(
            layer_type=found.layer_type,
            n_qubits=found.n_qubits,
            n_layers=layer_count(found),
            init=scheme,
            input_scale=float(input_scale),
            n_samples=count,
            total_variance=float(variances.sum()),
            mean_variance=float(variances.mean()),
            per_parameter=parts[0] if len(parts) == 1 else variances,
            per_tensor=dict(zip(values, parts, strict=True)),
            **more,
        )

    def simulated() -> GradientVarianceResult:
        drawn, unit = draw_angles(found, init, n_samples, generator, found.n_features)
        inputs = drawn_data(found, unit) if on_data else (2 * unit - 1) * input_scale
        guard = drawing_inputs(found, input_scale, "a smaller input_scale may help")
        with nullcontext() if on_data else guard:
            gradients = cost_gradients(found, inputs, on_data, values | drawn, cost_fn)
            check_finite("the cost's gradients", gradients)
        variances = torch.from_numpy(gradients.var(axis=0, ddof=1))
        distances = np.square(gradients - gradients.mean(axis=0)).sum(axis=1)
        total = float(variances.sum())
        error = honest_error(total, _jackknife_error(distances))
        bound = float(distances.max()) if math.isnan(error) else total + 2 * error
        return result(variances, n_samples, total_variance_error=error, total_variance_bound=bound)

    def walked() -> GradientVarianceResult:
        inputs = found.data_rows if on_data else float(input_scale)
        own = walk(found, walked_cost(found, cost_fn), weight_laws(found, init), inputs, generator)
        return result(
            own.variances,
            own.result.n_walks,
            total_variance_error=own.result.total_variance_error,
            total_variance_bound=own.result.total_variance_bound,
            method="walk",
            in_reach=own.in_reach,
        )

    with undisturbed(found.module), threads(n_jobs):
        return by_method(method, found, part_read_by(cost_fn), simulated, walked)


def part_read_by(cost_fn: CostFn | None) -> Part:
    return "first output" if cost_fn is None else "outputs"


def walked_cost(circuit: Circuit, cost_fn: CostFn | None) -> Observable:
    def slopes_at(outputs: Tensor) -> Tensor:
        assert cost_fn is not None
        shape = arrange(outputs[:1], circuit.example.returned, circuit.n_qubits, [1], None).shape
        return _cost_slopes(cost_fn, shape, outputs)

    return cost_observable(circuit, None if cost_fn is None else slopes_at)


def _jackknife_error(distances: NDArray[np.float64]) -> float:
    """Of the total variance, from each draw's squared distance to the mean gradient."""
    n = len(distances)
    return float(distances.std()) * n / ((n - 2) * math.sqrt(n - 1)) if n > 2 else math.nan


def cost_gradients(
    circuit: Circuit,
    inputs: Tensor,
    are_prepared: bool,
    values: Mapping[str, Tensor],
    cost_fn: CostFn | None,
) -> NDArray[np.float64]:
    """The gradient at each row of inputs and weights, (n_samples, entries)."""
    gradients, whole = [], None if are_prepared else _through_layer(circuit, inputs)
    with _progress.task("Gradient variance") as update, torch.no_grad():
        for block in circuit.blocks(len(inputs)):
            weights = {name: take_rows(value, block) for name, value in values.items()}
            if whole is None:
                rows = inputs[block] if are_prepared else circuit.prepare(inputs[block].double())
                gradients.append(_of_circuit(circuit, rows, weights, cost_fn))
            else:
                outputs, slopes = whole.paired(inputs[block].numpy(), list(weights.values()))
                if cost_fn is not None:
                    slopes = _cost_slopes(cost_fn, whole.example.shape, outputs) @ slopes
                gradients.append(slopes[:, 0])
            update(block.stop / len(inputs))
    return np.concatenate([block.numpy() for block in gradients])


def _of_circuit(
    circuit: Circuit, inputs: Tensor, weights: Mapping[str, Tensor], cost_fn: CostFn | None
) -> Tensor:
    batch = circuit.bind(inputs, weights, wrt=list(weights))
    if cost_fn is None:
        return batch.first_gradient()
    outputs = batch.outputs()
    shape = arrange(outputs[:1], batch.returned, len(batch.wires), [1], None).shape
    return batch.jacobian(_cost_slopes(cost_fn, shape, outputs))[1][:, 0]


def _through_layer(circuit: Circuit, inputs: Tensor) -> Jacobians | None:
    """For a layer whose own forward or hooks add fixed steps, which are then part of the cost."""
    layer = circuit.layer
    if layer is None or not circuit.has_own_steps:
        return None
    if set(layer.parameters()) != set(circuit.weights.values()):
        return None
    model = Model(layer)
    try:
        model.checked("inputs", inputs)
    except ValueError:  # its own steps take rows of another shape
        return None
    return Jacobians(model, [circuit.weights[name] for name in circuit.trainable])


def _cost_slopes(cost_fn: CostFn, shape: torch.Size, outputs: Tensor) -> Tensor:
    """The cost's derivative by each row's outputs."""

    def cost(row: Tensor) -> Tensor:
        value = cost_fn(row.reshape(shape))
        if not isinstance(value, Tensor) or value.ndim != 0:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise ValueError(f"cost_fn must return a 0-d tensor, got {found}")
        return value

    with recording_gradients():
        rows = outputs.to(torch.get_default_dtype(), copy=True).requires_grad_()
        try:
            costs = torch.vmap(cost)(rows)
        except Exception:  # it needs the values of one row, or has a fault that will show again
            costs = torch.stack([cost(row) for row in rows.unbind()])
    return flat_gradients([costs], [torch.ones_like(costs)], [rows], len(rows))[:, None]


class GradientSweep(list[GradientVarianceResult]):
    """The list that `gradient_variance_sweep` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the variance against the width, with the fits of `gradient_decay`."""
        from hqnn_forge.plots.measures import plot_sweep

        try:
            fits = gradient_decay(self)
        except ValueError:  # there are not two widths to fit
            fits = []
        return plot_sweep(self, fits, ax)


def gradient_variance_sweep(
    build: Callable[[int, int], nn.Module],
    qubit_counts: Iterable[int],
    layer_counts: Iterable[int] = (2,),
    **kwargs: Any,
) -> GradientSweep:
    """`gradient_variance` of ``build(n_qubits, n_layers)`` over a grid, qubits in the outer loop.

    `kwargs` go to `gradient_variance`. A generator among them is shared by the whole sweep.
    """
    layer_counts = list(layer_counts)
    results = GradientSweep()
    for n_qubits in qubit_counts:
        for n_layers in layer_counts:
            with keeping_random_state():
                layer = build(n_qubits, n_layers)
            results.append(gradient_variance(layer, **kwargs))
    return results


def format_sweep(results: Sequence[GradientVarianceResult]) -> str:
    """A sweep as a text table, with each row's ratio to the last of the same init and depth."""
    header = (
        f"{'init':<12} {'qubits':>6} {'layers':>6} {'total var':>12} {'mean var':>12} {'ratio':>7}"
    )
    lines = [header, "-" * len(header)]
    latest: dict[tuple[str, int], float] = {}
    for r in results:
        before = latest.get((r.init, r.n_layers))
        ratio = "" if before is None else f"{r.total_variance / before:.3f}" if before else "n/a"
        latest[r.init, r.n_layers] = 0 if r.is_only_a_bound else r.total_variance
        total, mean = f"{r.total_variance:.4e}", f"{r.mean_variance:.4e}"
        if r.is_only_a_bound:
            bound = r.total_variance_bound
            total, mean, ratio = f"< {bound:.1e}", f"< {bound / r.per_parameter.numel():.1e}", ""
        lines.append(
            f"{r.init:<12} {r.n_qubits:>6} {r.n_layers:>6} {total:>12} {mean:>12} {ratio:>7}"
        )
    return "\n".join(lines)

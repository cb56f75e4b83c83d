"""Which frequencies of an input a circuit can express.

A circuit whose angles are linear in an input is a Fourier series in it (Schuld, Sweke and Meyer,
Physical Review A 103, 032430, 2021). The gates bound its frequencies, so sampling cannot alias.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from pennylane.operation import Operator
from torch import Tensor, nn

from hqnn_forge._checks import check_count, is_integer, to_numpy
from hqnn_forge._engine import (
    Circuit,
    Forward,
    NotApplicableError,
    UnsupportedError,
    changing_operations,
    circuit_of,
    decompose,
    take_rows,
    threads,
    undisturbed,
)
from hqnn_forge._limits import MAX_FREQUENCIES, MAX_SAMPLES
from hqnn_forge._records import scalar_fields

from ._sampling.draws import current_values, draw_angles, seeded
from ._sampling.states import fixed_input

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Array = NDArray[np.float64]

ZERO_COEFFICIENT = 1e-12  # relative to the output's size
SAME_FREQUENCY = 1e-6  # factors may be float32
PROBES = np.array([0.37, 1.0, -0.81, 2.9, -23.0])  # values of the input that test linearity
N_CHECKS = 2  # further points, at which the series must give the circuit's output


@dataclass(frozen=True)
class FourierSpectrum:
    """The first output as a series Σ c_ω exp(iωx) in one input x.

    Attributes
    ----------
    degree
        The highest of `frequencies`; 0 if the output does not depend on the input.
    frequencies
        Those ω ≥ 0, ascending, whose coefficient is not always zero.
    mean_magnitudes, standard_errors
        The mean of abs(c_ω) over the random weights, and its standard error.
    """

    layer_type: str
    feature: int
    n_samples: int
    degree: float
    frequencies: Tensor = field(compare=False)
    mean_magnitudes: Tensor = field(compare=False)
    standard_errors: Tensor = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """All fields, the tensors as lists."""
        tensors = ("frequencies", "mean_magnitudes", "standard_errors")
        return scalar_fields(self) | {name: getattr(self, name).tolist() for name in tensors}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each frequency's mean magnitude, with its standard error."""
        from hqnn_forge.plots.measures import plot_fourier

        return plot_fourier(self.frequencies, self.mean_magnitudes, self.standard_errors, ax)


def fourier_spectrum(
    layer: nn.Module,
    feature: int = 0,
    *,
    n_samples: int = 100,
    generator: torch.Generator | None = None,
    inputs: Any = "random",
    n_jobs: int | None = None,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> FourierSpectrum:
    """The frequencies that one input reaches in the circuit's first output, and their weights.

    Parameters
    ----------
    layer
        A layer, or a model, whose quantum layer is then fed directly.
    feature
        The index of the input.
    n_samples, generator, n_jobs
        As for `gradient_variance`: the angles are drawn uniformly, and any other tensor, such as
        ``input_scaling``, keeps its values.
    inputs
        The other inputs: "random" draws them from (-π, π) for each sample; one row fixes them.
    X, circuit, forward
        As for `circuit_summary`.

    Raises
    ------
    ValueError
        If the input does not enter the angles linearly, with factors that all samples share.

    Examples
    --------
    >>> from hqnn_forge.encoding import DataReuploadingLayer
    >>> fourier_spectrum(DataReuploadingLayer(2, 3, rotation="Y")).frequencies.tolist()
    [0.0, 1.0, 2.0, 3.0]
    """
    found = circuit_of(layer, X, circuit, forward)
    n_samples = check_count("n_samples", n_samples, maximum=MAX_SAMPLES)
    with undisturbed(found.module), threads(n_jobs), torch.no_grad():
        fixed = fixed_input(found, inputs)
        if not (is_integer(feature) and 0 <= feature < found.n_features):
            raise ValueError(f"feature must be an index below {found.n_features}, got {feature!r}")
        # At least two draws, to see whether the input's factors depend on them.
        drawn, unit = draw_angles(
            found, "uniform", max(n_samples, 2), seeded(generator), found.n_features
        )
        weights = (current_values(found, list(found.weights)) if found.weights else {}) | drawn
        rows = (2 * unit.double() - 1) * math.pi if fixed is None else fixed.expand(len(unit), -1)
        frequencies = _possible_frequencies(found, feature, rows, weights)
        points = _sample_points(frequencies)
        values = _first_outputs(found, feature, points, rows[:n_samples], weights)

    magnitudes, misfit = _magnitudes(frequencies, points, values)
    size = max(np.abs(values).max(), 1e-3)
    if not misfit < 1e-4 * size:
        raise _not_linear(feature, "the output is not a series in the frequencies of the gates")
    present = magnitudes.max(axis=1) > max(ZERO_COEFFICIENT * size, 10 * misfit)
    magnitudes, frequencies = magnitudes[present], frequencies[present]
    spread = magnitudes.std(axis=1, ddof=1) if n_samples > 1 else np.full(len(magnitudes), np.nan)
    return FourierSpectrum(
        layer_type=found.layer_type,
        feature=int(feature),
        n_samples=n_samples,
        degree=float(frequencies.max(initial=0)),
        frequencies=torch.from_numpy(frequencies),
        mean_magnitudes=torch.from_numpy(magnitudes.mean(axis=1)),
        standard_errors=torch.from_numpy(spread / math.sqrt(n_samples)),
    )


def _not_linear(feature: int, cause: str) -> NotApplicableError:
    return NotApplicableError(f"input {feature} does not enter the circuit linearly: {cause}")


def _at_points(rows: Tensor, feature: int, points: Array) -> Tensor:
    """Each row at each value of one feature."""
    grid = np.repeat(rows.numpy(), len(points), axis=0)
    grid[:, feature] = np.tile(points, len(rows))
    return torch.from_numpy(grid)


def _possible_frequencies(
    circuit: Circuit, feature: int, rows: Tensor, weights: Mapping[str, Tensor]
) -> Array:
    """All sums of one frequency, of either sign or zero, from each gate that takes the input."""
    gates, slopes = _slopes(
        circuit, feature, PROBES, rows[:1], {n: w[:1] for n, w in weights.items()}
    )
    others = _slopes(
        circuit, feature, PROBES[:2], rows[-1:], {n: w[-1:] for n, w in weights.items()}
    )
    if len(others[1]) != len(slopes) or not np.allclose(others[1], slopes, rtol=1e-6):
        raise _not_linear(
            feature,
            "its factor depends on the drawn weights, or on other inputs, which inputs= can fix",
        )
    if not isinstance(circuit.measurements[0], _LINEAR_IN_THE_STATE):  # a variance or a purity
        gates, slopes = 2 * gates, np.tile(slopes, 2)
    sums = np.zeros(1)
    for gate, slope in zip(gates, slopes, strict=True):
        own = slope * np.array(gate.parameter_frequencies[0], np.float64)
        sums = np.sort(np.abs(sums[:, None] + [0, *own, *-own]), axis=None)
        sums = sums[np.diff(sums, prepend=-1) > SAME_FREQUENCY]
        if len(sums) > MAX_FREQUENCIES:
            raise ValueError(f"input {feature} can reach more than {MAX_FREQUENCIES} frequencies")
    return np.where(np.isclose(sums, sums.round(), rtol=0, atol=SAME_FREQUENCY), sums.round(), sums)


_LINEAR_IN_THE_STATE = (qml.measurements.ExpectationMP, qml.measurements.ProbabilityMP)


def _slopes(
    circuit: Circuit, feature: int, points: Array, row: Tensor, weights: Mapping[str, Tensor]
) -> tuple[list[Operator], Array]:
    """The one-angle gates whose angle follows the input, and its factor in each."""

    def whole(op: Operator) -> bool:
        return not op.data or not op.has_decomposition or (len(op.data) == 1 and op.has_generator)

    try:
        rows = circuit.prepare(_at_points(row, feature, points))
        circuits = [decompose(ops, whole) for ops in changing_operations(circuit, rows, weights)]
    except (ValueError, UnsupportedError) as error:
        raise _not_linear(feature, f"the circuit fails at some of its values ({error})") from error
    if len({tuple((op.name, op.wires) for op in ops) for ops in circuits}) > 1:
        raise _not_linear(feature, "the gates change with it")
    gates, slopes = [], []
    for ops in zip(*circuits, strict=True):
        if not ops[0].data:
            continue
        angles = np.array([np.concatenate([to_numpy(p).ravel() for p in op.data]) for op in ops])
        if (angles == angles[0]).all():
            continue
        slope = (angles[1] - angles[0]) / (points[1] - points[0])
        line = angles[0] + np.outer(points - points[0], slope)
        if not (ops[0].has_generator and np.allclose(angles, line, rtol=1e-6, atol=1e-6)):
            raise _not_linear(feature, f"a parameter of {ops[0].name} is not a · x + b")
        gates.append(ops[0])
        slopes.append(abs(slope.item()))
    return gates, np.array(slopes)


def _sample_points(frequencies: Array) -> Array:
    """Values of the input that tell all the frequencies apart, then `N_CHECKS` more."""
    gap = np.diff(frequencies).min() if len(frequencies) > 1 else 1.0
    steps, n_unknowns = frequencies / gap, 2 * len(frequencies) - 1
    random = np.random.default_rng(0)
    if np.allclose(steps, steps.round(), rtol=0, atol=1e-6) and steps[-1] < 2 * n_unknowns:
        shares = np.linspace(0, 1, 2 * round(steps[-1]) + 1, endpoint=False)
    else:  # no short common period
        shares = random.random(4 * n_unknowns)
    return 2 * math.pi / gap * (np.append(shares, random.random(N_CHECKS)) - 0.5)


def _first_outputs(
    circuit: Circuit, feature: int, points: Array, rows: Tensor, weights: Mapping[str, Tensor]
) -> Array:
    """The first output as (n_points, n_samples)."""
    values = []
    for block in circuit.blocks(len(rows), len(points) * circuit.row_bytes):
        own = {name: take_rows(value, block) for name, value in weights.items()}
        batch = circuit.bind(
            circuit.prepare(_at_points(rows[block], feature, points)),
            {n: w if len(w) == 1 else w.repeat_interleave(len(points), 0) for n, w in own.items()},
        )
        values.append(batch.outputs()[:, 0].numpy().reshape(-1, len(points)))
    return np.concatenate(values).T


def _magnitudes(frequencies: Array, points: Array, values: Array) -> tuple[Array, float]:
    """abs(c_ω) as (n_frequencies, n_samples), and the largest error of the series."""
    phases, count = np.outer(points, frequencies), len(frequencies)
    waves = np.hstack([np.cos(phases), np.sin(phases[:, 1:])])
    fit = np.linalg.solve(waves.T @ waves, waves.T @ values)
    magnitudes = np.vstack([np.abs(fit[:1]), np.hypot(fit[1:count], fit[count:]) / 2])
    return magnitudes, float(np.abs(waves @ fit - values).max())

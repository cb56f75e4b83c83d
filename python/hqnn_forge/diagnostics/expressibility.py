"""How widely a circuit's states spread, and how entangled they are.

Both measures are those of Sim, Johnson and Aspuru-Guzik, Advanced Quantum Technologies 2, 1900070
(2019). Below, N is the number of amplitudes.
"""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor, nn

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count, check_finite, to_numpy
from hqnn_forge._engine import Circuit, Forward, NotApplicableError, threads
from hqnn_forge._histograms import histogram
from hqnn_forge._limits import MAX_BINS, MAX_LAYER_QUBITS, MAX_SAMPLES
from hqnn_forge._records import scalar_fields

from ._paulis.observables import one_wire_words
from ._paulis.walks import UNIFORM, Method, by_method, walk
from ._sampling.draws import seeded
from ._sampling.states import Inputs as Inputs
from ._sampling.states import layer_circuit, sampling_states, state_sampler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SATURATED_SHARE = 0.99
N_WALKS = 2**19  # for an error of at most 0.002


@dataclass(frozen=True)
class ExpressibilityResult:
    """How far the fidelities of random pairs of states are from those of Haar-random states.

    Attributes
    ----------
    expressibility
        The Kullback-Leibler divergence in nats; lower is more expressive.
    maximum
        (N - 1) ln(n_bins), the value for a state that never changes.
    fidelities
        Those of the `n_pairs` pairs.
    """

    layer_type: str
    n_qubits: int
    n_pairs: int
    n_bins: int
    expressibility: float
    maximum: float
    fidelities: Tensor = field(compare=False)

    @property
    def standard_error(self) -> float:
        """Of `expressibility`, over the draws of `n_pairs` pairs."""
        shares, log_ratios = _filled_bins(self.fidelities, self.n_qubits, self.n_bins)
        first_order = float(shares @ (log_ratios - shares @ log_ratios) ** 2) / self.n_pairs
        # Near the Haar law only this chi-squared term is left, and `first_order` counts it twice.
        second_order = (len(shares) - 1) / (2 * self.n_pairs**2)
        return math.sqrt(max(first_order - second_order, second_order))

    @property
    def haar_score(self) -> float:
        """The mean score of Haar-random states at this sample size: what perfect looks like."""
        n, score = self.n_pairs, 0.0
        for log_mass in _log_haar_masses(self.n_qubits, self.n_bins):
            mass = math.exp(log_mass)
            reach = 10 * math.sqrt(n * mass) + 10
            k = np.arange(max(int(n * mass - reach), 1), min(int(n * mass + reach), n) + 1)
            ways = -math.log(n + 1) - special.betaln(n - k + 1, k + 1)
            chances = np.exp(ways + k * log_mass + special.xlog1py(n - k, -mass))
            score += float(chances @ (k / n * (np.log(k / n) - log_mass)))
        return score

    @property
    def saturated(self) -> bool:
        """Whether the first bin holds 99% of these fidelities, or of Haar's.

        The score then cannot rank circuits, but `frame_potential` can.
        """
        own = float((self.fidelities * self.n_bins < 1).double().mean())
        haar = math.exp(_log_haar_masses(self.n_qubits, self.n_bins)[0])
        return max(own, haar) >= SATURATED_SHARE

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields."""
        return scalar_fields(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histogram of the fidelities against that of Haar-random states."""
        from hqnn_forge.plots.measures import plot_fidelities

        haar = haar_fidelity_bin_probabilities(self.n_qubits, self.n_bins)
        return plot_fidelities(histogram(self.fidelities, self.n_bins), haar, ax)


@dataclass(frozen=True)
class EntanglingCapabilityResult:
    """The mean Meyer-Wallach entanglement Q of random states.

    Attributes
    ----------
    entangling_capability, standard_error
        The mean, in [0, 1], and its standard error.
    haar_reference
        (N - 2) / (N + 1), the mean for Haar-random states.
    values
        Q of each state. Empty after walks, which give only the mean.
    method
        "simulate" or "walk". Walks count as `n_samples`.
    """

    layer_type: str
    n_qubits: int
    n_samples: int
    entangling_capability: float
    standard_error: float
    haar_reference: float
    values: Tensor = field(compare=False)
    method: str = field(default="simulate", compare=False, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields."""
        return scalar_fields(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histogram of `values`, with their mean and the Haar mean."""
        from hqnn_forge.plots.measures import plot_entanglement

        means = self.entangling_capability, self.haar_reference
        return plot_entanglement(histogram(self.values) if len(self.values) else [], *means, ax)


def expressibility(
    layer: nn.Module | Circuit,
    n_pairs: int = 5000,
    n_bins: int = 75,
    *,
    inputs: Inputs = "random",
    generator: torch.Generator | None = None,
    n_jobs: int | None = None,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> ExpressibilityResult:
    """The divergence of a layer's fidelity histogram from that of Haar-random states.

    Parameters
    ----------
    layer
        A layer; of a classifier, pass its `quantum_layer`. Every trainable tensor is drawn
        uniformly on [0, 2π).
    n_pairs, n_bins
        The number of pairs of states, and of equal bins on [0, 1].
    inputs
        "random" gives each state its own input from (-π, π); one row gives that input to all.
    generator
        The source of the draws; by default a new one, seeded with 0.
    n_jobs
        Threads, counted as in scikit-learn; by default all cores. The result does not depend on it.
    X, circuit, forward
        As for `circuit_summary`.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> round(expressibility(QuantumEncodingLayer(3, 2), 50, 10).expressibility, 4)
    0.0243
    """
    found = layer_circuit(layer, X, circuit, forward)
    n_pairs = check_count("n_pairs", n_pairs, maximum=MAX_SAMPLES)
    n_bins = check_count("n_bins", n_bins, maximum=MAX_BINS)
    fidelities = np.empty(n_pairs)
    with (
        sampling_states(found, inputs) as fixed,
        threads(n_jobs),
        _progress.task("Expressibility") as update,
    ):
        blocks = found.blocks(n_pairs)
        bind = state_sampler(found, fixed, 2 * blocks, generator)
        for i, block in enumerate(blocks):
            fidelities[block] = bind(i, len(blocks) + i).reduce_states(_neighbour_fidelities, 2)
            update(block.stop / n_pairs)
        check_finite("the states' fidelities", fidelities)
    return ExpressibilityResult(
        layer_type=type(layer).__name__,
        n_qubits=found.n_qubits,
        n_pairs=n_pairs,
        n_bins=n_bins,
        expressibility=expressibility_from_fidelities(fidelities, found.n_qubits, n_bins),
        maximum=(2**found.n_qubits - 1) * math.log(n_bins),
        fidelities=torch.from_numpy(fidelities),
    )


def expressibility_from_fidelities(fidelities: Any, n_qubits: int, n_bins: int = 75) -> float:
    """The divergence, in nats, of the histogram of `fidelities` from the Haar one."""
    shares, log_ratios = _filled_bins(fidelities, n_qubits, n_bins)
    return float(shares @ log_ratios)


def _filled_bins(
    fidelities: Any, n_qubits: int, n_bins: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The share of each bin that is not empty, and the logarithm of its ratio to Haar's."""
    log_haar = _log_haar_masses(n_qubits, n_bins)
    values = to_numpy(fidelities).astype(np.float64).ravel()
    if values.size == 0:
        raise ValueError("fidelities must hold at least one value, got none")
    if (outside := values[~((values >= -1e-9) & (values <= 1 + 1e-9))]).size:
        raise ValueError(f"fidelities must lie in [0, 1], got {outside[0]}")
    bins = np.clip(np.floor(values * n_bins), 0, n_bins - 1).astype(np.intp)
    shares = np.bincount(bins, minlength=n_bins) / values.size
    filled = shares > 0
    return shares[filled], np.log(shares[filled]) - log_haar[filled]


def haar_fidelity_bin_probabilities(n_qubits: int, n_bins: int) -> Tensor:
    """The chance that the fidelity of two Haar-random states falls in each of equal bins."""
    return torch.from_numpy(np.exp(_log_haar_masses(n_qubits, n_bins)))


def _log_haar_masses(n_qubits: int, n_bins: int) -> NDArray[np.float64]:
    """ln((1 - a)^(N-1) - (1 - b)^(N-1)) for each bin [a, b); the masses themselves underflow."""
    power = 2.0 ** check_count("n_qubits", n_qubits, maximum=MAX_LAYER_QUBITS) - 1
    bins_left = np.arange(check_count("n_bins", n_bins, maximum=MAX_BINS), 0, -1)
    with np.errstate(divide="ignore"):  # nothing lies beyond the last bin
        beyond = np.exp(power * np.log1p(-1 / bins_left))
    masses: NDArray[np.float64] = power * np.log(bins_left / n_bins) + np.log1p(-beyond)
    return masses


def _neighbour_fidelities(states: NDArray[np.complex128]) -> NDArray[np.float64]:
    """|⟨ψ|φ⟩|² of rows 0 and 1, rows 2 and 3, and so on."""
    overlaps: NDArray[np.complex128] = np.vecdot(states[::2], states[1::2])
    return np.minimum(overlaps.real**2 + overlaps.imag**2, 1)


def entangling_capability(
    layer: nn.Module | Circuit,
    n_samples: int = 1000,
    *,
    inputs: Inputs = "random",
    generator: torch.Generator | None = None,
    method: Method = "auto",
    n_jobs: int | None = None,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> EntanglingCapabilityResult:
    """The mean Meyer-Wallach entanglement of `n_samples` states, drawn as in `expressibility`.

    `method` is as for `gradient_variance`, with the light cones of single wires.
    """
    found = layer_circuit(layer, X, circuit, forward)
    n_samples = check_count("n_samples", n_samples, 2, MAX_SAMPLES)

    def result(count: int, mean: float, error: float, values: Any, used: str) -> Any:
        haar = (2**found.n_qubits - 2) / (2**found.n_qubits + 1)
        fields = type(layer).__name__, found.n_qubits, count, mean, error, haar
        return EntanglingCapabilityResult(*fields, torch.from_numpy(values), method=used)

    def simulated() -> Any:
        values, blocks = np.empty(n_samples), found.blocks(n_samples)
        bind = state_sampler(found, fixed, blocks, generator)
        with _progress.task("Entangling capability") as update:
            for i, block in enumerate(blocks):
                values[block] = bind(i).entanglement()
                update(block.stop / n_samples)
        check_finite("the states' entanglement", values)
        error = float(values.std(ddof=1)) / math.sqrt(n_samples)
        return result(n_samples, float(values.mean()), error, values, "simulate")

    def walked() -> Any:
        if found.angle_sources.batch.is_mixed:
            raise NotApplicableError("this needs pure states, but the circuit has noise")
        rows: Any = found.data_rows if found.has_data else math.pi
        laws = [UNIFORM] * sum(found.weights[name].numel() for name in found.trainable)
        rows = rows if fixed is None else found.prepare(fixed)
        n_wires = found.n_qubits
        own = walk(found, one_wire_words(n_wires), laws, rows, seeded(generator), N_WALKS).result
        mean = max(1 - own.mean_square / n_wires, 0)
        error = own.mean_square_error / n_wires or 3 / own.n_walks  # as if one had survived
        return result(own.n_walks, mean, error, np.empty(0), "walk")

    with sampling_states(found, inputs) as fixed, threads(n_jobs):
        chosen: EntanglingCapabilityResult = by_method(
            method, found, "each wire", simulated, walked
        )
    return chosen


def meyer_wallach(states: Any, n_qubits: int) -> Tensor:
    """The Meyer-Wallach entanglement 2 (1 - mean_k Tr ρ_k²) of each state.

    Parameters
    ----------
    states : array-like of shape (n_states, 2**n_qubits)
        One state a row, of any nonzero norm.

    Examples
    --------
    >>> meyer_wallach([[1, 0, 0, 0], [1, 0, 0, 1]], 2).tolist()  # |00>, then a Bell pair
    [0.0, 1.0]
    """
    n_qubits, rows = check_count("n_qubits", n_qubits, maximum=MAX_LAYER_QUBITS), to_numpy(states)
    if rows.ndim != 2 or rows.shape[1] != 2**n_qubits:
        raise ValueError(f"states must have shape (n_states, {2**n_qubits}), got {rows.shape}")
    return torch.from_numpy(_core.meyer_wallach(np.ascontiguousarray(rows, np.complex128)))

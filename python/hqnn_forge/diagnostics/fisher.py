"""How many directions in weight space change a model: Fisher information and effective dimension.

The effective dimension is that of Abbas et al., Nature Computational Science 1, 403 (2021).
"""

import math
import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from hqnn_forge._checks import check_count, check_finite, check_number, to_numpy
from hqnn_forge._engine import Forward, Model, split_columns, threads, undisturbed
from hqnn_forge._limits import MAX_SAMPLES
from hqnn_forge._records import scalar_fields
from hqnn_forge._tolerances import RANK_CUTOFF

from ._fisher.information import Information, Scope, descending_eigenvalues, tensor_slices
from ._fisher.likelihood import Likelihood as Likelihood
from ._fisher.likelihood import default_likelihood as default_likelihood
from ._sampling.draws import (
    InitFn,
    InitName,
    check_draws_fit,
    draw_angles,
    init_name,
    seeded,
)
from ._sampling.errors import LARGEST_SHARE, widening

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class FisherSpectrum:
    """A Fisher matrix at the model's current weights.

    Attributes
    ----------
    n_params, n_data
        The size d of the matrix, and the number of rows that it is the mean over.
    eigenvalues
        Descending, and not negative.
    parameter_slices
        The rows and columns of `matrix` that belong to each measured tensor.
    """

    layer_type: str
    likelihood: str
    n_params: int
    n_data: int
    matrix: Tensor = field(compare=False)
    eigenvalues: Tensor = field(compare=False)
    parameter_slices: dict[str, slice] = field(compare=False, default_factory=dict)

    @property
    def trace(self) -> float:
        return float(self.eigenvalues.sum())

    @property
    def rank(self) -> int:
        """The number of eigenvalues above 1e-10 of the largest."""
        return int((self.eigenvalues > RANK_CUTOFF * self.eigenvalues.max()).sum())

    @property
    def normalized_eigenvalues(self) -> Tensor:
        """The eigenvalues scaled to sum to `n_params`; zeros if the matrix is zero."""
        return _normalized(self.eigenvalues[None])[0]

    def block(self, name: str) -> Tensor:
        """The diagonal block of `matrix` for one tensor."""
        if name not in self.parameter_slices:
            raise KeyError(f"name must be one of {list(self.parameter_slices)}, got {name!r}")
        return self.matrix[self.parameter_slices[name], self.parameter_slices[name]]

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, `trace`, `rank`, and the eigenvalues as a list."""
        derived = {"trace": self.trace, "rank": self.rank, "eigenvalues": self.eigenvalues.tolist()}
        return scalar_fields(self) | derived

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the eigenvalues on a log scale, with the zeros along the foot."""
        from hqnn_forge.plots.measures import plot_spectrum

        kind = "quantum Fisher" if self.likelihood == "quantum" else "Fisher"
        return plot_spectrum(self.eigenvalues, f"{kind} eigenvalue", ax)


@dataclass(frozen=True)
class EffectiveDimensionResult:
    """The effective dimension of a model.

    Attributes
    ----------
    init
        How the weights were drawn: a name, "custom" for a callable, or "local" with `radius`.
    normalized_effective_dimension
        `effective_dimension` / `n_params`, to compare architectures by.
    mean_normalized_spectrum
        The mean over the draws of the normalised eigenvalues, descending.
    standard_error
        Of `effective_dimension`, over the draws of weights, for this data sample. It is widened
        where a few draws make up most of the mean, as at a large `n_data`.
    """

    layer_type: str
    init: str
    n_params: int
    n_data: int
    gamma: float
    n_theta_samples: int
    effective_dimension: float
    normalized_effective_dimension: float
    mean_normalized_spectrum: Tensor = field(compare=False)
    standard_error: float = field(default=math.nan, compare=False, kw_only=True)

    @property
    def normalized_standard_error(self) -> float:
        return self.standard_error / self.n_params

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields."""
        return scalar_fields(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `mean_normalized_spectrum` on a log scale, with the zeros along the foot."""
        from hqnn_forge.plots.measures import plot_spectrum

        return plot_spectrum(self.mean_normalized_spectrum, "mean normalised eigenvalue", ax)


def fisher_information_matrix(
    model: nn.Module | Model,
    data_sample: Any,
    *,
    parameters: Sequence[str] | None = None,
    likelihood: Likelihood | None = None,
    scope: Scope = "quantum",
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> FisherSpectrum:
    """The Fisher information of a model's weights at their current values, in eval mode.

    Parameters
    ----------
    model
        A layer, a classifier, or any module that calls QNodes.
    data_sample : array-like of shape (n_rows, ...), or DataLoader
        The model's inputs, to average over. No labels are needed.
    parameters
        The tensors to measure, in this order. The default is all that are not frozen.
    likelihood
        What the outputs mean: one logit ("bernoulli"), several ("categorical"), or the means of
        unit normals ("gaussian"). A classifier gives a logit, and a layer is Gaussian, or
        categorical if it returns `probs`; any other module needs this argument. A final sigmoid or
        softmax is recognised, and read as giving probabilities.
    scope
        "quantum" measures the circuits' weights, by the names of their arguments, after that of
        the circuit if there are several. "model" measures all parameters, by their names in the
        module, which may then be wholly classical.
    n_jobs
        Threads, counted as in scikit-learn; by default all cores. The result does not depend on it.
    forward
        ``forward(model, X)``, for a model that is not called as ``model(X)``.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> spectrum = fisher_information_matrix(QuantumEncodingLayer(3, 2), torch.rand(30, 3))
    >>> spectrum.n_params, spectrum.rank  # the last turn about Z on each wire does nothing
    (18, 15)
    """
    information = Information(model, data_sample, parameters, likelihood, scope, forward)
    with undisturbed(information.model.module), threads(n_jobs):
        matrix = information.matrix()
    return FisherSpectrum(
        layer_type=information.model.name,
        likelihood=information.likelihood,
        n_params=information.n_params,
        n_data=len(information.data),
        matrix=matrix,
        eigenvalues=descending_eigenvalues(matrix),
        parameter_slices=tensor_slices(information.tensors),
    )


def pooled_spectrum(parts: Sequence[FisherSpectrum]) -> FisherSpectrum:
    """The spectrum for the rows of all the parts together."""
    n_rows = sum(part.n_data for part in parts)
    matrix = torch.stack([part.matrix * (part.n_data / n_rows) for part in parts]).sum(dim=0)
    return replace(
        parts[0], n_data=n_rows, matrix=matrix, eigenvalues=descending_eigenvalues(matrix)
    )


def fisher_information_spectrum(
    model: nn.Module | Model,
    data_sample: Any,
    *,
    likelihood: Likelihood | None = None,
    scope: Scope = "quantum",
    forward: Forward | None = None,
) -> Tensor:
    """The eigenvalues of `fisher_information_matrix`, descending."""
    spectrum = fisher_information_matrix(
        model, data_sample, likelihood=likelihood, scope=scope, forward=forward
    )
    return spectrum.eigenvalues


def effective_dimension(
    model: nn.Module | Model,
    data_sample: Any,
    *,
    n_data: int | None = None,
    gamma: float = 1.0,
    n_theta_samples: int = 20,
    init: InitName | InitFn = "uniform",
    generator: torch.Generator | None = None,
    likelihood: Likelihood | None = None,
    scope: Scope = "quantum",
    radius: float | None = None,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> EffectiveDimensionResult:
    """The effective dimension of a model, from its Fisher matrices at random weights.

    Parameters
    ----------
    model, data_sample, likelihood, scope, n_jobs, forward
        As for `fisher_information_matrix`. With ``scope="model"``, classical parameters are drawn
        uniformly on [-1, 1].
    n_data, gamma
        As for `effective_dimension_from_spectra`. `n_data` defaults to the rows of `data_sample`;
        use one value for all the models that you compare.
    n_theta_samples
        The number of draws.
    init, generator
        As for `gradient_variance`.
    radius
        Gives the local effective dimension: in place of `init`, all measured parameters are drawn
        uniformly from the ball of this radius around their current values.
    """
    information = Information(model, data_sample, None, likelihood, scope, forward)
    n_data = len(information.data) if n_data is None else n_data
    kappa = _resolution(n_data, gamma)
    n_draws = check_count("n_theta_samples", n_theta_samples, maximum=MAX_SAMPLES)
    check_draws_fit(n_draws, information.n_params)
    scheme, generator = init_name(init), seeded(generator)
    with undisturbed(information.model.module), threads(n_jobs):
        if radius is None:
            draws = _draws_anywhere(information, init, n_draws, generator)
        else:
            draws = _draws_nearby(information, radius, n_draws, generator)
        spectra = information.spectra(draws, n_draws)
    dimension = effective_dimension_from_spectra(spectra, n_data, gamma)
    return EffectiveDimensionResult(
        layer_type=information.model.name,
        init=scheme if radius is None else "local",
        n_params=information.n_params,
        n_data=int(n_data),
        gamma=float(gamma),
        n_theta_samples=n_draws,
        effective_dimension=dimension,
        normalized_effective_dimension=dimension / information.n_params,
        mean_normalized_spectrum=_normalized(spectra).mean(dim=0),
        standard_error=_jackknife_error(_normalized(spectra), kappa),
    )


def _jackknife_error(spectra: Tensor, kappa: float) -> float:
    """From the effective dimensions that are left without each draw of normalised spectra."""
    n = len(spectra)
    if n < 2:
        return math.nan
    log_volumes = torch.log1p(kappa * spectra).sum(dim=1) / 2
    padded = nn.functional.pad(log_volumes, (1, 1), value=-math.inf)
    others = padded.logcumsumexp(0)[:-2].logaddexp(padded.flip(0).logcumsumexp(0).flip(0)[2:])
    # A draw's absence also changes the normalisation, which is followed to first order.
    slope = log_volumes.softmax(0) @ (1 - 1 / (1 + kappa * spectra)).sum(dim=1) / 2
    rescaled = others - slope * (1 - spectra.mean(dim=1)) / (n - 1)
    error = float(rescaled.std(correction=0)) * math.sqrt(n - 1)  # of the log of the mean volume
    # A few draws miss the rare large volumes. A normal tail of their logs shows by about how much.
    middle = log_volumes.median()
    upper_variance = 2 * (log_volumes - middle).clamp(min=0).square().mean()
    missed = middle + upper_variance / 2 - log_volumes.logsumexp(0) + math.log(n)
    bias = max(float(missed), 0) if error > LARGEST_SHARE else 0
    return 2 * math.hypot(widening(error) * error, bias) / math.log(kappa)


def draw_quantum_parameters(
    model: Model,
    init: InitName | InitFn,
    n_draws: int,
    generator: torch.Generator,
    among: Collection[Tensor],
) -> dict[Tensor, Tensor]:
    """Draws of the parameters behind each circuit's angles."""
    draws: dict[Tensor, Tensor] = {}
    for circuit in model.circuits:
        leaves = dict.fromkeys(leaf for n in circuit.angle_names for leaf in circuit.leaves[n])
        new = {str(i): t for i, t in enumerate(leaves) if t in among and t not in draws}
        drawn = draw_angles(circuit, init, n_draws, generator, like=new)[0]
        draws |= {new[name]: values for name, values in drawn.items()}
    return draws


def _draws_anywhere(
    information: Information, init: InitName | InitFn, n_draws: int, generator: torch.Generator
) -> dict[str, Tensor]:
    measured = {tensor: name for name, tensor in information.tensors.items()}
    angles = draw_quantum_parameters(information.model, init, n_draws, generator, measured)
    draws = {measured[tensor]: values for tensor, values in angles.items()}
    quantum = set(information.model.quantum_parameters().values())
    for tensor, name in measured.items():
        if tensor not in quantum:
            draws[name] = 2 * torch.rand(n_draws, *tensor.shape, generator=generator) - 1
    return draws


def _draws_nearby(
    information: Information, radius: float, n_draws: int, generator: torch.Generator
) -> dict[str, Tensor]:
    check_number("radius", radius)
    # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in a ball.
    normal = torch.randn(
        n_draws, information.n_params + 2, dtype=torch.float64, generator=generator
    )
    ball = radius * (normal / normal.norm(dim=1, keepdim=True))[:, :-2]
    steps = split_columns(ball, list(information.tensors.values()))
    pairs = zip(information.tensors.items(), steps, strict=True)
    return {name: tensor.detach().cpu() + step for (name, tensor), step in pairs}


def effective_dimension_from_spectra(
    spectra: Sequence[Tensor] | Tensor, n_data: int, gamma: float = 1.0
) -> float:
    """The effective dimension 2 ln(mean √det(1 + κ F̂)) / ln κ, with κ = γ n / (2π ln n).

    Parameters
    ----------
    spectra : array-like of shape (n_draws, d)
        The eigenvalues of the Fisher matrices. F̂ is scaled so that its mean trace is d.
    n_data
        n, the size of the data set that the model is meant for. κ must be at least e, which at
        γ = 1 takes 74.
    gamma
        γ, in (0, 1].
    """
    kappa = _resolution(n_data, gamma)
    draws = spectra if isinstance(spectra, Sequence) else np.atleast_1d(to_numpy(spectra))
    rows = [to_numpy(draw) for draw in draws]
    shapes = {row.shape for row in rows}
    if len(shapes) != 1 or len(next(iter(shapes))) != 1:
        raise ValueError(
            f"spectra must hold one or more rows of d eigenvalues, got shapes {sorted(shapes)}"
        )
    table = np.array(rows, np.float64)
    check_finite("spectra", table)
    log_volumes = torch.log1p(kappa * _normalized(torch.from_numpy(table).clamp(min=0))).sum(1) / 2
    top = log_volumes.max()
    return 2 * float(top + (log_volumes - top).exp().mean().log()) / math.log(kappa)


def _resolution(n_data: int, gamma: float) -> float:
    """κ, checked."""
    if not (isinstance(gamma, numbers.Real) and 0 < float(gamma) <= 1):
        raise ValueError(f"gamma must lie in (0, 1], got {gamma!r}")
    if not (isinstance(n_data, numbers.Real) and 1 < float(n_data) < math.inf):
        raise ValueError(f"n_data must be more than 1, got {n_data!r}")
    kappa = gamma * n_data / (2 * math.pi * math.log(n_data))
    if kappa < math.e:
        raise ValueError(
            f"n_data={n_data} is too small at gamma={gamma}: κ = γ n / (2π ln n) is {kappa:.3g} "
            "and must be at least e, which takes n_data >= 74 at gamma=1"
        )
    return kappa


def _normalized(spectra: Tensor) -> Tensor:
    mean = spectra.mean()
    return spectra / mean if mean > 0 else torch.zeros_like(spectra)

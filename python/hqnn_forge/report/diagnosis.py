"""Runs every diagnostic that applies to a model, or to several."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from typing import Any, get_args

from hqnn_forge._checks import check_choice, check_count
from hqnn_forge._engine import Circuit, NotApplicableError, undisturbed, workers
from hqnn_forge.diagnostics._fisher.likelihood import Likelihood

from .comparison import Comparison
from .data import Data, checked_data
from .findings import findings
from .ranking import rankings
from .result import SECTIONS, Report
from .sections import Sections

_PACKAGES = ("hqnn-forge", "pennylane", "pennylane-lightning", "torch")


def diagnose(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    seed: int = 0,
    likelihood: Likelihood | None = None,
    n_jobs: int | None = None,
) -> Report:
    """Run every diagnostic that applies to a model, and say what is wrong with it.

    The model, its gradients and the global random state are left as they were. On a costly
    circuit the sample counts are lowered, and the report says so.

    Parameters
    ----------
    model : torch.nn.Module
        An encoding layer, a classifier, a ``TorchLayer``, or a module that holds one quantum layer.
    X : array-like of shape (n_samples, n_features), optional
        Inputs as the model takes them; adds the Fisher information and the effective dimension.
        Of a large ``X`` a sample is measured, and the report says so.
    y : array-like of shape (n_samples,), optional
        Class labels, numbers or text; adds the separation before and after the circuit.
    seed : int
        Seeds every draw. With 0, each figure is the one that its diagnostic gives by default.
    likelihood : {"bernoulli", "categorical", "gaussian"}, optional
        What the outputs mean; the first two read logits. By default the model's own, or the
        Gaussian where it has none.
    n_jobs : int, optional
        Worker processes for a long run, as in scikit-learn. The report does not depend on it.

    Returns
    -------
    Report
        A section that does not apply is named under ``skipped``, with the reason.

    Examples
    --------
    >>> from hqnn_forge import diagnose
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> report = diagnose(QuantumEncodingLayer(n_qubits=4, n_layers=2)).to_dict()
    >>> [(finding["code"], finding["severity"]) for finding in report["findings"]]
    [('dead-weights', 'note')]
    >>> report["circuit"]["n_two_qubit_gates"], report["skipped"]["separation"]
    (8, 'no data was given')
    """
    seed, data = _checked_settings(seed, likelihood), checked_data(X, y)
    with workers(n_jobs):
        return _report(Circuit(model), data, seed, likelihood)


def compare(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    seed: int = 0,
    likelihood: Likelihood | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Diagnose several models on the same data and draws, and set them side by side.

    Parameters
    ----------
    models : mapping of str to torch.nn.Module
        The models, by the names to show.
    X, y, seed, likelihood, n_jobs
        As for `diagnose`.

    Examples
    --------
    >>> from hqnn_forge import compare
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> models = {"shallow": QuantumEncodingLayer(3, 1), "deep": QuantumEncodingLayer(3, 3)}
    >>> compare(models).to_frame()["n_weights"].to_dict()
    {'shallow': 9, 'deep': 27}
    """
    if not isinstance(models, Mapping):
        raise TypeError(f"models must map names to models, got {type(models).__name__}")
    if not models or len(set(map(str, models))) < len(models):
        raise ValueError(f"models must have one or more distinct names, got {list(models)}")
    seed, data = _checked_settings(seed, likelihood), checked_data(X, y)
    circuits, reports = {}, {}
    with workers(n_jobs):
        for name, model in models.items():  # a wrong model is refused before any work
            with blaming(name):
                circuits[str(name)] = Circuit(model)
        for name, circuit in circuits.items():
            with blaming(name):
                reports[name] = _report(circuit, data, seed, likelihood)
    return comparison_of(reports)


def comparison_of(reports: Mapping[str, Report]) -> Comparison:
    models = {name: report.to_dict() for name, report in reports.items()}
    return Comparison({"models": models, "rankings": rankings(models)})


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Makes a refusal say which of several models it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"model {name!r}: {error}") from error


def _checked_settings(seed: int, likelihood: Likelihood | None) -> int:
    """The seed as an int."""
    seed = check_count("seed", seed, minimum=0)
    if seed >= 2**64:
        raise ValueError(f"seed must be below 2**64, got {seed}")
    if likelihood is not None:
        check_choice("likelihood", likelihood, get_args(Likelihood))
    return seed


def _report(
    circuit: Circuit, data: Data | None, seed: int, likelihood: Likelihood | None
) -> Report:
    measured, skipped = {}, {}
    with undisturbed(circuit.model):
        sections = Sections(circuit, data, seed, likelihood)
        with sections.budget.threads(circuit.model):
            for name in SECTIONS:
                try:
                    measured[name] = getattr(sections, name)()
                except NotApplicableError as reason:
                    skipped[name] = str(reason)
    return Report(
        {
            "model": type(circuit.model).__name__,
            "findings": findings(measured),
            **measured,
            "skipped": skipped,
            "notes": [*sections.budget.notes(), *dict.fromkeys(sections.notes)],
            "engine": sections.engine,
            "seed": seed,
            "versions": {package: metadata.version(package) for package in _PACKAGES},
            "plot_data": sections.plot_data,
        }
    )

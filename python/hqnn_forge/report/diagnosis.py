"""Runs every diagnostic that applies to a model, or to several."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from typing import Any, get_args

import torch

from hqnn_forge._checks import check_choice, check_count
from hqnn_forge._engine import (
    FlatParameters,
    Forward,
    Model,
    NotApplicableError,
    check_local,
    threads,
    undisturbed,
)
from hqnn_forge._training import LossFunction, check_loss
from hqnn_forge.diagnostics.fisher import Likelihood
from hqnn_forge.kernels import WeightPath

from .budget import few_threads
from .comparison import Comparison
from .data import Data, checked_data
from .findings import findings
from .ranking import rankings
from .result import Report
from .sections import SECTIONS, circuits
from .subjects import CircuitSubject, ModelSubject, Settings, Subject, reason_for

_PACKAGES = ("hqnn-forge", "pennylane", "pennylane-lightning", "torch")


def diagnose(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    path: WeightPath | None = None,
    seed: int = 0,
    likelihood: Likelihood | None = None,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> Report:
    """Run every diagnostic that applies to a model, and say what is wrong with it.

    The model, its gradients and the global random state are left as they were. On a costly
    circuit the sample counts are lowered, and the report says so.

    Parameters
    ----------
    model : torch.nn.Module
        Any module that calls QNodes, through a ``TorchLayer`` or bare. A bare one needs `X`.
    X : array-like of shape (n_samples, ...), or DataLoader, optional
        Inputs as the model takes them, from which every section then takes its own. Of a large
        ``X`` a sample is measured, and the report says so. A loader also gives `y`.
    y : array-like of n_samples targets, optional
        Classes (numbers, text or one-hot) or real targets. Adds the gradient of the loss, the
        search for blind symmetries and, for classes, the separation around the circuit.
    loss : callable, optional
        ``loss(outputs, y)``. By default the cross-entropy for classes, else the squared error.
    path : WeightPath, optional
        Of your own training, from a `PathRecorder`. Adds the section ``training``.
    seed : int
        Seeds every draw. With 0, each figure is the one that its diagnostic gives by default.
    likelihood : {"bernoulli", "categorical", "gaussian"}, optional
        What the outputs mean; the first two read logits. By default the model's own, or the
        Gaussian where it has none.
    n_jobs : int, optional
        Threads, counted as in scikit-learn; by default all cores. The report does not depend on it.
    forward : callable, optional
        ``forward(model, X)``, for a model that is not called as ``model(X)``.

    Returns
    -------
    Report
        A section that does not apply, or that fails, is named under ``skipped``, with the reason.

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
    settings = _checked_settings(X, y, loss, seed, likelihood)
    with threads(n_jobs):
        found = _examined(model, settings.data, forward)
        found.require_circuits()
        return _report(found, replace(settings, path=_checked_path(path, found)))


def compare(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    seed: int = 0,
    likelihood: Likelihood | None = None,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> Comparison:
    """Diagnose several models on the same data and draws, and set them side by side.

    Parameters
    ----------
    models : mapping of str to torch.nn.Module
        The models, by the names to show. Some may be classical.
    X, y, loss, seed, likelihood, n_jobs, forward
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
    settings = _checked_settings(X, y, loss, seed, likelihood)
    found, reports = {}, {}
    with threads(n_jobs):
        for name, model in models.items():  # a wrong model is refused before any work
            with _blaming(name):
                found[str(name)] = _examined(model, settings.data, forward)
        for name, own in found.items():
            with _blaming(name):
                reports[name] = _report(own, settings)
    return comparison_of(reports)


def comparison_of(reports: Mapping[str, Report]) -> Comparison:
    models = {name: report.to_dict() for name, report in reports.items()}
    return Comparison({"models": models, "rankings": rankings(models)})


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    """Makes a refusal say which of several models it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"model {name!r}: {error}") from error


def _checked_settings(
    X: Any, y: Any, loss: LossFunction | None, seed: int, likelihood: Likelihood | None
) -> Settings:
    check_loss(loss)
    seed = check_count("seed", seed, minimum=0)
    if seed >= 2**64:
        raise ValueError(f"seed must be below 2**64, got {seed}")
    if likelihood is not None:
        check_choice("likelihood", likelihood, get_args(Likelihood))
    data = checked_data(X, y)
    if loss is not None and (data is None or data.targets is None):
        raise ValueError("loss was given without X and y, on which to take it")
    return Settings(data, seed, likelihood, loss)


def _checked_path(path: Any, model: Model) -> WeightPath | None:
    if path is None:
        return None
    if not isinstance(path, WeightPath):
        raise TypeError(
            f"path must be a WeightPath, such as recorder.path, got {type(path).__name__}"
        )
    if path.weights.shape[1] != (size := FlatParameters(model.module).size):
        raise ValueError(
            f"path must have a column for each of the model's {size:,} trainable weights, "
            f"got {path.weights.shape[1]:,}"
        )
    return path


def _examined(target: Any, data: Data | None, forward: Forward | None) -> Model:
    """The model, once it is known that any circuits of it can be built and may be run."""
    model = Model(target, forward)
    if data is not None:
        model.checked("X", data.inputs, data.needs_gradient)
    for circuit in model.circuits:
        check_local(circuit.qnode.device)
    if data is not None and model.is_circuit_alone:
        try:
            with torch.no_grad():
                ((circuit, inputs),) = model.inputs_reaching(data.inputs[:1])
                circuit.bind(inputs[:, 0])
        except NotApplicableError:
            raise
        except (RuntimeError, ValueError, IndexError) as error:
            shape = data.inputs.shape
            raise ValueError(f"the model does not take X of shape {shape}: {error}") from error
    return model


def _report(model: Model, settings: Settings) -> Report:
    subject = ModelSubject(model, settings)
    with undisturbed(model.module), few_threads(model):
        records = circuits.records(subject)
        if len(records) == 1:
            content = _measured(subject.circuits[0], subject)
        else:
            for record, own in zip(records, subject.circuits, strict=True):
                record |= _measured(own, None) | {"engine": _engine(own)}
            content = _measured(None, subject)
        if not records:
            unused = (section.name for section in SECTIONS if not section.is_of_model)
            content["skipped"] |= dict.fromkeys(unused, "no circuit was found")
        engine = "; ".join(dict.fromkeys(map(_engine, subject.circuits))) or "none"
    notes = list(dict.fromkeys(subject.notes))
    if subject.lowered:
        counts = "; ".join(subject.lowered.values())
        notes.insert(0, f"The circuit is costly, so sample counts were lowered: {counts}.")
    content = {"circuits": records, **content}
    plot_data = content.pop("plot_data")
    return Report(
        {
            "model": type(model.module).__name__,
            "n_parameters": sum(p.numel() for p in model.module.parameters() if p.requires_grad),
            "findings": findings(content),
            **content,
            "notes": notes,
            "engine": engine,
            "seed": settings.seed,
            "versions": {package: metadata.version(package) for package in _PACKAGES},
            "plot_data": plot_data,
        }
    )


def _measured(circuit: CircuitSubject | None, model: ModelSubject | None) -> dict[str, Any]:
    """The sections of the subjects that are given, and the reasons for those that are skipped."""
    measured, skipped, plot_data = {}, {}, dict[str, Any]()
    for section in SECTIONS:
        subject: Subject | None = model if section.is_of_model else circuit
        if subject is None or not section.is_wanted(subject):
            continue
        try:
            measured[section.name] = section.measure(subject)
        except Exception as error:  # the other sections may still have something to say
            skipped[section.name] = reason_for(error)
        else:
            plot_data |= {k: v for k, v in subject.plot_data.items() if k == section.name}
    return measured | {"skipped": skipped, "plot_data": plot_data}


def _engine(subject: CircuitSubject) -> str:
    try:
        return str(subject.backend)
    except Exception as error:  # which has also skipped the circuit's sections
        return f"none, as {reason_for(error)}"

"""Results do not depend on how a job is cut up or on who runs the pieces."""

import pickle
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from hqnn_forge import diagnostics as d
from hqnn_forge._engine import circuit_of
from hqnn_forge.diagnostics._sampling.fidelity import neighbour_fidelities
from hqnn_forge.encoding import AmplitudeEncodingLayer, QuantumEncodingLayer
from hqnn_forge.kernels import tangent_kernel

X = torch.linspace(1, 2, 27).reshape(9, 3)
MEASURES = [
    lambda layer, **jobs: d.expressibility(layer, 15, **jobs).fidelities,
    lambda layer, **jobs: d.entangling_capability(layer, 15, **jobs).values,
    lambda layer, **jobs: d.gradient_variance(layer, 15, **jobs).per_parameter,
    lambda layer, **jobs: d.fisher_information_matrix(layer, X, **jobs).matrix,
    lambda layer, **jobs: (
        d.effective_dimension(layer, X, n_data=99, **jobs).mean_normalized_spectrum
    ),
    lambda layer, **jobs: tangent_kernel(layer, X, **jobs),
]


@pytest.mark.parametrize("layer", [QuantumEncodingLayer(3, 2), AmplitudeEncodingLayer(2, 2, 3)])
@pytest.mark.parametrize("measure", MEASURES)
def test_any_number_of_workers_gives_the_same_bits(measure, layer, monkeypatch):
    whole = measure(layer)
    monkeypatch.setattr("hqnn_forge._engine.backends.jobs.TASK_WORK", 5000)
    alone = measure(layer)
    assert_close(alone, whole, rtol=0, atol=1e-12)
    assert torch.equal(measure(layer, n_jobs=2), alone)


def test_a_job_loads_neither_torch_nor_pennylane():
    job = circuit_of(QuantumEncodingLayer(3, 2)).bind(X).job
    script = """
import pickle, sys
job, reduce = pickle.load(sys.stdin.buffer)
job.rows(slice(0, 2)).reduce_states(reduce, 2)
print({"torch", "pennylane"} & set(sys.modules))"""
    sent = pickle.dumps((job, neighbour_fidelities))
    assert subprocess.check_output([sys.executable, "-c", script], input=sent).strip() == b"set()"


def test_no_workers_is_an_error():
    with pytest.raises(ValueError, match=r"n_jobs.*0"):
        d.expressibility(QuantumEncodingLayer(2, 1), n_jobs=0)

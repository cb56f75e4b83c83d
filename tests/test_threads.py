"""Results do not depend on how many threads run a job, and the threads share what there is."""

import threading
import time
from contextlib import contextmanager

import pytest
import torch

from hqnn_forge import _core, _progress
from hqnn_forge import diagnostics as d
from hqnn_forge._engine import threads
from hqnn_forge._engine.backends import jobs
from hqnn_forge.encoding import AmplitudeEncodingLayer, IsingEncodingLayer, QuantumEncodingLayer
from hqnn_forge.kernels import encoded_states, tangent_kernel

X = torch.linspace(1, 2, 90).reshape(9, 10)


def training_step(layer, n_jobs, rows=X):
    with threads(n_jobs):
        outputs = layer(rows)
        (slopes,) = torch.autograd.grad(outputs.square().sum(), list(layer.parameters()))
    return torch.cat([outputs.flatten(), slopes.flatten()])


def quantum_fisher(layer, n_jobs):
    with threads(n_jobs):
        return d.quantum_fisher_matrix(layer, X[:1]).matrix


MEASURES = [
    training_step,
    quantum_fisher,
    lambda layer, **jobs: d.expressibility(layer, 75, **jobs).fidelities,
    lambda layer, **jobs: d.entangling_capability(layer, 75, **jobs).values,
    lambda layer, **jobs: d.gradient_variance(layer, 75, **jobs).per_parameter,
    lambda layer, **jobs: d.fisher_information_matrix(layer, X[:1], **jobs).matrix,
    lambda layer, **jobs: tangent_kernel(layer, X, **jobs),
]
LAYERS = [QuantumEncodingLayer(10, 3), AmplitudeEncodingLayer(12, 2, 10), IsingEncodingLayer(10, 6)]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
@pytest.mark.parametrize("measure", MEASURES)
def test_any_number_of_threads_gives_the_same_bits(measure, layer):
    alone = measure(layer.double(), n_jobs=1)
    for n_jobs in (None, 3, 7, -1):
        assert torch.equal(measure(layer, n_jobs=n_jobs), alone)


def test_noisy_training_gives_the_same_bits_on_any_number_of_threads():
    layer, rows = QuantumEncodingLayer(5, 2, noise_level=0.1).double(), X.reshape(-1, 5).double()
    assert torch.equal(training_step(layer, 3, rows), training_step(layer, 1, rows))


@pytest.mark.parametrize("n_qubits", [2, 5, 10])
def test_a_row_has_the_same_bits_in_any_batch(n_qubits):
    layer, rows = QuantumEncodingLayer(n_qubits, 3), X.reshape(-1, n_qubits)
    assert torch.equal(encoded_states(rows[4:5], layer), encoded_states(rows, layer)[4:5])


def test_n_jobs_counts_as_in_scikit_learn_and_holds_for_one_thread_and_one_block():
    cores, seen = _core.thread_count(), []
    for n_jobs, expected in {None: cores, 5: 5, -1: cores, -2: max(cores - 1, 1), -999: 1}.items():
        with threads(n_jobs):
            assert _core.thread_count() == expected
    with threads(cores + 1):
        other = threading.Thread(target=lambda: seen.append(_core.thread_count()))
        other.start()
        other.join()
    assert seen == [cores] == [_core.thread_count()]


def test_no_threads_is_an_error():
    with pytest.raises(ValueError, match=r"n_jobs.*0"):
        d.expressibility(QuantumEncodingLayer(2, 1), n_jobs=0)


def endless_job(n_qubits):
    gates = 50 * [("CNOT", (0, 1), False, None, ())]
    program = jobs.Program(n_qubits, False, 0, gates)
    return jobs.Job(program, 10**15, [], torch.empty(0, 2).long().numpy(), None)


class StopError(Exception):
    pass


def listener_that_calls(update):
    return contextmanager(lambda _label: (yield update))


def test_other_threads_and_progress_go_on_during_a_long_job():
    ticks, seen, is_over = [], [], threading.Event()

    def tick():
        while not is_over.is_set():
            ticks.append(time.sleep(0.001))

    def update(_share):
        seen.append(len(ticks))
        if seen[-1] > seen[0] + 20:
            raise StopError

    other = threading.Thread(target=tick)
    other.start()
    with _progress.listening(listener_that_calls(update)), pytest.raises(StopError):
        endless_job(12).run()
    is_over.set()
    other.join()


def test_threads_whose_states_do_not_fit_stay_idle(monkeypatch):
    job, state_bytes, counts = endless_job(24), 16 * 2**24, []
    fit = jobs.Job._threads_that_fit

    def record(job, thread_bytes):
        counts.append(fit(job, thread_bytes))
        raise StopError

    monkeypatch.setattr(jobs.Job, "_threads_that_fit", record)
    monkeypatch.setattr(jobs, "available_memory", lambda: 7 * state_bytes)
    with threads(64), pytest.raises(StopError):
        job.run()
    assert counts == [3]


def test_a_job_that_does_not_fit_on_one_thread_is_refused():
    with pytest.raises(MemoryError, match="simulating 44 qubits"):
        endless_job(44).run()

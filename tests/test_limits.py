"""Past a limit, a call is refused before it takes the time or the memory."""

import re
import resource
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from hqnn_forge import _limits, diagnostics, kernels, rydberg, study
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge.encoding import AmplitudeEncodingLayer, IQPEncodingLayer, QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier

HUGE = 10**12
ROOM = 2**31
LAYER = QuantumEncodingLayer(2, 1)
X, Y = torch.rand(6, 2), [0, 1] * 3
LONG_X, LONG_Y = np.zeros((10**5, 2)), np.arange(10**5) % 2


def run_layer(n_qubits, **options):
    return QuantumEncodingLayer(n_qubits, 2, **options)(torch.ones(2, n_qubits))


def rydberg_map(**options):
    register, pulse = rydberg.AtomRegister([[0, 0]]), rydberg.PulseEncoding(1, omega=1.0)
    return rydberg.RydbergFeatureMap(register, pulse, c6=1.0, gamma=0.1, **options)


PAST_A_COUNT = {
    "n_qubits": lambda: QuantumEncodingLayer(HUGE),
    "n_layers": lambda: HybridBinaryClassifier(2, 2, HUGE),
    "n_repeats": lambda: IQPEncodingLayer(2, 1, HUGE),
    "shots": lambda: QuantumEncodingLayer(2, 1, shots=HUGE),
    "n_pairs": lambda: diagnostics.expressibility(LAYER, HUGE),
    "n_bins": lambda: diagnostics.expressibility(LAYER, 10, HUGE),
    "n_samples": lambda: diagnostics.entangling_capability(LAYER, HUGE),
    "n_states": lambda: diagnostics.frame_potential(LAYER, HUGE),
    "t": lambda: diagnostics.frame_potential(QuantumEncodingLayer(20, 1), t=HUGE),
    "n_theta_samples": lambda: diagnostics.effective_dimension(
        LAYER, X, n_data=1000, n_theta_samples=HUGE
    ),
    "epochs": lambda: kernels.train_path(HybridBinaryClassifier(2, 2), X, Y, epochs=HUGE),
    "layers": lambda: study.XorGrid(layers=range(1, HUGE + 1)),
    "n_steps": lambda: rydberg_map(n_steps=HUGE),
}
PAST_THE_MEMORY = {
    "40 qubits": lambda: run_layer(40),
    "1,000 qubits": lambda: run_layer(1000, readout="first"),
    "shots on 40 qubits": lambda: run_layer(40, shots=10),
    "20 mixed qubits": lambda: run_layer(20, device_name="default.mixed"),
    "20 qubits with noise": lambda: run_layer(20, noise_level=0.1),
    "gradients of 14 qubits with noise": lambda: run_layer(14, noise_level=0.1),
    "trajectories": lambda: run_layer(
        2, noise_level=0.1, noise_method="trajectories", noise_trajectories=HUGE
    ),
    "amplitudes": lambda: AmplitudeEncodingLayer(100, 1),
    "an encoder": lambda: HybridBinaryClassifier(8, 40, encoding_type="amplitude"),
    "a hidden layer": lambda: ParallelHybridClassifier(classical_hidden_dim=10**6),
    "gradient draws": lambda: diagnostics.gradient_variance(LAYER, 10**8),
    "Fourier draws": lambda: diagnostics.fourier_spectrum(LAYER, n_samples=10**8),
    "a state kernel": lambda: kernels.quantum_kernel_matrix(LONG_X, LAYER),
    "a tangent kernel": lambda: kernels.tangent_kernel(HybridBinaryClassifier(2, 2), LONG_X),
    "distances": lambda: diagnostics.pairwise_distances(LONG_X, LONG_Y),
    "a contest": lambda: study.kernel_contest(LONG_X, LONG_Y, max_rows=HUGE),
}


@pytest.fixture(autouse=True)
def capped_memory():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + ROOM, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize("name", PAST_A_COUNT)
def test_a_count_past_its_limit_is_named_with_its_value(name):
    with pytest.raises(ValueError, match=rf"\b{name}\b.*1,?000,?000,?000,?000"):
        PAST_A_COUNT[name]()


@pytest.mark.filterwarnings("ignore:noise_method='density'")
@pytest.mark.parametrize("name", PAST_THE_MEMORY)
def test_work_past_the_memory_is_refused_with_its_size(name):
    with pytest.raises(MemoryError, match=r"would take \S+ GB, but \S+ GB are available"):
        PAST_THE_MEMORY[name]()


def test_the_address_space_limit_counts():
    assert _limits.available_memory() <= ROOM + 2**26


def test_a_size_beyond_any_float_is_printed():
    with pytest.raises(MemoryError, match=r"1\.0e\+991 GB"):
        check_fits_in_memory("it", 10**1000, "ask for less")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "{}", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "{}"}),
        ("2:cpu,cpuacct:/box\n1:memory:/box", {"memory/memory.limit_in_bytes": "{}"}),
    ],
)
def test_a_control_group_limit_counts(tmp_path, monkeypatch, membership, files):
    limit = psutil.Process().memory_info().rss + 2**29
    for name, content in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content.format(limit) + "\n")
    monkeypatch.setattr(_limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_limits, "_CGROUP_ROOT", tmp_path)
    assert _limits.available_memory() == pytest.approx(2**29, rel=0.1)


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text()
    stated = {int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|$", page, re.MULTILINE)}
    assert stated == {value for name, value in vars(_limits).items() if name.startswith("MAX_")}

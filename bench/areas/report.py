"""A whole diagnosis. No other tool makes one, so the alternative does only its sampled measures."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.areas import diagnostics as sampled
from bench.harness import Case, Rival, best_time, duration
from bench.rivals import haar_divergence, n_wires
from bench.subjects import subject
from hqnn_forge import compare, diagnose
from hqnn_forge.models import HybridBinaryClassifier

# In a new process, so that the first call pays for every import that it needs.
FIRST_CALL = """
import time
start = time.perf_counter()
import numpy, pennylane, torch
imported = time.perf_counter()
import hqnn_forge
model = hqnn_forge.models.HybridBinaryClassifier({n_qubits}, {n_qubits}, 3, init_seed=0)
X = numpy.random.default_rng(0).normal(size=(500, {n_qubits}))
hqnn_forge.diagnose(model, X, X[:, 0] > 0)
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(imported - start, time.perf_counter() - imported, int(peak) * 1024 / 1e9)
"""


def first_call(n_qubits):
    """The seconds of the imports and of the diagnosis, and the process's peak gigabytes."""
    script = FIRST_CALL.format(n_qubits=n_qubits)
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", script]).split()))


def sampled_measures(layer):
    """Four of a report's measures at its sizes, and with its draws."""
    measures = sampled.gradient_variance, sampled.expressibility, sampled.frame_potential
    variances, fidelities, potential, entanglement = (
        measure(layer)[1]["JAX"] for measure in (*measures, sampled.entangling_capability)
    )
    return lambda: [
        variances(100).sum(),
        haar_divergence(fidelities(10_000), n_wires(layer)),
        potential(1000),
        entanglement(1000).mean(),
    ]


def figures(report):
    found = report.to_dict()
    return [
        found["gradient_variance"]["total_variance"],
        found["expressibility"]["expressibility"],
        found["frame_potential"]["value"],
        found["entangling_capability"]["entangling_capability"],
    ]


def cases():
    shapes = ("angle", 4, 2), ("re-uploading", 7, 2)
    layers = {name: layer for layer, name in (subject(*shape) for shape in shapes)}
    theirs = {name: sampled_measures(layer) for name, layer in layers.items()}

    def case(work, ours, run):
        return Case(work, ours, [Rival({"JAX, four of the measures": run}, 2)], sampled.TOLERANCE)

    for name, layer in layers.items():
        yield case(f"`diagnose`, {name}", lambda at=layer: figures(diagnose(at)), theirs[name])
    yield case(
        f"`compare`, {' and '.join(layers)}",
        lambda: list(map(figures, compare(layers).reports.values())),
        lambda: [run() for run in theirs.values()],
    )


def notes():
    imports, first, _ = np.min([first_call(8) for _ in range(3)], axis=0)
    model = HybridBinaryClassifier(8, 8, 3, init_seed=0)
    X = np.random.default_rng(0).normal(size=(500, 8))
    _, warm = best_time(lambda: diagnose(model, X, X[:, 0] > 0))
    yield (
        f"- `diagnose`, 8 qubits, 3 layers, 500 rows: {duration(first)} the first time, then "
        f"{duration(warm)}; importing PennyLane and torch: {duration(imports)}"
        + " (missed)"
        * bool(first >= imports)
    )
    report, start = diagnose(model, X, X[:, 0] > 0), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        report.save(Path(folder, "report.html"))
    yield f"- Saving it as a page, with its plots: {duration(time.perf_counter() - start)}"
    _, seconds, gigabytes = first_call(20)
    yield f"- The same at 20 qubits, on fewer samples: {duration(seconds)}, {gigabytes:.1f} GB"

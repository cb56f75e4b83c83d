"""A whole diagnosis, against the time that its libraries take to import."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.harness import best_time, duration
from hqnn_forge import diagnose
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


def cases():
    """No other tool makes such a report; the other areas time its parts beside their rivals."""
    return []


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

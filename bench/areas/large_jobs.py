"""The memory of large jobs, each in a new process."""

import tempfile
import time
from pathlib import Path

import numpy as np

from bench.memory import peak_megabytes
from hqnn_forge.diagnostics import separation

IMPORTS = """
import numpy as np, torch
from hqnn_forge.diagnostics import expressibility, separation_measures
from hqnn_forge.encoding import IsingEncodingLayer, QuantumEncodingLayer
from hqnn_forge.kernels import WeightPath, path_kernel
F, y = np.random.default_rng(0).normal(size=(100_000, 8)), np.arange(100_000) % 2
"""
JOBS = {
    "`expressibility`, 16 qubits, 5,000 pairs": ("expressibility(QuantumEncodingLayer(16))", 1000),
    "`separation_measures`, 100,000 × 8": ("separation_measures(F, y)", 100),
    "`path_kernel`, 2,000 rows, 1,000 steps": (
        "path_kernel(IsingEncodingLayer(4, 10), WeightPath(torch.rand(1000, 20)), F[:2000, :4])",
        300,
    ),
}


def notes():
    for work, (statement, goal) in JOBS.items():
        peak = peak_megabytes(IMPORTS, statement)
        yield f"- {work}: {peak:.0f} MB above the imports and inputs (goal: under {goal:,} MB)"
    yield from hundred_million_rows()


def hundred_million_rows(n_rows=100_000_000, step=1_000_000):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("F.npy", "y.npy")]
        F = np.lib.format.open_memmap(files[0], "w+", np.float32, (n_rows, 8))
        y = rng.integers(2, size=n_rows, dtype=np.int8)
        np.save(files[1], y)
        for first in range(0, n_rows, step):
            rows = slice(first, first + step)
            F[rows] = rng.random((step, 8), np.float32) + np.float32(0.1) * y[rows, None]
        F.flush()

        seconds = []
        for count in (n_rows // 10, n_rows):
            start = time.perf_counter()
            assert separation.estimate_separation(F[:count], y[:count]).converged
            seconds.append(time.perf_counter() - start)
        # Reading every page first makes the mapped pages part of the baseline.
        setup = (
            "import numpy as np; from hqnn_forge.diagnostics import estimate_separation\n"
            f"F, y = np.load({files[0]!r}, mmap_mode='r'), np.load({files[1]!r}); F[::64, 0].sum()"
        )
        peak = peak_megabytes(setup, "estimate_separation(F, y)")
    yield (
        f"- `estimate_separation`, {n_rows:,} × 8 float32 memory map: {seconds[1]:.2f} s, "
        f"{seconds[1] / seconds[0]:.1f} times a tenth of the rows (goal: at most 12); "
        f"{peak:.0f} MB above the labels and mapped pages (goal: under 500 MB)"
    )

"""The first call in a new process, after the imports of torch, PennyLane and JAX. Ours runs first,
so it also pays for what the sides share; JAX compiles."""

import importlib
import json
import sys
from typing import NamedTuple

from bench import harness
from bench.memory import python
from bench.tables import FIRST_CALL

WORK = {
    "circuit": ["`circuit_summary`, angle 9×20"],
    "diagnostics": [
        "`expressibility`, CRX 5×3, 2,048 draws",
        "`entangling_capability`, IQP 7×1, 2,048 draws",
        "`gradient_variance`, angle 4×2, 2,048 draws",
        "`gradient_variance`, angle 8×2, 2,048 draws",
        "`frame_potential`, angle 8×2, 2,048 draws",
    ],
    "information": [
        "`effective_dimension`, re-uploading 5×2, 16 draws × 128 rows",
        '`fisher_information_matrix(scope="model")`, hybrid 4×2, 2,048 rows',
        "`quantum_fisher_matrix`, Ising 7×3, 128 rows",
        "`fourier_spectrum`, re-uploading 7×3, 256 draws",
    ],
    "kernels": ["`quantum_kernel_matrix`, re-uploading 9×2, 2,048 rows"],
    "layers": ["`IQPEncodingLayer` 8×2, 256 rows"],
    "noise": ["`encoded_density_matrices`, angle 4×2, 2,048 rows"],
    "path_kernel": ["`train_path`, 3×10, 32 rows, 1,000 epochs"],
    "separation": ["`separation_measures`, 10,000 × 8"],
}


class FirstCall(NamedTuple):
    area: str
    work: str

    def measure(self, quick):
        output = python("-m", __name__, self.area, self.work, env=harness.WITHOUT_JAX_CACHE)
        return json.loads(output) | {"work": self.work}


def cases():
    for area, works in WORK.items():
        yield from (FirstCall(area, f"{FIRST_CALL}{work}") for work in works)


if __name__ == "__main__":
    area, work = sys.argv[1:]
    known = importlib.import_module(f"bench.areas.{area}").cases()
    case = next(case for case in known if FIRST_CALL + case.work == work)
    print(json.dumps(harness.measure_first_call(case)))

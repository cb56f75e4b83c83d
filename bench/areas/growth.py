"""Time and memory at ten times the size, beside the factor that the job's complexity allows.
Bold is over it by more than a quarter. The circuits have 7 qubits."""

import torch

from bench.areas.separation import two_classes
from bench.harness import best_time, duration
from bench.memory import with_peak
from bench.subjects import rows_for, subject
from hqnn_forge import diagnostics, kernels

SLACK = 1.25  # for timing noise, and for the larger job leaving the cache
NOISE_MEGABYTES = 5


def layer(kind="angle", n_layers=2):
    return subject(kind, 7, n_layers)[0]


def rows(count):
    return rows_for(layer(), count)


def path(n_steps):
    return kernels.WeightPath(torch.linspace(0, 1, 8 * n_steps).reshape(n_steps, 8))


JOBS = [  # the function, what grows and from where, the complexity's power, and the arguments
    (diagnostics.gradient_variance, "draws", 4000, 1, lambda n: (layer(), n)),
    (diagnostics.gradient_variance, "layers", 10, 1, lambda n: (layer("IQP", n), 500)),
    (diagnostics.expressibility, "pairs", 5000, 1, lambda n: (layer(), n)),
    (diagnostics.entangling_capability, "layers", 10, 1, lambda n: (layer("CRX", n), 1000)),
    (diagnostics.frame_potential, "states", 1000, 2, lambda n: (layer(), n)),
    (diagnostics.fisher_information_matrix, "rows", 2000, 1, lambda n: (layer(), rows(n))),
    (diagnostics.circuit_summary, "layers", 50, 1, lambda n: (layer(n_layers=n),)),
    (diagnostics.dead_weights, "layers", 10, 1, lambda n: (layer(n_layers=n),)),
    (kernels.encoded_states, "rows", 5000, 1, lambda n: (rows(n), layer("re-uploading"))),
    (kernels.quantum_kernel_matrix, "rows", 700, 2, lambda n: (rows(n), layer())),
    (kernels.path_kernel, "steps", 100, 1, lambda n: (layer("Ising", 4), path(n), rows(50))),
    (kernels.path_kernel, "rows", 200, 2, lambda n: (layer("Ising", 4), path(20), rows(n))),
    (diagnostics.separation_measures, "rows", 5000, 2, lambda n: two_classes(n, 8)),
    (diagnostics.effective_rank, "rows", 500_000, 1, lambda n: two_classes(n, 8)[:1]),
]


def cost(function, arguments):
    def run():
        function(*arguments)

    return best_time(run)[1], with_peak(run)[1]


def notes():
    yield "| Work | Time | Factor | MB | Complexity |"
    yield "|---|--:|--:|--:|--:|"
    for function, what, size, power, arguments in JOBS:
        (time, memory), (later, more) = (cost(function, arguments(n)) for n in (size, 10 * size))
        factor, megabytes = f"{later / time:.1f}", f"{memory:.0f} to {more:.0f}"
        if later > SLACK * 10**power * time:
            factor = f"**{factor}**"
        if more > 10**power * (memory + NOISE_MEGABYTES):
            megabytes = f"**{megabytes}**"
        yield (
            f"| `{function.__name__}`, {size:,} to {10 * size:,} {what} "
            f"| {duration(time)} to {duration(later)} | {factor} | {megabytes} | {10**power} |"
        )

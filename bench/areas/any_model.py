"""Models of two to four qubits as people publish them, unchanged, beside plain PennyLane."""

import statistics
from functools import partial

import torch

from bench import architectures
from bench.harness import Case, Rival, best_time, duration, partly
from hqnn_forge import accelerate, as_layer, diagnose
from hqnn_forge.kernels import tangent_kernel

STEP_ROWS, KERNEL_ROWS, RIVAL_KERNEL_ROWS = 80, 200, 20
HIGHER_DERIVATIVES = "physics-informed"  # whose `forward` calls autograd, which `vmap` refuses
TOLERANCE = {"rtol": 1e-6, "atol": 1e-8}  # PennyLane gives Lightning's results in float32


def flat_gradient(value, model, **options):
    parts = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True, **options)
    return torch.cat([part.flatten() for part in parts])


def step(model, X):
    return flat_gradient(model(X).square().sum(), model)


def steps(name):
    """A training step under `accelerate`, and one in PennyLane."""
    (ours, X), (plain, _) = (architectures.example(name, STEP_ROWS) for _ in range(2))
    return partial(step, accelerate(ours), X), partial(step, plain, X)


def kernel_by_autograd(model, X, n_rows):
    slopes = [
        torch.cat([flat_gradient(y, model, retain_graph=True) for y in model(row).flatten()])
        for row in X[:n_rows].split(1)
    ]
    return torch.stack(slopes) @ torch.stack(slopes).T


def kernel(model, X, n_rows):
    return tangent_kernel(model, X[:n_rows])


def cases():
    for name in architectures.ARCHITECTURES:
        ours, plain = steps(name)
        work = f"A step under `accelerate`, {name}, {STEP_ROWS} rows"
        yield Case(work, ours, [Rival({"PennyLane": plain}, goal=3)], TOLERANCE)
    for name in architectures.ARCHITECTURES:
        model, X = architectures.example(name, KERNEL_ROWS)
        ours = partial(kernel, model, X)
        ways = {"autograd, a row at a time": partial(kernel_by_autograd, model, X)}
        goal = 2 if name == HIGHER_DERIVATIVES else 20
        yield Case(
            f"`tangent_kernel`, {name}, {KERNEL_ROWS} rows",
            partial(ours, KERNEL_ROWS),
            [partly(ways, goal, ours, RIVAL_KERNEL_ROWS, KERNEL_ROWS)],
            TOLERANCE,
        )
    quanvolution = architectures.Quanvolution(side=28, n_classes=10)
    images, labels = torch.rand(1000, 28, 28), torch.arange(1000) % 10
    yield Case(
        "`diagnose`, quanvolution, 1,000 images of 28 × 28",
        partial(diagnose, quanvolution, images, labels),
        [],
        limit=30,
    )


def notes():
    gains = []
    for name in architectures.ARCHITECTURES:
        ours, plain = (best_time(run)[1] for run in steps(name))
        gains.append(plain / ours)
    median = statistics.median(gains)
    yield f"- The median step: {median:.1f}x (goal: 8x)"

    X, seconds, answers = torch.rand(32, 4, dtype=torch.float64), {}, {}
    for static in (False, True):
        torch.manual_seed(0)
        layer = as_layer(architectures.template_layer(4, 2), static=static).double()
        answers[static], seconds[static] = best_time(partial(step, layer, X))
    torch.testing.assert_close(answers[False], answers[True])
    yield (
        f"- A step of a template circuit, 4 qubits, 32 rows: {duration(seconds[False])}, or "
        f"{duration(seconds[True])} with `static=True` (goal: within 0.4 ms)"
    )

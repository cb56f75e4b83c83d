"""New processes, imports included, and compilation too for JAX. Ours run without JAX installed."""

import json
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.areas.path_kernel import CONTEST_METHODS, ROUGHLY, XOR_GRIDS, XOR_METHODS, xor_table
from bench.harness import WITHOUT_JAX_CACHE, Case, Rival, time_once
from bench.memory import python
from bench.results import ROOT

# Only the two mean distances, where the command also gives the Fisher ratio, rank and alignment.
SCRIPT = """
import sys
import pandas as pd
from scipy.spatial.distance import cdist, pdist

frame = pd.read_csv(sys.argv[1])
a, b = (rows.drop(columns="label").to_numpy() for _, rows in frame.groupby("label"))
within = pdist(a), pdist(b)
print([float(sum(d.sum() for d in within) / sum(map(len, within))), float(cdist(a, b).mean())])
"""
OUR_SCRIPT = """
from hqnn_forge import diagnostics, encoding
print([diagnostics.gradient_variance(encoding.QuantumEncodingLayer(4, 2), 2048).total_variance])
"""
MODEL = """
from hqnn_forge.encoding import QuantumEncodingLayer
layer = QuantumEncodingLayer(4, 2)
"""
FOR_RIVALS = WITHOUT_JAX_CACHE | {"PYTHONPATH": str(ROOT / "bench" / "hiding"), "HIDDEN": "optax"}
WITHOUT_JAX = FOR_RIVALS | {"HIDDEN": "optax jax"}
SAMPLING_ERROR = {"rtol": 0.25, "atol": 0.01}


def printed(*arguments, env=FOR_RIVALS):
    return json.loads(python(*arguments, env=env))


def command(*arguments):
    return printed("-m", "hqnn_forge", *arguments, "--json", env=WITHOUT_JAX)


def case(work, ours, name, theirs, goal=2, **options):
    return Case(work, ours, [Rival({name: theirs}, goal)], processes=True, **options)


def start_cases():
    def start(*arguments):
        python(*arguments, env=WITHOUT_JAX)
        return []

    seconds = cache(lambda: time_once(partial(start, "-c", "import torch, pennylane")))
    for work, arguments in {
        "`import hqnn_forge`": ["-c", "import hqnn_forge"],
        "`hqnn-forge --help`": ["-m", "hqnn_forge", "--help"],
    }.items():
        yield case(work, partial(start, *arguments), "`import torch, pennylane`", seconds, goal=10)


def script_case():
    ours = partial(printed, "-c", OUR_SCRIPT, env=WITHOUT_JAX)
    theirs = partial(printed, "-m", "bench.scripts", "variance")
    work = "A script that calls `gradient_variance`, angle 4×2, 2,048 draws"
    return case(work, ours, "JAX", theirs, tolerance={"rtol": 0.1})


def separation_case(folder, n_rows):
    rng, file = np.random.default_rng(0), Path(folder, f"{n_rows}.csv")
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("x")
    frame.assign(label=rng.choice(["a", "b"], n_rows)).to_csv(file, index=False)

    def ours():
        record = command("separation", file, "--label=label")
        return record["mean_within_distance"], record["mean_between_distance"]

    work = f"`hqnn-forge separation`, {n_rows:,} × 8"
    return case(work, ours, "pandas and SciPy", partial(printed, "-c", SCRIPT, file))


def diagnose_case(folder):
    (file := Path(folder, "model.py")).write_text(MODEL)

    def ours():
        report = command("diagnose", f"{file}:layer")
        sampled = (report[name][name] for name in ("expressibility", "entangling_capability"))
        return report["gradient_variance"]["total_variance"], *sampled

    def theirs():
        return printed("-m", "bench.scripts", "report")

    return case("`hqnn-forge diagnose`, angle 4×2", ours, "JAX", theirs, tolerance=SAMPLING_ERROR)


def study_cases(folder):
    file, X, _ = xor_table(folder)
    script = partial(printed, "-m", "bench.workflows")

    def contest():
        methods = command("path-kernel", file, "--label=label")["methods"]
        return [methods[name]["accuracy"] for name in CONTEST_METHODS]

    def xor_study(grid):
        options = [f"--{name}={np.ravel(value)[0]}" for name, value in grid.items()]
        summary = command("xor-study", "--out", tempfile.mkdtemp(dir=folder), *options)
        return [summary["test_accuracy"][0][name]["mean"] for name in XOR_METHODS]

    work, theirs = f"`hqnn-forge path-kernel`, {len(X)} × 3", partial(script, "contest", file)
    yield case(work, contest, "JAX and scikit-learn", theirs, tolerance=ROUGHLY)
    for name, grid in XOR_GRIDS.items():
        ours, theirs = partial(xor_study, grid), partial(script, "xor_study", json.dumps(grid))
        work = f"`hqnn-forge xor-study`, {name}"
        yield case(work, ours, "JAX, with no figures", theirs, tolerance=ROUGHLY)


def cases():
    yield from start_cases()
    yield script_case()
    with tempfile.TemporaryDirectory() as folder:
        yield diagnose_case(folder)
        yield separation_case(folder, 2_000)
        yield separation_case(folder, 20_000)
        yield from study_cases(folder)

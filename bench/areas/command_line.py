"""New processes, imports included, and compilation too for JAX."""

import json
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.areas.path_kernel import CONTEST_METHODS, ROUGHLY, XOR_GRID, XOR_METHODS, xor_table
from bench.harness import Case, Rival, Timed, time_once
from bench.memory import python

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
SAMPLING_ERROR = {"rtol": 0.25, "atol": 0.01}


def printed(*arguments):
    return json.loads(python(*arguments, env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}))


def command(*arguments):
    return printed("-m", "hqnn_forge", *arguments, "--json")


def case(work, ours, name, theirs, goal=2, **options):
    return Case(work, ours, [Rival({name: theirs}, goal)], processes=True, **options)


def start_cases():
    def start(*arguments):
        python(*arguments)
        return []

    seconds = cache(lambda: time_once(partial(start, "-c", "import torch, pennylane")))
    for work, arguments in {
        "`import hqnn_forge`": ["-c", "import hqnn_forge"],
        "`hqnn-forge --help`": ["-m", "hqnn_forge", "--help"],
    }.items():
        yield case(work, partial(start, *arguments), "`import torch, pennylane`", seconds, goal=10)


def first_call_cases():
    """One process on each side gives both rows."""
    whole = cache(lambda job: time_once(partial(printed, "-m", "bench.first_call", job)))
    parts = {
        "whole process": lambda job: Timed(whole(job).answer[0], whole(job).seconds),
        "after the imports": lambda job: Timed(*whole(job).answer),
    }
    for part, run in parts.items():
        work = f"First `gradient_variance`, angle 4×2, 2,048 draws, {part}"
        ours, theirs = partial(run, "our_variance"), partial(run, "jax_variance")
        yield case(work, ours, "JAX", theirs, tolerance={"rtol": 0.1})


def separation_case(folder, n_rows):
    rng, file = np.random.default_rng(0), Path(folder, f"{n_rows}.csv")
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("x")
    frame.assign(label=rng.choice(["a", "b"], n_rows)).to_csv(file, index=False)

    def ours():
        record = command("separation", file, "--label=label")
        return record["mean_within_distance"], record["mean_between_distance"]

    work = f"`hqnn-forge separation`, {n_rows:,} × 8"
    return case(work, ours, "pandas and SciPy", partial(printed, "-c", SCRIPT, file))


def diagnose_case():
    def ours():
        report = command("diagnose", "bench.first_call:layer")
        sampled = (report[name][name] for name in ("expressibility", "entangling_capability"))
        return report["gradient_variance"]["total_variance"], *sampled

    def theirs():
        return printed("-m", "bench.first_call", "jax_report")[0]

    return case("`hqnn-forge diagnose`, angle 4×2", ours, "JAX", theirs, tolerance=SAMPLING_ERROR)


def study_cases(folder):
    file, X, _ = xor_table(folder)
    script = partial(printed, "-m", "bench.workflows")

    def contest():
        methods = command("path-kernel", file, "--label=label")["methods"]
        return [methods[name]["accuracy"] for name in CONTEST_METHODS]

    def xor_study():
        options = [f"--{name}={np.ravel(value)[0]}" for name, value in XOR_GRID.items()]
        summary = command("xor-study", "--out", tempfile.mkdtemp(dir=folder), *options)
        return [summary["test_accuracy"][0][name]["mean"] for name in XOR_METHODS]

    work, theirs = f"`hqnn-forge path-kernel`, {len(X)} × 3", partial(script, "contest", file)
    yield case(work, contest, "JAX and scikit-learn", theirs, tolerance=ROUGHLY)
    work = "`hqnn-forge xor-study`, 6 runs of 3×5, 200 epochs"
    theirs = partial(script, "xor_study", json.dumps(XOR_GRID))
    yield case(work, xor_study, "JAX, with no figures", theirs, tolerance=ROUGHLY)


def cases():
    yield from start_cases()
    yield from first_call_cases()
    yield diagnose_case()
    with tempfile.TemporaryDirectory() as folder:
        yield separation_case(folder, 2_000)
        yield separation_case(folder, 20_000)
        yield from study_cases(folder)

"""The C++ library in a program of its own, on all cores, beside Eigen and OpenMP built with
`-O3 -march=native -ffast-math`. A covariance matrix loses half the digits that a QR keeps."""

import json
from collections import defaultdict
from functools import cache, partial

from bench.harness import Case, Rival, Timed
from bench.memory import output_of
from bench.results import ROOT
from hqnn_forge import _core

PROGRAM = ROOT / "build" / "bench" / "hqnn_bench"
NAMES = {"loops": "plain loops", "QR": "Eigen, QR", "covariance": "Eigen, covariance"}


@cache
def timed(name):
    options = "--benchmark_min_time=0.05", "--benchmark_repetitions=5", "--benchmark_format=json"
    runs = json.loads(output_of(PROGRAM, f"--benchmark_filter=^{name}$", *options))["benchmarks"]
    best = min(
        (run for run in runs if run["run_type"] == "iteration"), key=lambda r: r["real_time"]
    )
    return Timed(best["answer"], best["real_time"] / 1e3)


def cases():
    jobs = defaultdict(dict)
    for name in output_of(PROGRAM, "--benchmark_list_tests").decode().split():
        kernel, way, *settings = name.removesuffix("/real_time").split("/")
        size = dict(setting.split(":") for setting in settings)
        if int(size.pop("threads", _core.thread_count())) == _core.thread_count():
            shape = ", ".join(f"{int(count):,} {what}" for what, count in size.items())
            jobs[f"`hqnn::{kernel}`, {shape}"][way] = partial(timed, name)
    for work, ways in jobs.items():
        ours = ways.pop("hqnn")
        rivals = [
            Rival({NAMES.get(way, way): run}, 1 if way == "covariance" or "gram" in work else 2)
            for way, run in ways.items()
        ]
        yield Case(work, ours, rivals, processes=True)

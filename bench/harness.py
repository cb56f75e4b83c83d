"""Times one piece of work beside its alternatives, and checks that their answers agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

HEADER = "| Work | Ours | Beside | Theirs | Speed-up | Goal |\n|---|--:|---|--:|--:|--:|"


@dataclass(frozen=True)
class Rival:
    """Another way to the same answer, or several, of which the fastest counts.

    A slow rival may do only the first `share` of the work: its time is scaled up, and its answer
    is compared with the leading rows of ours, or with `our_answer()` to the smaller job.
    """

    ways: dict[str, Callable[[], Any]]
    goal: float
    share: float = 1.0
    our_answer: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Case:
    work: str
    ours: Callable[[], Any]
    rivals: list[Rival]
    tolerance: dict[str, float] = field(default_factory=lambda: {"rtol": 1e-8, "atol": 1e-10})


def best_time(run, budget=1.0):
    """The answer, and the least wall time of at least two warm calls."""
    answer = run()
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return np.asarray(answer), min(times)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def rows(case):
    """One table row for each rival."""
    ours, our_time = best_time(case.ours)
    for rival in case.rivals:
        times = {}
        for name, run in rival.ways.items():
            theirs, seconds = best_time(run)
            expected = ours if rival.share == 1 else ours[: len(theirs)]
            if rival.our_answer:
                expected = np.asarray(rival.our_answer())
            np.testing.assert_allclose(theirs, expected, err_msg=name, **case.tolerance)
            times[name] = seconds / rival.share
        name = min(times, key=times.get)
        gain = times[name] / our_time
        goal = f"{rival.goal:g}x" + ("" if gain >= rival.goal else " (missed)")
        cells = [case.work, duration(our_time), name, duration(times[name]), f"{gain:.1f}x", goal]
        yield "| " + " | ".join(cells) + " |"

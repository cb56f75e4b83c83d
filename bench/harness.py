"""Times one piece of work beside its alternatives, and checks that their answers agree."""

import gc
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import core_clock, memory

BUDGET = 0.25  # the seconds spent on repeats of one call
SMALL_CALL = 0.005  # the goal for a call's fixed cost, in seconds
WITHOUT_JAX_CACHE = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}


@dataclass(frozen=True)
class Rival:
    """Another way to the same answer, or several, of which the fastest counts.

    A slow rival may do only the first `share` of the work: its time is scaled up, and its answer
    is compared with the leading rows of ours, or with `our_answer()` to the smaller job.
    """

    ways: dict[str, Callable[[], Any]]
    goal: float | None
    share: float = 1.0
    our_answer: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Case:
    """One row of a table.

    `limit` is a goal in seconds. With `processes`, the work is done in other processes: no call
    is spent on warming up, and the time inside `_core` cannot be seen.
    """

    work: str
    ours: Callable[[], Any]
    rivals: list[Rival]
    tolerance: dict[str, float] = field(default_factory=lambda: {"rtol": 1e-8, "atol": 1e-10})
    limit: float | None = None
    processes: bool = False

    def measure(self, quick):
        return measure(self, quick)


def partly(ways, goal, ours, part, whole):
    """A rival that does `part` of a job of size `whole`. `ours` and the `ways` take the size."""
    part = min(part, whole)
    runs = {name: partial(way, part) for name, way in ways.items()}
    return Rival(runs, goal, part / whole, partial(ours, part) if part < whole else None)


class Timed(NamedTuple):
    """A call's outcome. A call that times itself returns one."""

    answer: Any
    seconds: float
    core_share: float | None = None


def now(quick):
    """Quick runs go by CPU time, which means something on a busy machine too."""
    if quick:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return time.perf_counter()


def time_once(run, quick=False):
    """Without the garbage collector, as in `timeit`: one full pass outlasts most calls."""
    clock = partial(now, quick)
    gc.disable()
    with core_clock.running(clock) as inside:
        start = clock()
        answer = run()
        seconds = clock() - start
    gc.enable()
    return answer if isinstance(answer, Timed) else Timed(answer, seconds, sum(inside) / seconds)


def fastest(run, first, quick=False):
    """The best of `first` and the calls that fit in the budget: four, unless they are long."""
    budget = BUDGET / 10 if quick else BUDGET
    best, spent, count = first, first.seconds, 1
    while count < 200 and spent < (8 if count < 4 else 1) * budget:
        timed = time_once(run, quick)
        best = min(best, timed, key=lambda outcome: outcome.seconds)
        spent, count = spent + timed.seconds, count + 1
    return best


def best_time(run):
    """The answer, and the least wall time of a warm call."""
    return np.asarray(run()), fastest(run, time_once(run)).seconds


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def measure(case, quick=False):
    """The case's row, once every rival's answer has agreed with ours."""
    settle()
    answer = None if case.processes else case.ours()
    first, megabytes = memory.with_peak(lambda: time_once(case.ours, quick))
    ours = fastest(case.ours, first, quick=quick)

    def warm_seconds(rival, run, cold):
        start = cold if case.processes else time_once(run, quick)
        return min(cold.seconds, fastest(run, start, quick).seconds) / rival.share

    rivals = time_rivals(case, first.answer if case.processes else answer, warm_seconds, quick)
    return row_of(case, ours, megabytes, rivals)


def measure_first_call(case):
    """A rival that does a share of the job does the rest at its warm speed."""

    def cold_seconds(rival, run, cold):
        return cold.seconds + (1 / rival.share - 1) * (rival.share < 1 and time_once(run).seconds)

    settle()
    ours, megabytes = memory.with_peak(lambda: time_once(case.ours))
    rivals = time_rivals(case, ours.answer, cold_seconds)
    goals = [2] + [None] * len(rivals)
    rivals = [rival | {"goal": goal} for rival, goal in zip(rivals, goals, strict=False)]
    return row_of(case, ours, megabytes, rivals)


def settle():
    time.sleep(0.1)  # the idle threads of BLAS and OpenMP spin for a while after the last case
    # A virtual machine is slow to hand out pages that were unused, which would fall on our side.
    np.ones(2**26)


def time_rivals(case, answer, seconds, quick=False):
    """Each rival's best way by `seconds(rival, run, its first call)`, the fastest rival first."""
    rivals = []
    for rival in case.rivals:
        expected = np.asarray(rival.our_answer() if rival.our_answer else answer)
        times = {}
        for name, run in rival.ways.items():
            cold = time_once(run, quick)
            theirs = np.asarray(cold.answer)
            leading = expected if rival.share == 1 or rival.our_answer else expected[: len(theirs)]
            np.testing.assert_allclose(theirs, leading, err_msg=name, **case.tolerance)
            times[name] = seconds(rival, run, cold)
        name = min(times, key=times.get)
        rivals.append({"name": name, "seconds": times[name], "goal": rival.goal, "ways": times})
    return sorted(rivals, key=lambda rival: rival["seconds"])


def row_of(case, ours, megabytes, rivals):
    return {
        "work": case.work,
        "seconds": ours.seconds,
        "limit": case.limit,
        "megabytes": megabytes,
        "core_share": None if case.processes else ours.core_share,
        "rivals": rivals,
    }

"""Data that is read in blocks, threads, progress and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from hqnn_forge import _core, _progress
from hqnn_forge.diagnostics.separation import (
    effective_rank,
    estimate_separation,
    fisher_discriminant_ratio,
    pairwise_distances,
    separation_measures,
)
from separation_oracle import two_classes


@pytest.fixture
def set_threads():
    yield _core.set_thread_count
    _core.set_thread_count(0)


def memory_map(F, folder):
    np.save(folder / "F.npy", F)
    return np.load(folder / "F.npy", mmap_mode="r")


def packed_records(F):
    """Floats at odd addresses, as in a binary file with a one-byte field."""
    records = np.zeros(len(F), [("tag", "u1"), ("values", F.dtype, F.shape[1])])
    records["values"] = F
    return records["values"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "arrange",
    [
        memory_map,
        lambda F, _: np.asfortranarray(F),
        lambda F, _: F[::-1, ::-1].copy()[::-1, ::-1],
        lambda F, _: np.repeat(np.repeat(F, 2, axis=0), 3, axis=1)[::2, ::3],
        lambda F, _: pd.DataFrame(F),
        lambda F, _: pd.DataFrame(F).astype({2: float, 4: float}),
        lambda F, _: packed_records(F),
    ],
    ids=["memory map", "column-major", "reversed", "strided", "frame", "mixed frame", "packed"],
)
def test_every_layout_gives_the_same_bits(arrange, dtype, tmp_path):
    F, y = two_classes(1303, 6)
    arranged, plain = arrange(F.astype(dtype), tmp_path), F.astype(dtype).astype(float)
    assert separation_measures(arranged, y) == separation_measures(plain, y)
    assert pairwise_distances(arranged, y) == pairwise_distances(plain, y)
    options = {"max_pairs": 5000}
    assert estimate_separation(arranged, y, **options) == estimate_separation(plain, y, **options)


@pytest.mark.parametrize("shape", [(5000, 9), (900, 150)])
def test_every_thread_count_gives_the_same_bits(isa, shape, set_threads):
    F, y = two_classes(*shape)
    results = []
    for count in (1, 2, 3, 8):
        set_threads(count)
        results.append(
            (
                separation_measures(F, y),
                pairwise_distances(F[:900], y[:900]),
                estimate_separation(F, y, max_pairs=100_000),
            )
        )
    assert all(result == results[0] for result in results)


def test_the_first_bad_value_is_named_whichever_thread_meets_it(set_threads):
    F = np.zeros((200_000, 4))
    F[123_456:, 3] = np.inf
    set_threads(8)
    with pytest.raises(ValueError, match="inf in row 123456, column 3"):
        effective_rank(F)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_work_from_several_threads_and_after_fork(set_threads):
    set_threads(3)
    F, y = two_classes(3000, 5)
    expected = separation_measures(F, y)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(separation_measures, [F] * 8, [y] * 8)) == {expected}
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(separation_measures, (F, y)).get(30) == expected


@pytest.mark.parametrize(
    ("ours", "openmp", "cap"),
    [("", "", 999), ("", "1", 1), ("", "1,4", 1), ("", "many", 999), ("2", "1", 2), ("1", "", 1)],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_the_environment_caps_the_threads(monkeypatch, ours, openmp, cap):
    monkeypatch.setenv("HQNN_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert _core.thread_count() == min(cap, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("HQNN_NUM_THREADS", text)
    with pytest.raises(ValueError, match=f"HQNN_NUM_THREADS .* got '{text}'"):
        effective_rank(np.eye(3))


MEMORY_SCRIPT = """
import sys
import numpy as np, pandas as pd
from hqnn_forge import diagnostics as d

def megabytes(call):
    def read(key):
        return next(int(line.split()[1]) for line in open("/proc/self/status") if key in line)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = read("VmRSS")
    call()
    return (read("VmHWM") - before) / 1000

rng = np.random.default_rng(0)
F, y = rng.random((1_000_000, 32), np.float32), rng.integers(2, size=1_000_000)
frame = pd.DataFrame({k: F[:, k].astype(["f4", "f8"][k % 2]) for k in range(32)}, copy=False)
wide = rng.random((50, 20_000))
for matrix in (F, frame):
    assert megabytes(lambda: d.fisher_discriminant_ratio(matrix, y)) < 20
    assert megabytes(lambda: d.effective_rank(matrix)) < 20
    assert megabytes(lambda: d.estimate_separation(matrix, y, rtol=1e-3)) < 40
    assert megabytes(lambda: d.separation_measures(matrix[:20_000], y[:20_000])) < 20
assert megabytes(lambda: d.separation_measures(wide, y[:50])) < 80
assert not {"torch", "pennylane", "dask"} & set(sys.modules)
import torch
assert megabytes(lambda: d.pairwise_distances(F[:5000], y[:5000])) < 1.2 * 100
d.linear_feature_kernel(F[:5])
assert "pennylane" not in sys.modules
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_is_copied_and_nothing_heavy_is_imported():
    environment = os.environ | {"HQNN_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", MEMORY_SCRIPT], check=True, env=environment)


def test_a_long_sum_reports_progress_and_its_listener_can_stop_it(set_threads):
    set_threads(2)
    shares = []

    def update(share):
        shares.append(share)
        if len(shares) > 2 and share > 0:
            raise TimeoutError

    with _progress.listening(lambda _label: nullcontext(update)), pytest.raises(TimeoutError):
        separation_measures(*two_classes(500_000, 2))
    assert shares == sorted(shares)
    assert 0 < shares[-1] < 1


def repeated_row(n_rows, n_features):
    return np.broadcast_to(np.arange(n_features, dtype=float), (n_rows, n_features))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(
    "prepare",
    [
        lambda: (separation_measures, *two_classes(1_000_000, 2)),
        lambda: (effective_rank, repeated_row(10**10, 8)),
        lambda: (fisher_discriminant_ratio, repeated_row(10**6, 2000), np.arange(10**6) % 2),
        lambda: (lambda *data: estimate_separation(*data, rtol=1e-9), *two_classes(100_000, 2)),
    ],
    ids=["distances", "many rows", "many columns", "sampling"],
)
def test_ctrl_c_stops_work_that_would_take_minutes(prepare, n_threads, set_threads):
    set_threads(n_threads)
    measure, *data = prepare()
    timer = threading.Timer(0.15, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            measure(*data)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - start < 5  # generous, for a busy machine

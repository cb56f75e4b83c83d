import os
from contextlib import nullcontext

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from hqnn_forge import _progress
from hqnn_forge.diagnostics.separation import (
    effective_rank,
    estimate_separation,
    fisher_discriminant_ratio,
    separation_measures,
)
from separation_oracle import close, two_classes


def assert_same_as_on_one_machine(chunked, F, y):
    expected = separation_measures(F, y)
    assert separation_measures(chunked, y).to_dict() == close(expected.to_dict())
    assert fisher_discriminant_ratio(chunked, y) == close(expected.fisher_ratio)
    assert effective_rank(chunked) == close(expected.effective_rank)
    ours, local = (estimate_separation(matrix, y, max_pairs=20_000) for matrix in (chunked, F))
    assert ours.measures.to_dict() == close(local.measures.to_dict())
    assert ours.standard_errors == close(local.standard_errors, 1e-6)


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((3000, 5), (700, 2)),
        ((3000, 5), ((1, 0, 2000, 3, 996), -1)),
        ((3000, 5), (10, -1)),
        ((60, 25), (7, -1)),
        ((40, 500), (9, 100)),
    ],
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_any_chunking_gives_the_single_machine_answer(shape, chunks, is_sorted):
    F, y = two_classes(*shape)
    if is_sorted:
        F, y = F[np.argsort(y)], np.sort(y)
    assert_same_as_on_one_machine(da.from_array(F, chunks), F, y)


def test_more_chunks_than_one_step_takes():
    F, y = two_classes(1200, 520)
    F = F.astype(np.float32)
    measures = separation_measures(da.from_array(F, (64, -1)), da.from_array(y, 500))
    assert measures.to_dict() == close(separation_measures(F, y).to_dict())


def test_long_chunks_are_cut_and_each_tile_is_reported():
    F, y = two_classes(45_000, 1)
    shares = []
    with _progress.listening(lambda _label: nullcontext(shares.append)):
        measures = separation_measures(da.from_array(F, -1), y)
    assert measures.to_dict() == close(separation_measures(F, y).to_dict())
    assert list(dict.fromkeys(filter(None, shares))) == [1 / 3, 2 / 3, 1]


def test_chunks_in_very_different_ranges():
    F, y = two_classes(400, 3)
    F *= np.repeat([1e-300, 1e250, 0, 1e249], 100)[:, None]
    assert_same_as_on_one_machine(da.from_array(F, (100, -1)), F, y)


def test_integers_in_chunks_of_unknown_size():
    F, y = two_classes(900, 3)
    F, kept = (10 * F).astype(np.int16), np.arange(900) % 4 != 3
    filtered = da.from_array(F, (200, -1))[da.from_array(kept, 200)]
    assert_same_as_on_one_machine(filtered, F[kept], y[kept])
    assert np.isnan(filtered.shape[0])


def test_max_rows_takes_the_same_rows():
    F, y = two_classes(900, 3)
    measures = separation_measures(da.from_array(F, 200), y, max_rows=50)
    assert measures.to_dict() == close(separation_measures(F, y, max_rows=50).to_dict())


def test_bad_input_is_named_as_on_one_machine():
    F, y = two_classes(900, 3)
    F[654, 1] = np.nan
    for max_rows in (None, 5):
        with pytest.raises(ValueError, match="nan in row 654, column 1"):
            separation_measures(da.from_array(F, 200), y, max_rows=max_rows)
    with pytest.raises(TypeError, match="complex"):
        effective_rank(da.ones((5, 2), dtype=complex))
    with pytest.raises(ValueError, match="matrix"):
        effective_rank(da.ones(5))


def test_only_small_results_leave_the_scheduler():
    returned = []

    def scheduler(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        returned.extend(dask.core.flatten(list(results)))
        return results

    F, y = two_classes(3000, 5)
    with dask.config.set(scheduler=scheduler):
        assert_same_as_on_one_machine(da.from_array(F, 700), F, y)
    assert max(np.size(result) for result in returned) <= 5


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def test_a_cluster_gives_the_single_machine_answer(client):
    F, y = two_classes(3000, 5)
    chunked = da.from_array(F, (500, -1)).persist()
    assert_same_as_on_one_machine(chunked, F, y)
    assert separation_measures(chunked, y, max_rows=50).n_samples == 50


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    F, y = two_classes(3000, 5)
    chunked, marker = da.from_array(F, (500, -1)), tmp_path / "killed"

    def die_on_second_reading(block, block_id=None):
        """The first reading is for the summary, and the second for the distances."""
        if block_id == (3, 0):
            with marker.open("a") as file:
                file.write("x")
            if marker.read_text() == "xx":
                os._exit(1)
        return block

    fragile = chunked.map_blocks(die_on_second_reading, meta=F[:0])
    assert separation_measures(fragile, y) == separation_measures(chunked, y)
    assert marker.read_text().startswith("xxx")

"""No input crashes the interpreter, and no failure leaves a file half-written."""

import multiprocessing
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from fuzz import core, files
from hqnn_forge import Report, _core
from hqnn_forge._files import replacing
from hqnn_forge._tables import read_table
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.kernels import WeightPath

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def name_of(target):
    return target.__name__


def accepted_calls(seeds):
    return [core.attempt(target, seed) for seed in seeds for target in core.TARGETS]


@pytest.mark.parametrize("target", core.TARGETS, ids=name_of)
def test_the_core_takes_or_refuses_any_call(isa, target):
    assert {core.attempt(target, seed) for seed in range(150)} == {True, False}


@pytest.mark.parametrize("target", files.TARGETS, ids=name_of)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, target):
    assert not all([files.attempt(target, seed, tmp_path) for seed in range(30)])  # noqa: C419


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(accepted_calls, [range(30)] * 4))
    assert results == [accepted_calls(range(30))] * 4


def test_calls_after_fork():
    expected = accepted_calls(range(30))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(accepted_calls, [range(30)]).get(timeout=60) == expected


def test_one_layer_serves_several_threads():
    layer, batches = QuantumEncodingLayer(3, 2), torch.rand(16, 5, 3)
    with ThreadPoolExecutor(4) as threads:
        outputs = torch.stack(list(threads.map(layer, batches)))
    torch.testing.assert_close(outputs, layer(batches))


def test_an_unaligned_input_is_copied_and_an_unaligned_result_refused():
    odd = np.ndarray((3, 3), np.float64, bytearray(73), offset=1)
    odd[:] = np.arange(9).reshape(3, 3)
    kernel = np.zeros((3, 3))
    _core.add_gram(kernel, odd)
    np.testing.assert_array_equal(kernel, odd @ odd.T)
    with pytest.raises(ValueError, match="aligned"):
        _core.add_gram(odd, kernel)


@pytest.mark.parametrize(
    "endless",
    [
        lambda: _core.rydberg_dephased(np.zeros((2, 8)), 0.1, [1, 0], np.ones((8, 8)), 10**15),
        lambda: _core.Program(1, False, 0, []).run(10**15, [], np.empty((0, 2), int), None),
    ],
    ids=["rydberg", "program"],
)
def test_ctrl_c_stops_an_endless_call(endless):
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            endless()
    finally:
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("path.npz", WeightPath(np.eye(50)).save),
        ("report.json", Report.load(files.FORMATS / "report-1.json").save),
    ],
)
def test_a_full_disk_leaves_the_earlier_file(tmp_path, name, save):
    file = tmp_path / name
    file.write_text("earlier")
    with pytest.raises(OSError, match=name), full_disk():
        save(file)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["earlier"]


def test_a_full_disk_stops_a_streamed_table(tmp_path):
    np.savez(tmp_path / "table.npz", X=np.ones((10_000, 2)))
    with pytest.raises(OSError, match="too large"), full_disk():
        read_table(tmp_path / "table.npz", stream=True)


def test_ctrl_c_while_saving_leaves_no_file(tmp_path):
    def save():
        with replacing(tmp_path / "file") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save()
    assert not list(tmp_path.iterdir())

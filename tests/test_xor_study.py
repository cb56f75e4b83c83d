import json
import subprocess
import sys
import time
from dataclasses import replace

import distributed
import numpy as np
import pandas as pd
import pennylane as qml
import psutil
import pytest
import torch
from matplotlib.image import imread
from sklearn.svm import SVC

from hqnn_forge.cli import main
from hqnn_forge.study import XorGrid, _workers, xor, xor_study
from hqnn_forge.study._cell import run_cell
from hqnn_forge.study._folder import METHODS

GRID = XorGrid(features=[3], noise=[0.1, 0.2], layers=[1, 2, 4], repeats=4, epochs=40)
OPTIONS = "--features 3 --noise 0.1..0.2 --layers 4,1..2 --repeats 4 --epochs 40"
ONE_RUN = replace(GRID, noise=[0.1], layers=[2], repeats=1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    xor_study(folder, GRID, n_jobs=1)
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(xor, "save_figures", lambda *_: None)


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=2, processes=False, **options) as local:
        yield local


def command(folder, options=OPTIONS):
    return ["xor-study", "--out", str(folder), *options.split()]


def cell_times(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("cells/*.npz")}


@pytest.mark.parametrize("loss", ["bce", "mse"])
def test_a_run_matches_default_qubit_and_torchs_adam(loss):
    grid = replace(ONE_RUN, loss=loss, epochs=12)
    [cell] = grid.cells()
    rng = grid.generator(cell)
    X, y = map(torch.from_numpy, grid.data(cell, rng))
    weights = torch.tensor(rng.normal(size=(2, 2)), requires_grad=True)

    @qml.qnode(qml.device("default.qubit"), diff_method="backprop")
    def model(angles):
        qml.AngleEmbedding(X, range(3), rotation="Y")
        for zz, x in angles:
            for wire in range(3):
                qml.MultiRZ(zz, [wire, (wire + 1) % 3])
            for wire in range(3):
                qml.RX(x, wire)
        return qml.expval(qml.Z(0))

    adam, path, kernels, losses = torch.optim.Adam([weights], 0.1), [], [], []
    for _ in range(13):
        path.append(weights.detach().clone())
        copies = path[-1][..., None].repeat(1, 1, 32).requires_grad_()  # one for each row
        outputs = model(copies)
        jacobian = torch.autograd.grad(outputs.sum(), copies)[0].reshape(4, 32)
        kernels.append(jacobian.T @ jacobian[:, :16])
        fit = model(weights)[:16] * y[:16]
        value = (-torch.log((1 + fit) / 2) if loss == "bce" else (1 - fit) ** 2).mean()
        losses.append(value.item())
        adam.zero_grad()
        value.backward()
        adam.step()
    kept = [0]
    for epoch in range(1, 13):
        if epoch == 12 or (path[epoch] - path[kept[-1]]).norm() >= 0.1:
            kept.append(epoch)

    def svm(epochs):
        kernel = sum(kernels[epoch] for epoch in epochs) / len(epochs)
        return SVC(kernel="precomputed").fit(kernel[:16], y[:16]).predict(kernel)

    guesses = [svm(kept), svm(range(13)), svm([12]), svm([0])]
    right = np.array([*guesses, outputs.detach().sign(), (X[:, 0] * X[:, 1]).sign()]) == y.numpy()
    outcome = run_cell(grid, cell)
    np.testing.assert_array_equal(outcome.train_accuracy, right[:, :16].mean(1))
    np.testing.assert_array_equal(outcome.test_accuracy, right[:, 16:].mean(1))
    np.testing.assert_array_equal(outcome.kept_epochs, kept)
    np.testing.assert_allclose(outcome.losses, losses, atol=1e-5)
    drift = (path[-1] - path[0]).norm() / path[0].norm()
    assert outcome.relative_drift[-1] == pytest.approx(drift.item(), abs=1e-5)


def test_means_agree_with_an_independent_simulation():
    # 96 runs of another double-precision simulator gave 0.840 ± 0.014 and 0.557 ± 0.011.
    grid = XorGrid([3], [0.1], range(13, 21), repeats=2, convention="code")
    runs = pd.DataFrame([run_cell(grid, c).test_accuracy for c in grid.cells()], columns=METHODS)
    known = {"path_kernel": (0.840, 0.014), "final_tangent_kernel": (0.557, 0.011)}
    for method, (mean, error) in known.items():
        assert abs(runs[method].mean() - mean) < 3.5 * np.hypot(runs[method].sem(), error)


def test_tables_and_figures(finished):
    results, summary = (pd.read_csv(finished / name) for name in ("results.csv", "summary.csv"))
    assert len(results) == 24 * 6 == len(results.groupby(list(results.columns[:5])))
    assert results["final_loss"].nunique() == 24  # every run has its own data and weights
    chosen = "noise == 0.2 and layers == 4 and method == 'path_kernel'"
    accuracies, [row] = results.query(chosen)["test_accuracy"], summary.query(chosen).itertuples()
    assert row.test_accuracy_mean == pytest.approx(np.mean(accuracies))
    assert row.test_accuracy_sem == pytest.approx(np.std(accuracies, ddof=1) / 2)
    for name in ["data", "loss-3", "drift-3", "test-accuracy-3", "train-accuracy-3"]:
        red, _, blue, _ = imread(finished / f"figures/{name}.png").T
        assert (blue > red + 0.3).any()  # the first colour of the cycle was drawn


def test_a_run_depends_on_no_other_and_leaves_torchs_generator(finished, tmp_path):
    state = torch.get_rng_state()
    alone = xor_study(tmp_path / "new" / "folder", ONE_RUN)
    among = pd.read_csv(finished / "results.csv").query(
        "noise == 0.1 and layers == 2 and repeat == 0"
    )
    pd.testing.assert_frame_equal(alone, among.reset_index(drop=True))
    assert torch.equal(state, torch.get_rng_state())


def test_a_finished_study_only_prints_its_means(finished, capfd, no_figures):
    before = cell_times(finished)
    assert main([*command(finished), "--json"]) == 0
    [first, _] = json.loads(capfd.readouterr().out)["test_accuracy"]
    runs = pd.read_csv(finished / "results.csv").query("noise == 0.1 and method == 'path_kernel'")
    assert (first["features"], first["noise"], first["runs"]) == (3, 0.1, 12)
    assert first["path_kernel"]["mean"] == pytest.approx(runs["test_accuracy"].mean())
    assert main(command(finished)) == 0
    assert f"{first['path_kernel']['mean']:.3f}" in capfd.readouterr().out
    assert cell_times(finished) == before


def test_a_killed_study_leaves_no_worker_and_resumes(finished, tmp_path, no_figures):
    with subprocess.Popen(
        [sys.executable, "-m", "hqnn_forge", *command(tmp_path), "--jobs=2"]
    ) as run:
        while not cell_times(tmp_path) and run.poll() is None:
            time.sleep(0.002)
        workers = psutil.Process(run.pid).children()
        run.kill()
    before = cell_times(tmp_path)
    assert 0 < len(before) < 24
    xor_study(tmp_path, GRID, n_jobs=1)
    assert before.items() <= cell_times(tmp_path).items()
    assert (tmp_path / "results.csv").read_bytes() == (finished / "results.csv").read_bytes()
    _, left = psutil.wait_procs(workers, timeout=5)
    assert workers
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_a_cluster_gives_the_same_table(finished, tmp_path, cluster, no_figures):
    assert main([*command(tmp_path), "--scheduler", cluster.scheduler_address]) == 0
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) == 24
    assert (tmp_path / "results.csv").read_bytes() == (finished / "results.csv").read_bytes()


def test_a_cluster_without_the_package_is_an_error(tmp_path, cluster, monkeypatch):
    def missing(cell, grid):
        raise ModuleNotFoundError("No module named 'hqnn_forge'")

    monkeypatch.setattr(_workers, "_run", missing)
    with pytest.raises(OSError, match="has hqnn-forge installed"):
        xor_study(tmp_path, GRID, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--loss mse", "loss bce, not mse"),
        ("--repeats 5", "repeats 4, not 5"),
        ("--seed 1", "other settings"),
        ("--features 1", "features must be an integer of at least 2"),
        ("--features 40", "at most 20"),
        ("--features 2.5", "--features takes a list"),
        ("--layers 5..1", "rising range"),
        ("--layers 1..999999999", "at most 1,000"),
        ("--noise nan", "--noise takes a list"),
        ("--noise 0.1,", "--noise takes a list"),
        ("--repeats 1000000", "at most 1,000,000 runs"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:0", "cannot go with"),
    ],
)
def test_bad_options_are_refused_in_one_line(finished, capfd, change, message):
    assert main(command(finished, f"{OPTIONS} {change}")) == 2
    [line] = capfd.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["results.csv", "settings.json"])
def test_other_peoples_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises((ValueError, FileExistsError), match="another folder"):
        xor_study(tmp_path, ONE_RUN)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["[1]"]


def test_a_damaged_cell_is_named(tmp_path, no_figures):
    xor_study(tmp_path, ONE_RUN)
    [file] = cell_times(tmp_path)
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(ValueError, match=f"{file.name} is damaged"):
        xor_study(tmp_path, ONE_RUN)

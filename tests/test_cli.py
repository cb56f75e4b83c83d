import io
import json
import os
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

from hqnn_forge import diagnose
from hqnn_forge.cli import main, progress, separation
from hqnn_forge.models import HybridBinaryClassifier

MODEL_FILE = """
import os
from hqnn_forge.models import HybridBinaryClassifier
from sizes_of_the_model import N_QUBITS

print("loading")
os.write(1, b"written past sys.stdout")

def build():
    return HybridBinaryClassifier(2, N_QUBITS, init_seed=0)

model = build()

def broken():
    return {}["[bold]key"]

class Failing(HybridBinaryClassifier):
    def __init__(self):
        super().__init__(2, 2)

    def forward(self, x):
        return 1 / 0

misfit = build()
misfit.head = HybridBinaryClassifier(2, 5).head

if __name__ == "__main__":
    raise SystemExit("training must not start")
"""


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL_FILE)
    Path("sizes_of_the_model.py").write_text("N_QUBITS = 2")

    def run(line):
        return main(line.split()), *capfd.readouterr()

    return run


def save_table(classes, n_rows=90, file="t.csv"):
    labels = np.resize(classes, n_rows)
    features = np.random.default_rng(0).normal(size=(n_rows, 2)) + (labels == classes[0])[:, None]
    pd.DataFrame(features, columns=["a", "[red]b"]).assign(y=labels).to_csv(file, index=False)
    return features, labels


def parse(text):
    return json.loads(text, parse_constant=pytest.fail)


def mean_distances(features, chosen):
    within = np.concatenate([pdist(features[chosen]), pdist(features[~chosen])])
    return within.mean(), cdist(features[chosen], features[~chosen]).mean()


def means_of(record):
    return record["mean_within_distance"], record["mean_between_distance"]


def test_two_classes_give_one_record(run):
    Path("t.csv").write_text("x,y\n-1,no\n1,no\n3,yes\n5,yes\n")
    status, out, err = run("separation t.csv --label y --json")
    assert (status, err) == (0, "")
    assert parse(out) == pytest.approx(
        {
            "n_samples": 4,
            "n_features": 1,
            "mean_within_distance": 2,
            "mean_between_distance": 4,
            "distance_ratio": 2,
            "fisher_ratio": 8,
            "effective_rank": 1,
            "kernel_alignment": 0.8,
        }
    )


def test_more_classes_are_each_set_against_the_rest(run):
    features, labels = save_table(["c", "a", "b"])
    records = parse(run("separation t.csv --label y --json")[1])
    assert list(records) == ["a", "b", "c"]
    for name, record in records.items():
        assert means_of(record) == pytest.approx(mean_distances(features, labels == name))


def test_an_estimate_comes_with_its_errors(run):
    features, labels = save_table(["a", "b"], 2000)
    record = parse(run("separation t.csv --label y --estimate --json")[1])
    assert means_of(record) == pytest.approx(mean_distances(features, labels == "a"), rel=1e-3)
    assert record["converged"] is True
    assert record["standard_errors"]["distance_ratio"] < 1e-3


def test_perfect_separation_is_strict_json(run):
    Path("t.csv").write_text("x,y\n0,0\n0,0\n1,1\n1,1\n")
    assert parse(run("separation t.csv --label y --json")[1])["fisher_ratio"] == "inf"


@pytest.mark.parametrize("others", [["b"], ["b", "c"]])
def test_users_text_is_printed_as_text(run, others):
    save_table(["[/bold]\x1b[2J", *others])
    status, out, _ = run("separation t.csv --label y")
    assert status == 0
    assert "[red]b" in out
    assert r"[/bold]\x1b[2J" in out


def test_notes_go_to_standard_error(run):
    Path("t.csv").write_text(",x,y\n0,1,a\n1,2,a\n2,3,b\n")
    _, out, err = run("separation t.csv --label y --json")
    assert parse(out)["n_features"] == 1
    assert err == "note: column 1 is left out as an unnamed row index\n"


def test_only_a_slow_exact_run_names_the_estimate(run, monkeypatch):
    save_table(["a", "b", "c"])
    monkeypatch.setattr(separation, "_SETTLING_SECONDS", 0)
    assert run("separation t.csv --label y")[2] == ""
    monkeypatch.setattr(separation, "SLOW_SECONDS", 1e-9)
    assert run("separation t.csv --label y")[2].count("--estimate") == 1
    assert run("separation t.csv --label y --estimate")[2] == ""


@pytest.mark.parametrize("in_terminal", [True, False])
def test_progress_shows_for_long_work_only(monkeypatch, in_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: in_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "monotonic", lambda: now)
    now = 0
    with progress.display("[red]Work") as update:
        update(0.25)
        assert stream.getvalue() == ""
        now = 30
        update(0.5)
    assert "[red]Work" in stream.getvalue()
    assert "50%" in stream.getvalue()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("separate", "No such command"),
        ("separation t.csv", "--label"),
        ("separation t.csv --label y --seed -1", "--seed"),
        ("separation absent.csv --label y", "absent.csv: no such file"),
        ("separation . --label y", "folder"),
        ("separation t.csv --label [/z]", "'[/z]' is not one of the columns"),
        ("separation short.csv --label y", "at least 3 rows"),
        ("diagnose model.py", "file.py:name"),
        ("diagnose absent.py:model", "absent.py: no such file"),
        ("diagnose absent.module:model", "No module named 'absent'"),
        ("diagnose syntax.py:model", "SyntaxError"),
        ("diagnose exits.py:model", "exits.py, line 1: SystemExit"),
        ("diagnose sizes_of_the_model:other", "defines no 'other'"),
        ("diagnose sizes_of_the_model:N_QUBITS", "int"),
        ("diagnose model.py:model model.py:model", "given once"),
        ("diagnose model.py:model --jobs 0", "--jobs"),
        ("diagnose model.py:model --label y", "--data"),
        ("diagnose model.py:model --likelihood poisson", "bernoulli"),
        ("diagnose model.py:model --out report.txt", ".json"),
        ("diagnose model.py:model --out absent/report.json", "does not exist"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, line, cause):
    save_table(["a", "b"])
    Path("short.csv").write_text(",x,y\n0,1,a\n1,2,b\n")
    Path("syntax.py").write_text("model = (")
    Path("exits.py").write_text("raise SystemExit(0)")
    status, out, err = run(line)
    assert (status, out) == (2, "")
    [message] = err.splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model.py:broken", "line 15: KeyError: '[bold]key'"),
        ("model.py:Failing --data t.csv --label y", "line 22: ZeroDivisionError"),
        ("model.py:misfit --data t.csv --label y", "model.py: RuntimeError: "),
        ("model.py:model --data t.csv", "does not take X of shape (90, 3)"),
    ],
)
def test_an_error_in_the_model_is_bad_input(run, line, cause):
    save_table([0, 1])
    status, out, err = run(f"diagnose {line}")
    assert (status, out) == (2, "")
    assert cause in err.splitlines()[-1]


@pytest.mark.parametrize("reference", ["model.py:build", "model:model"])
def test_diagnose_prints_and_saves_the_report(run, reference):
    features, labels = save_table(["well", "ill"])
    status, out, err = run(
        f"diagnose {reference} --data t.csv --label y --seed 3 --json --out r.json"
    )
    expected = diagnose(HybridBinaryClassifier(2, 2, init_seed=0), features, labels, seed=3)
    assert status == 0
    assert parse(out) == parse(Path("r.json").read_text()) == expected.to_dict()
    assert "loading" in err


def test_several_models_are_compared(run):
    status, out, _ = run("diagnose model.py:build model:model --jobs 2 --json --out c.html")
    assert (status, list(parse(out)["models"])) == (0, ["model.py:build", "model:model"])
    assert "Comparison of 2 models" in Path("c.html").read_text("utf-8")


def test_the_seed_fixes_freshly_drawn_weights(run):
    save_table(["a", "b"])
    Path("fresh.py").write_text(MODEL_FILE.replace(", init_seed=0", ""))
    first, again = (run("diagnose fresh.py:build --data t.csv --label y")[1] for _ in range(2))
    assert "Fisher information" in first
    assert first == again


def test_version_and_cmake_folder(run):
    assert run("--version")[:2] == (0, f"hqnn-forge {metadata.version('hqnn-forge')}\n")
    assert Path(run("--cmake-dir")[1].strip(), "hqnnConfig.cmake").is_file()


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"torch", "pennylane", "numpy", "duckdb"}),
        ("separation t.csv --label y", {"torch", "pennylane", "pandas"}),
        ("separation t.csv --label y --estimate", {"torch", "pennylane"}),
    ],
)
def test_light_commands_load_nothing_heavy(run, line, unwanted):
    save_table(["a", "b"])
    command = [sys.executable, "-X", "importtime", "-m", "hqnn_forge", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & unwanted


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_long_run_cleanly(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "t.npz", X=rng.random((2_000_000, 2)), y=rng.random(2_000_000) < 0.5)
    with subprocess.Popen(
        [sys.executable, "-m", "hqnn_forge", "separation", tmp_path / "t.npz", "--label", "y"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert "--estimate" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err

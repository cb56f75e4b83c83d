"""Files that a release saved must open in every later one. Add fixtures; never remake them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from fuzz.files import FORMATS, STUDY_GRID
from hqnn_forge import Comparison, Report, encoding, models
from hqnn_forge.kernels import WeightPath
from hqnn_forge.study import ablate, kernel_contest, xor_study

MODULES = {
    "angle": lambda: encoding.QuantumEncodingLayer(2, 2),
    "amplitude": lambda: encoding.AmplitudeEncodingLayer(2, 2, n_features=2),
    "iqp": lambda: encoding.IQPEncodingLayer(2, 2),
    "reuploading": lambda: encoding.DataReuploadingLayer(2, 2, trainable_input_scaling=True),
    "ising": lambda: encoding.IsingEncodingLayer(2, 2),
    "hybrid": lambda: models.HybridBinaryClassifier(2, 2, 2),
    "parallel": lambda: models.ParallelHybridClassifier(2, 2, 2, classical_hidden_dim=2),
}


def small_contest():
    X = np.random.default_rng(0).normal(size=(12, 2))
    return kernel_contest(X, np.arange(12) % 2, layers=1, epochs=2, folds=2)


def small_ablation():
    X = np.random.default_rng(0).normal(size=(12, 2))
    return ablate(
        lambda: models.HybridBinaryClassifier(2, 2), X, np.arange(12) % 2, epochs=2, folds=2
    )


def test_weight_path():
    path = WeightPath.load(FORMATS / "weight-path-1.npz")
    assert path.weights.tolist() == [[0, 1], [0.5, 0.75], [1, 0.25]]
    assert path.steps.tolist() == [0, 4, 9]
    np.testing.assert_array_equal(path.losses, [np.nan, 0.5, 0.25])


def test_study_resumes_without_running_a_cell(tmp_path, monkeypatch):
    monkeypatch.delattr("hqnn_forge.study._workers.on_this_machine")
    folder = shutil.copytree(FORMATS / "study-1", tmp_path / "study")
    xor_study(folder, STUDY_GRID)
    for table in ("results.csv", "summary.csv"):
        stored = pd.read_csv(FORMATS / "study-1" / table)
        pd.testing.assert_frame_equal(pd.read_csv(folder / table)[stored.columns], stored)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("kind", "name"), [(Report, "report"), (Comparison, "comparison")])
def test_report_loads_prints_and_makes_its_page(tmp_path, kind, name, version):
    file = FORMATS / f"{name}-{version}.json"
    document = kind.load(file)
    assert document.to_dict() == json.loads(file.read_text())
    assert "dead-weights" in str(document)
    document.save(tmp_path / "page.html")
    assert "</html>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "make"), [("contest", small_contest), ("ablation", small_ablation)]
)
def test_a_study_keeps_its_keys(name, make):
    def keys(node):
        children = node.items() if isinstance(node, dict) else []
        return {(key, *rest) for key, child in children for rest in {(), *keys(child)}}

    stored = json.loads((FORMATS / f"{name}-1.json").read_text())
    assert keys(stored) <= keys(make().to_dict())


@pytest.mark.parametrize("name", MODULES)
def test_state_dict_gives_the_outputs_that_it_gave(name):
    saved = torch.load(FORMATS / "state-dicts-1.pt", weights_only=True)[name]
    module = MODULES[name]()
    module.load_state_dict(saved["state_dict"])
    torch.testing.assert_close(module(saved["inputs"]), saved["outputs"])

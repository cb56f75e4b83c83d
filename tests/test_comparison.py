"""Comparisons, and the saved forms that they share with reports."""

import base64
import json
import re
import runpy
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pennylane as qml
import pytest
from matplotlib import pyplot

from hqnn_forge import Comparison, Report, as_layer, compare, diagnose
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.report import ranking

NAME = '<b onclick="x">$\\frac$ {{ 1 }} 模型'
X = np.random.default_rng(0).normal(size=(80, 3))
Y = X[:, 0] > 0


@pytest.fixture(scope="module")
def models():
    return {
        "1": QuantumEncodingLayer(3, 2, entangler="hardware_efficient"),
        "NA": QuantumEncodingLayer(3, 3),
        NAME: QuantumEncodingLayer(3, 3),
    }


@pytest.fixture(scope="module")
def comparison(models):
    return compare(models, X, Y, seed=1)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def images(self):
        sources = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        prefix = "data:image/svg+xml;base64,"
        return [ElementTree.fromstring(base64.b64decode(s.removeprefix(prefix))) for s in sources]


def test_each_model_gets_its_own_report(models, comparison):
    assert comparison.reports["NA"].to_dict() == diagnose(models["NA"], X, Y, seed=1).to_dict()


def test_the_frame_has_a_row_for_each_name_as_text(comparison):
    frame = comparison.to_frame()
    assert list(frame.index) == ["1", "NA", NAME]
    assert list(frame["n_weights"]) == [6, 27, 27]
    section = comparison.to_dict()["models"]["1"]["frame_potential"]
    assert frame.loc["1", "frame_potential_error"] == section["ratio_error"]


def test_differences_within_the_error_are_marked(comparison):
    order = comparison.to_dict()["rankings"]["frame_potential"]
    assert order == {"descending": ["1", "NA", NAME], "within_error": [["NA", NAME]]}
    assert re.search(r"frame potential .* A > B ≈ C", str(comparison))


def test_an_uncertain_last_model_blurs_the_order_before_it():
    figures = {"a": (3, 0.1), "b": (2, 0.1), "c": (1.9, 1)}
    models = {
        n: {"frame_potential": {"ratio": r, "ratio_error": e}} for n, (r, e) in figures.items()
    }
    [row] = ranking.table({"models": models, "rankings": ranking.rankings(models)})
    assert row[-1] == "A ≈ B ≈ C"


def test_a_saturated_expressibility_never_ranks():
    def ansatz(weights):
        for layer in weights:
            qml.AngleEmbedding(layer, range(9), rotation="Y")
            for wire in range(8):
                qml.CZ([wire, wire + 1])
        return qml.expval(qml.Z(0))

    qnode = qml.QNode(ansatz, qml.device("default.qubit"))
    result = compare({str(depth): as_layer(qnode, {"weights": (depth, 9)}) for depth in (1, 3)})
    rankings = result.to_dict()["rankings"]
    assert rankings["expressibility"] == {"not_ranked": "saturated"}
    assert rankings["frame_potential"] == {"descending": ["1", "3"], "within_error": []}
    assert "not ranked: saturated" in str(result)
    assert result.to_frame()["effective_dimension"].isna().all()


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([], TypeError, "must map names"),
        ({}, ValueError, "one or more"),
        ({1: None, "1": None}, ValueError, "distinct"),
        ({"odd": 3}, TypeError, "model 'odd': expected a TorchLayer"),
        ({"narrow": QuantumEncodingLayer(2, 2)}, ValueError, "model 'narrow': X must have 2"),
    ],
)
def test_bad_models_are_named(given, error, message):
    with pytest.raises(error, match=message):
        compare(given, X)


def test_the_page_stands_alone_and_changes_no_global_state(comparison, tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        before = dict(dict.items(matplotlib.rcParams)), pyplot.get_fignums()
        comparison.save(tmp_path / "c.html")
        assert (dict(dict.items(matplotlib.rcParams)), pyplot.get_fignums()) == before
    page = Page((tmp_path / "c.html").read_text("utf-8"))
    assert len(page.images()) == 6 + 3 * 8
    assert not any(tag in ("script", "link") or "onclick" in keys for tag, keys in page.tags)
    assert page.text.index("Findings") < page.text.index("Side by side")
    for text in (NAME, "Seed 1", f"pennylane {qml.__version__}", "Engine: fast"):
        assert text in page.text


def test_the_notebook_view_keeps_its_styles_and_shows_names_as_text():
    def circuit(inputs, **weights):
        qml.RY(inputs[0] + weights[NAME][0], "$\\x$<模\0")
        return qml.expval(qml.Z("$\\x$<模\0"))

    layer = qml.qnn.TorchLayer(qml.QNode(circuit, qml.device("default.qubit")), {NAME: 2})
    html = diagnose(layer, X[:9, :1], np.resize([NAME, "b", "c"], 9))._repr_html_()
    page = Page(html)
    assert not {"html", "body"} & {tag for tag, _ in page.tags}
    assert f"{NAME}[1]" in page.text
    assert "$\\x$<模\\x00" in "".join(page.images()[0].itertext())
    css = re.search(r"<style>.*?\*/(.*)</style>", html, re.DOTALL)[1]
    selectors = ",".join(re.findall(r"([^{}]+)\{", css)).split(",")
    assert {selector.split()[0] for selector in selectors} == {".hqnn-report"}


def test_saved_json_loads_back(comparison, tmp_path):
    file = tmp_path / "saved.json"
    for document in (comparison, comparison.reports["1"]):
        document.save(file)
        loaded = type(document).load(file)
        assert (loaded.to_dict(), str(loaded)) == (document.to_dict(), str(document))
    assert loaded._repr_html_() == document._repr_html_()
    with pytest.raises(ValueError, match="not a Comparison"):
        Comparison.load(file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: json.dumps(content | {"format_version": 3}), "format_version 3"),
        (lambda content: json.dumps(content)[:500], "damaged"),
        (lambda content: json.dumps(content | {"circuit": {}}), "damaged.*lacks"),
        (lambda content: json.dumps(content).replace('"separation"', '"x"'), "lacks 'separation'"),
        (lambda _: "[]", "damaged"),
        (lambda _: "", "damaged"),
    ],
)
def test_a_later_or_damaged_file_is_refused(comparison, tmp_path, change, message):
    (tmp_path / "r.json").write_text(change(comparison.reports["1"].to_dict()))
    with pytest.raises(ValueError, match=message):
        Report.load(tmp_path / "r.json")


def test_the_example_finds_its_planted_flaws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/own_model.py"))
    assert example["comparison"].to_frame()["findings"].to_dict() == {
        "draft": "unused-inputs, dead-weights, unused-wires, redundant-weights",
        "mended": "",
        "templates": "dead-weights",
    }
    assert "inputs[2], inputs[3]" in (tmp_path / "own_model.html").read_text("utf-8")

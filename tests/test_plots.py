"""What each plot puts on its axes, against the numbers that it should show."""

import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hqnn_forge import as_layer, diagnostics, plots
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.kernels import WeightPath
from hqnn_forge.plots.canvas import RED
from hqnn_forge.plots.paths import plot_drift, plot_loss

LAYER = QuantumEncodingLayer(3, 2)
X = torch.rand(80, 3)


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.draw_without_rendering()
    assert pyplot.get_fignums() == []


def test_without_axes_a_plot_is_a_pyplot_figure():
    for axes in (diagnostics.circuit_summary(LAYER).plot(), plots.kernel_matrix(np.eye(2))):
        assert axes.figure.number in pyplot.get_fignums()
        pyplot.close(axes.figure)
    with pytest.raises(TypeError, match="ax must be Matplotlib axes"):
        plots.kernel_matrix(np.eye(2), ax=Figure())


@pytest.mark.parametrize("n_layers", [2, 80])
def test_the_circuit_marks_the_last_angle_of_each_wire(ax, n_layers):
    assert diagnostics.circuit_summary(QuantumEncodingLayer(3, n_layers)).plot(ax) is ax
    boxes = ax.collections[-1]
    extents = [path.get_extents() for path in boxes.get_paths()]
    dead = [e for e, c in zip(extents, boxes.get_facecolors(), strict=True) if to_hex(c) == RED]
    assert [(box.y0 + box.y1) / 2 for box in dead] == pytest.approx([0, 1, 2])
    assert [box.x1 for box in dead] == pytest.approx([max(box.x1 for box in extents)] * 3)
    assert ("not shown" in ax.get_title("left")) == (n_layers == 80)


def test_controls_and_adjoints_are_drawn_as_such(ax):
    @qml.qnode(qml.device("default.qubit"))
    def ansatz(weights):
        qml.CRY(weights, ["b", "a"])
        qml.adjoint(qml.S("a"))
        qml.Toffoli(["a", "b", "$c$"])
        qml.CZ(["a", "b"])
        return qml.expval(qml.Z("a"))

    diagnostics.circuit_summary(as_layer(ansatz, {"weights": ()})).plot(ax)
    assert [text.get_text() for text in ax.texts] == ["RY", "S†"]
    assert not ax.get_yticklabels()[-1].get_parse_math()


def test_a_pickled_summary_leaves_its_model_behind():
    summary = diagnostics.circuit_summary(LAYER)
    stored = pickle.dumps(summary)
    assert b"torch" not in stored
    assert pickle.loads(stored) == summary
    with pytest.raises(ValueError, match="no circuit"):
        pickle.loads(stored).plot()


def test_fidelities_against_haar(ax):
    result = diagnostics.expressibility(LAYER, 200, 10)
    own, haar = (patch.get_data().values for patch in result.plot(ax).patches)
    np.testing.assert_allclose(own, np.histogram(result.fidelities, 10, (0, 1))[0] / 200)
    np.testing.assert_allclose(haar, -np.diff(np.linspace(1, 0, 11) ** 7))


def test_entanglement_values(ax):
    result = diagnostics.entangling_capability(LAYER, 100)
    marks = [line.get_xdata()[0] for line in result.plot(ax).lines]
    assert marks == pytest.approx([result.values.mean().item(), 6 / 9])
    assert ax.patches[0].get_data().values.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("measure", "field", "rank"),
    [
        (diagnostics.fisher_information_matrix, "eigenvalues", 15),
        (diagnostics.quantum_fisher_matrix, "eigenvalues", 18),
        (diagnostics.effective_dimension, "mean_normalized_spectrum", 15),
    ],
)
def test_spectra_set_their_zeros_apart(ax, measure, field, rank):
    result = measure(LAYER, X)
    np.testing.assert_allclose(result.plot(ax).lines[0].get_ydata(), getattr(result, field)[:rank])
    assert sum(len(line.get_xdata()) for line in ax.lines) == 18


def test_variances_that_are_all_zero(ax):
    result = diagnostics.gradient_variance(LAYER, 2, cost_fn=lambda outputs: 0 * outputs.sum())
    assert result.plot(ax).get_legend().get_texts()[0].get_text() == "zero (18)"


@pytest.mark.parametrize("widths", [[3], [3, 4, 5]])
def test_a_sweep_is_a_list_that_plots(ax, widths):
    sweep = diagnostics.gradient_variance_sweep(QuantumEncodingLayer, widths, n_samples=20)
    assert isinstance(sweep, list)
    points = sweep.plot(ax).lines[0].get_xydata()
    np.testing.assert_allclose(points, [(r.n_qubits, r.total_variance) for r in sweep])
    assert ("a qubit" in ax.get_legend().get_texts()[0].get_text()) == (len(widths) > 1)


def test_fourier_spectrum(ax):
    result = diagnostics.fourier_spectrum(LAYER, n_samples=10)
    np.testing.assert_allclose(
        result.plot(ax).lines[0].get_xdata().astype(float), result.frequencies
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), result.mean_magnitudes)


def test_distances_share_their_bins(ax):
    diagnostics.pairwise_distances([[0.0], [0.05], [4.0]], [0, 0, 1]).plot(ax)
    within, between = (patch.get_data() for patch in ax.patches)
    assert (within.values[0], between.values[-1], within.edges[-1]) == (1, 1, 4)


@pytest.mark.parametrize(("losses", "curves"), [([2, 1], [[2, 1], [0, 5]]), (None, [[0, 5]])])
def test_a_path_shows_loss_and_drift(ax, losses, curves):
    assert WeightPath([[0, 0], [3, 4]], losses).plot(ax) is ax
    assert [list(axes.lines[0].get_ydata()) for axes in ax.figure.axes] == curves


def test_path_plots_keep_the_epochs_of_a_thinned_path(ax):
    path = WeightPath([[0.0], [0.01], [0.5], [0.75]], [4, 3, 2, 1]).thin()
    plot_loss(path, ax)
    assert plot_drift(path, ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[0, 4], [2, 2], [3, 1]]
    assert ax.lines[1].get_xydata().tolist() == [[0, 0], [2, 0.5], [3, 0.75]]
    with pytest.raises(ValueError, match="no losses"):
        plot_loss(WeightPath([[0.0]]), ax)


def test_a_kernel_is_sorted_by_class(ax):
    plots.kernel_matrix(torch.diag(torch.tensor([1.0, 2, 3])), ["b", "a", "b"], ax)
    assert list(ax.images[0].get_array().diagonal()) == [2, 1, 3]
    with pytest.raises(ValueError, match="each of the 2 labels"):
        plots.kernel_matrix(np.eye(3), [0, 1], ax)

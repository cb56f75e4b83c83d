"""The outcome of `kernel_contest`, as text, JSON and a figure."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _json, _text
from hqnn_forge.kernels.geometry import DEFAULT_REGULARIZATION

from ._methods import METHOD_NAMES
from ._outcome import Outcome
from ._validation import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hqnn_forge.kernels import WeightPath

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class KernelContest(Outcome):
    """How the path kernel and its baselines did on held-out rows.

    Attributes
    ----------
    n_rows, n_features : int
        The shape of the table.
    class_sizes : dict
        The rows of each class that were used.
    settings : dict
    accuracies : dict of Score
        By method.
    lead : Score
        The path kernel's accuracy minus the RBF SVM's, on the same rows and inputs.
    geometric_differences, concentrations : dict of float
        Of each kernel at trace M, on the rows of `kernel`. The first is from the RBF kernel.
    paths : list of WeightPath
        Of every circuit that was trained.
    kernel, kernel_labels : ndarray
        The path kernel on up to 500 training rows of the first fold, and their class numbers.
        With more than two classes it is the mean of their kernels.
    """

    n_rows: int
    n_features: int
    class_sizes: dict[str, int]
    settings: dict[str, int]
    accuracies: dict[str, Score]
    lead: Score
    geometric_differences: dict[str, float]
    concentrations: dict[str, float]
    paths: list["WeightPath"] = field(repr=False)
    kernel: NDArray[np.float64] = field(repr=False)
    kernel_labels: NDArray[np.intp] = field(repr=False)

    @property
    def verdict(self) -> str:
        """Whether `lead` is "better" or "worse" by over two standard errors, or else a "tie"."""
        return self.lead.verdict

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON."""
        methods = {
            method: {
                "accuracy": score.mean,
                "standard_error": score.standard_error,
                "fold_accuracies": score.by_fold,
            }
            for method, score in self.accuracies.items()
        }
        record = {
            "format_version": FORMAT_VERSION,
            "n_rows": self.n_rows,
            "n_features": self.n_features,
            "class_sizes": self.class_sizes,
            "settings": self.settings,
            "methods": methods,
            "path_kernel_minus_rbf_svm": {
                "difference": self.lead.mean,
                "standard_error": self.lead.standard_error,
                "verdict": self.verdict,
            },
            "geometric_difference": {
                **self.geometric_differences,
                "regularization": DEFAULT_REGULARIZATION,
                "n_rows": len(self.kernel),
                "sqrt_m": math.sqrt(len(self.kernel)),
            },
            "kernel_concentration": self.concentrations,
        }
        return dict(_json.strict(record))

    def __str__(self) -> str:
        sizes, size = self.class_sizes.values(), len(self.kernel)
        used = f"{sum(sizes):,} of " if sum(sizes) < self.n_rows else ""
        heading = (
            f"{used}{self.n_rows:,} rows, "
            f"{_text.counted(self.n_features, 'feature')}, "
            f"{len(sizes)} classes: {_text.listed(list(self.class_sizes))}"
        )
        settings = ", ".join(f"{name} {value:,}" for name, value in self.settings.items())
        notes = (
            f"Always guessing the largest class scores {max(sizes) / sum(sizes):.3f}. "
            f"The geometric difference is from the RBF kernel, on M = {size} rows with "
            f"regularisation {DEFAULT_REGULARIZATION:g}: far below √M = {math.sqrt(size):.1f}, it "
            "leaves no room for an advantage. The concentration is the variance off the diagonal: "
            "near 0, all rows look alike."
        )
        paragraphs = [
            f"{_text.wrapped(heading)}\n{settings}",
            self._table(),
            textwrap.fill(self._conclusion(), 90),
            textwrap.fill(notes, 90),
        ]
        return "\n\n".join(paragraphs)

    def _table(self) -> str:
        rows = [["", "accuracy ± error", "geometric difference", "concentration"]]
        for method, score in self.accuracies.items():
            measures = (
                _text.figure(values[method], 3) if method in values else ""
                for values in (self.geometric_differences, self.concentrations)
            )
            rows.append([METHOD_NAMES[method], str(score), *measures])
        return "\n".join(_text.aligned(rows, "<>>>"))

    def _conclusion(self) -> str:
        outcome, margin = {
            "better": ("beat", "more than"),
            "worse": ("did worse than", "more than"),
            "tie": ("did not beat", "within"),
        }[self.verdict]
        return (
            f"The quantum path kernel {outcome} the RBF SVM on the same inputs: "
            f"the difference, {self.lead}, is {margin} two standard errors."
        )

    def figure(self) -> "Figure":
        """The loss and drift of every training, the path kernel, and the table."""
        from matplotlib.figure import Figure

        from hqnn_forge.plots import kernel_matrix
        from hqnn_forge.plots.paths import plot_drift, plot_loss

        figure = Figure((11, 5.6), layout="constrained")
        axes = figure.subplot_mosaic("LDK;TTT", height_ratios=[3, 2])
        for path in self.paths:
            plot_loss(path, axes["L"], color="C0", alpha=0.6, linewidth=1)
            plot_drift(path, axes["D"], color="C0", alpha=0.6, linewidth=1)
        kernel_matrix(self.kernel, self.kernel_labels, axes["K"])
        for key, title in {"L": "Loss of each circuit", "D": "Drift", "K": "Path kernel"}.items():
            axes[key].set_title(title)
        caption = f"{self._table()}\n\n{textwrap.fill(self._conclusion(), 90)}"
        axes["T"].text(0.5, 0.5, caption, family="monospace", ha="center", va="center", ma="left")
        axes["T"].set_axis_off()
        return figure

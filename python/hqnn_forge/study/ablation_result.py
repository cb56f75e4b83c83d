"""The outcome of `ablate`, as text, JSON and a figure."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hqnn_forge import _json, _text

from ._methods import METHOD_NAMES
from ._outcome import Outcome
from ._validation import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
BASELINES = ("linear", "rbf_svm")
_METRICS = {"balanced_accuracy": "balanced accuracy", "r2": "R²"}
_ANSWERS = {
    "better": "The circuit helps: the model beats the same with a classical layer in its place.",
    "worse": "The circuit does harm: a classical layer in its place is better.",
    "tie": "The circuit is not shown to help: a classical layer in its place does as well.",
}


@dataclass(frozen=True, eq=False)
class Ablation(Outcome):
    """How a model, its variants or rivals, and two classical baselines did on held-out rows.

    Attributes
    ----------
    metric : str
        ``"balanced_accuracy"`` or ``"r2"``.
    scores : dict of Score
    best : str or None
        What `leads` and `verdicts` are of: ``"model"``, or the candidate with the highest score.
        None if no such training ended.
    leads : dict of Score
        Its score minus each other one, from the differences on the same rows.
    skipped : dict of str
        Why a row has no score: it does not apply, it diverged, or it failed.
    n_parameters : dict of int
        How many were trained.
    losses : dict of list
        The training loss of each epoch, as a mean over the folds.
    """

    metric: str
    n_rows: int
    classes: list[str]
    settings: dict[str, Any]
    scores: dict[str, Score]
    best: str | None
    leads: dict[str, Score]
    skipped: dict[str, str]
    n_parameters: dict[str, int]
    losses: dict[str, list[float]] = field(repr=False)
    has_candidates: bool
    notes: list[str]

    @property
    def verdicts(self) -> dict[str, str]:
        """Whether `best` is "better" or "worse" than each other row, or else a "tie"."""
        return {name: lead.verdict for name, lead in self.leads.items()}

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON."""

        def records(scores: dict[str, Score]) -> dict[str, Any]:
            return {
                name: {"mean": own.mean, "error": own.standard_error, "by_fold": own.by_fold}
                for name, own in scores.items()
            }

        record = {
            "format_version": FORMAT_VERSION,
            "metric": self.metric,
            "n_rows": self.n_rows,
            "classes": self.classes,
            "settings": self.settings,
            "scores": records(self.scores),
            "best": self.best,
            "leads": records(self.leads),
            "verdicts": self.verdicts,
            "skipped": self.skipped,
            "n_parameters": self.n_parameters,
            "losses": {name: own for name, own in self.losses.items() if own},
            "notes": self.notes,
        }
        return dict(_json.strict(record))

    def __str__(self) -> str:
        task = f"{len(self.classes)} classes: {_text.listed(self.classes)}"
        heading = f"{self.n_rows:,} rows, {task if self.classes else 'real targets'}"
        settings = ", ".join(f"{name} {value:,}" for name, value in self.settings.items())
        remarks = [f"No score for {self._name(n)}: {why}." for n, why in self.skipped.items()]
        paragraphs = [
            f"{_text.wrapped(heading)}\n{settings}",
            self._table(),
            textwrap.fill(self._conclusion(), 90),
            "\n".join(map(_text.wrapped, remarks + self.notes)),
        ]
        return "\n\n".join(filter(None, paragraphs))

    def _name(self, name: str) -> str:
        is_users = self.has_candidates and name not in BASELINES
        return _text.printable(name) if is_users else METHOD_NAMES[name]

    def _table(self) -> str:
        owner = "the best's" if self.has_candidates else "the model's"
        rows = [["", "weights", _METRICS[self.metric], f"{owner} lead", ""]]
        for name, score in self.scores.items():
            count, lead = self.n_parameters.get(name), self.leads.get(name)
            cells = [str(lead), lead.verdict] if lead else ["", ""]
            rows.append(
                [self._name(name), "" if count is None else f"{count:,}", str(score), *cells]
            )
        return "\n".join(_text.aligned(rows, "<>>><"))

    def _conclusion(self) -> str:
        if self.best is None:
            return "There is no verdict, as no model's training ended."
        sentences, who = [], "The model"
        if self.has_candidates:
            sentences, who = [f"The best candidate is {self._name(self.best)}."], "It"
        elif "no_circuit" in self.leads:
            sentences = [_ANSWERS[self.verdicts["no_circuit"]]]
        verbs = {"better": "beats", "worse": "loses to", "tie": "ties with"}
        outcomes = [
            f"{verbs[self.verdicts[n]]} the {self._name(n)}" for n in BASELINES if n in self.leads
        ]
        if outcomes:
            sentences.append(f"{who} {' and '.join(outcomes)}.")
        sentences.append("A tie is a lead within two standard errors.")
        if self.has_candidates and len(self.n_parameters) > 1:
            sentences.append("The best was picked on these same folds, which flatters it a little.")
        return " ".join(sentences)

    def figure(self) -> "Figure":
        """The scores, the training losses, and the table."""
        from matplotlib.figure import Figure

        from hqnn_forge.plots.canvas import PLAIN
        from hqnn_forge.plots.measures import plot_estimates
        from hqnn_forge.plots.paths import plot_curves

        caption = f"{self._table()}\n\n{textwrap.fill(self._conclusion(), 90)}"
        heights = [max(3, 0.25 * len(self.scores)), 0.2 * (caption.count("\n") + 2)]
        figure = Figure((10, sum(heights)), layout="constrained")
        axes = figure.subplot_mosaic("SL;TT", height_ratios=heights)
        plot_estimates(
            list(map(self._name, self.scores)),
            [score.mean for score in self.scores.values()],
            [score.standard_error for score in self.scores.values()],
            f"Held-out {_METRICS[self.metric]}",
            axes["S"],
        )
        curves = {self._name(name): own for name, own in self.losses.items() if own}
        epochs = range(1, self.settings["epochs"] + 1)
        plot_curves(epochs, curves, "training loss", axes["L"]).set_xlabel("epoch")
        style = {"family": "monospace", "ha": "center", "va": "center", "ma": "left", **PLAIN}
        axes["T"].text(0.5, 0.5, caption, **style)
        axes["T"].set_axis_off()
        return figure

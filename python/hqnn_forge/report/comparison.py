"""The comparison that `compare` returns."""

from typing import TYPE_CHECKING

from . import text
from .ranking import FIGURES
from .result import Document, Report

if TYPE_CHECKING:
    import pandas as pd


class Comparison(Document):
    """Several models side by side, made by `compare`. Print it, show it in a notebook, or save it.

    Its dict holds each model's report under ``"models"``, and under ``"rankings"`` their order by
    each sampled figure, with the pairs whose difference lies within two standard errors.
    """

    @property
    def reports(self) -> dict[str, Report]:
        """Each model's own report, by name."""
        return {name: Report(content) for name, content in self._content["models"].items()}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each model. A sampled figure has an ``_error`` column; a missing one is NaN."""
        import pandas as pd

        models = self._content["models"]
        frame = pd.DataFrame(index=pd.Index(list(models), name="model"))
        for key, measure in FIGURES.items():
            frame[key] = pd.to_numeric([*map(measure.value, models.values())], errors="coerce")
            if measure.error_key:
                errors = [*map(measure.error, models.values())]
                frame[f"{key}_error"] = pd.to_numeric(errors, errors="coerce")
        frame["expressibility_saturated"] = [
            model.get("expressibility", {}).get("saturated", False) for model in models.values()
        ]
        frame["findings"] = [
            ", ".join(finding["code"] for finding in model["findings"]) for model in models.values()
        ]
        return frame

    def __repr__(self) -> str:
        return text.comparison(self._content)

    def _html(self, *, whole_page: bool) -> str:
        from . import page

        return page.comparison(self._content, whole_page)

    def _check(self) -> None:
        for report in self.reports.values():
            report._check()
        str(self)

"""Whether a model is blind to a change of its inputs that the targets follow."""

from contextlib import suppress
from functools import partial
from typing import Any

from hqnn_forge._text import Record
from hqnn_forge.diagnostics.symmetry import (
    MAX_JUDGED,
    ROWS_BY_ROUND,
    changes_within,
    cost_of_blindness,
    unseen_changes,
)
from hqnn_forge.report.parts import Finding, Section, finding, named
from hqnn_forge.report.subjects import ModelSubject

MAX_ROWS = 1000
LEAST_LOSS = 0.03  # of balanced accuracy, or of R²


def _measure(subject: ModelSubject) -> dict[str, Any]:
    subject.require_targets()
    data = subject.data.balanced_sample(MAX_ROWS, subject.seed)
    assert data.targets is not None
    changes, seconds = changes_within(data.inputs), 4 * ROWS_BY_ROUND[0] * subject.pass_seconds
    tried = changes[: subject.budget.count("changes of the inputs", len(changes), 1, seconds)]
    unseen_among = partial(unseen_changes, subject.model, data.inputs, generator=subject.draws())
    unseen = unseen_among([change for change in tried if not change.centre])
    with suppress(ValueError):  # mirrored rows may be outside the model's domain
        unseen = unseen or unseen_among([change for change in tried if change.centre])
    section = {
        "n_changes": len(changes),
        "n_tried": len(tried),
        "n_inputs": data.inputs[0].size,
        "unseen": [change._asdict() for change in unseen[:MAX_JUDGED]],
    }
    return section | cost_of_blindness(data.inputs, data.targets, unseen) if unseen else section


def _blind_symmetry(report: Record) -> Finding | None:
    section = report["symmetry"]
    if not section["unseen"]:
        return None
    if section["score"] - section["blind_score"] < max(LEAST_LOSS, 2 * section["loss_error"]):
        return None
    negated = [change["negated"] for change in section["unseen"] if change["negated"]]
    exchanged = [change["exchanged"] for change in section["unseen"] if change["exchanged"]]
    pairs = [f"x[{own[0]}] from −x[{own[0]}]" if len(own) == 1 else "x from −x" for own in negated]
    if any(change.get("centre") for change in section["unseen"]):
        pairs = ["x from its mirror image about the mean"]
    pairs += [f"x[{a}] from x[{b}]" for a, b in exchanged]
    cures = []
    if negated:
        cures.append(
            "shift the inputs off zero, for example into [0, π], or append a constant feature "
            "before an amplitude embedding"
        )
    if exchanged:
        cures.append("give each input a wire, or weights, of its own")
    return finding(
        "warning",
        f"At any weights, the model's outputs cannot tell {named(pairs)}, but the targets can: "
        f"nearest neighbours score {section['score']:.2f} on the data, and "
        f"{section['blind_score']:.2f} if they are as blind.",
        f"{'; '.join(cures)}.",
        **section,
    )


def _unchecked(report: Record) -> list[str]:
    section = report["symmetry"]
    return ["blind-symmetry"] if section["n_tried"] < section["n_changes"] else []


SECTION = Section(
    "symmetry",
    _measure,
    is_of_model=True,
    rules={"blind-symmetry": _blind_symmetry},
    unchecked=_unchecked,
    is_required=False,
)

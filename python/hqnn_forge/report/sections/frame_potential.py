"""How far a circuit's states are from a 2-design. The table of expressibility shows it."""

from typing import Any

from hqnn_forge.diagnostics.frames import HELD_BYTES, frame_potential
from hqnn_forge.report.parts import Figure, Section
from hqnn_forge.report.subjects import CircuitSubject


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    held = HELD_BYTES // subject.budget_of(None).state_bytes  # more would be simulated repeatedly
    result = subject.of_states(frame_potential, "frame-potential states", 1000, held)
    return subject.fields(result) | {"ratio_error": result.standard_error / result.haar_reference}


SECTION = Section(
    "frame_potential",
    _measure,
    figures={
        "frame_potential": Figure(
            "frame potential / Haar", "frame_potential", "ratio", "ratio_error"
        )
    },
)

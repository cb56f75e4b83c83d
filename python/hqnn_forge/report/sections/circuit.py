"""What a circuit costs."""

from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._text import Record, figure, printable
from hqnn_forge.report.parts import Figure, Finding, Picture, Section, Table, finding
from hqnn_forge.report.subjects import CircuitSubject

NO_ENTANGLEMENT = 1e-10


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    return diagnostics.circuit_summary(subject.circuit).to_dict()


def _entanglement(report: Record) -> Record | None:
    """The section, unless it comes from walks whose error hides whether it is 0."""
    section: Record | None = report.get("entangling_capability")
    if section and section.get("method") == "walk":
        return section if section["entangling_capability"] > 4 * section["standard_error"] else None
    return section


def _no_entanglement(report: Record) -> Finding | None:
    circuit, measured = report["circuit"], _entanglement(report)
    evidence = {"n_two_qubit_gates": circuit["n_two_qubit_gates"]}
    if circuit["n_qubits"] < 2 or (
        measured and measured["entangling_capability"] > NO_ENTANGLEMENT
    ):
        return None
    if not circuit["n_two_qubit_gates"]:
        problem = "No gate acts on two wires, so every state is a product state."
    elif measured:
        problem = (
            f"All {measured['n_samples']:,} sampled states are product states: the two-qubit "
            "gates cancel, or act where they change nothing."
        )
    else:
        return None
    if measured:
        evidence["entangling_capability"] = measured["entangling_capability"]
    return finding(
        "warning",
        f"{problem} A classical computer runs such a circuit at any width.",
        "put CNOT or CZ gates between the rotations, after the wires are in superposition. "
        "That need not raise the accuracy; study.ablate shows whether it does.",
        **evidence,
    )


def _unchecked(report: Record) -> list[str]:
    """Only the states show whether two-qubit gates do anything."""
    is_open = report["circuit"]["n_two_qubit_gates"] and not _entanglement(report)
    return ["no-entanglement"] if is_open else []


def _tables(report: Record) -> list[Table]:
    section = report["circuit"]
    gates = ", ".join(f"{count:,} {name}" for name, count in section["gate_counts"].items())
    rows = [
        ["qubits", figure(section["n_qubits"]), ""],
        ["depth", figure(section["depth"]), ""],
        ["gates", figure(section["n_gates"]), printable(gates)],
        ["two-qubit gates", figure(section["n_two_qubit_gates"]), ""],
    ]
    if usage := report.get("usage"):
        n_weights, n_dead = usage["n_weights"], usage["n_dead_weights"]
        is_simulated, n_live = usage.get("is_simulated", True), figure(n_weights - n_dead)
        shown = n_live if is_simulated else f"at most {n_live}"
        rows.append(["live weights", shown, f"of {n_weights:,}"])
        if (width := usage["n_inputs"]) and is_simulated:
            rows.append(
                ["inputs used", figure(width - len(usage["unused_inputs"])), f"of {width:,}"]
            )
    return [Table("Circuit", section["layer_type"], rows)]


def _picture(report: Record) -> Picture | None:
    from hqnn_forge.plots import circuit

    if (diagram := report["plot_data"].get("usage")) is None:
        return None
    return Picture(partial(circuit.plot_circuit, diagram), "The circuit", circuit.size(diagram))


SECTION = Section(
    "circuit",
    _measure,
    rules={"no-entanglement": _no_entanglement},
    unchecked=_unchecked,
    tables=_tables,
    picture=_picture,
    is_wide=True,
    figures={
        "n_qubits": Figure("qubits", "circuit", "n_qubits", combine=max),
        "depth": Figure("depth", "circuit", "depth", combine=max),
        "n_two_qubit_gates": Figure("two-qubit gates", "circuit", "n_two_qubit_gates", combine=sum),
    },
)

"""The four-qubit circuits of Sim, Johnson and Aspuru-Guzik (2019), through `as_layer`.

In `sim2019.json`, the published scores are the paper's (arXiv:1905.10876), as listed by Maja Franz
and Melvin Strobl in cirKITers/qml-essentials (MIT licence, commit c375f94). The means and
deviations were computed for this project with another simulator. A gate is a name and its wires,
control first.
"""

import json
import re
from pathlib import Path

import pennylane as qml
import pytest

from hqnn_forge import as_layer
from hqnn_forge.diagnostics import entangling_capability, expressibility

HERE = Path(__file__).parent
CIRCUITS = json.loads((HERE / "sim2019.json").read_text())["circuits"]
CASES = {f"{c['id']}-{r['n_layers']}": (c, r) for c in CIRCUITS for r in c["results"]}


def build(circuit, known):
    def ansatz(weights):
        angles = iter(weights)
        for name, wires in circuit["prefix"] + circuit["layer"] * known["n_layers"]:
            gate = getattr(qml, name)
            gate(*(next(angles) for _ in range(gate.num_params)), wires=wires)
        return qml.state()

    qnode = qml.QNode(ansatz, qml.device("default.qubit", wires=4))
    return as_layer(qnode, {"weights": known["n_params"]})


@pytest.mark.parametrize("case", CASES)
def test_scores_agree_with_the_paper_and_the_manual(case):
    circuit, known = CASES[case]
    layer = build(circuit, known)
    spread, entangling = expressibility(layer), entangling_capability(layer, 5000)
    deviation = known["expressibility_sd"]
    assert spread.expressibility == pytest.approx(known["expressibility_mean"], abs=4 * deviation)
    assert spread.expressibility == pytest.approx(
        known["published_expressibility"], abs=6 * deviation
    )
    assert spread.standard_error == pytest.approx(deviation, rel=0.7)
    assert entangling.entangling_capability == pytest.approx(
        known["meyer_wallach_mean"], abs=4 * entangling.standard_error + 1e-9
    )

    cells = (
        f"{spread.expressibility:.3f} ± {spread.standard_error:.3f} | "
        f"{known['published_expressibility']:.3f} | {abs(entangling.entangling_capability):.2f} |"
    )
    manual = (HERE.parent / "docs" / "expressibility.md").read_text(encoding="utf-8")
    assert cells in re.search(rf"^\| {circuit['id']} \|.*", manual, re.MULTILINE)[0]

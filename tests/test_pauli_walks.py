"""Pauli walks, held to simulation where that can run and to closed forms where it cannot."""

import math
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from matplotlib.figure import Figure

from bench.wide_circuits import brick_wall, z_of
from hqnn_forge import Report, _core, as_layer, diagnose
from hqnn_forge.diagnostics import (
    entangling_capability,
    format_sweep,
    gradient_decay,
    gradient_variance,
    gradient_variance_sweep,
)
from hqnn_forge.encoding import DataReuploadingLayer, IQPEncodingLayer, QuantumEncodingLayer

TRAINED = [qml.RX, qml.RY, qml.RZ, qml.CRX, qml.CRZ, qml.IsingZZ, qml.IsingXY, qml.PhaseShift]
TRAINED += [qml.ControlledPhaseShift, qml.SingleExcitation, qml.RY, qml.RX]
FIXED = [qml.CNOT, qml.CZ, qml.H, qml.S, qml.SX, qml.ECR, qml.SWAP, qml.CY, qml.T, qml.ISWAP]
COSTS = [
    lambda: qml.expval(qml.Z(0)),
    lambda: qml.expval(qml.X(0) @ qml.Z(1) - 0.5 * qml.Y(2) + 3 * qml.I(0)),
    lambda: qml.probs([0, 2]),
]


def generated(seed):
    rng = np.random.default_rng(seed)
    pool = TRAINED + FIXED
    kinds = [pool[i] for i in rng.integers(len(pool), size=9)]
    places = [rng.permutation(3).tolist() for _ in kinds]
    is_noisy, encodes_twice = rng.random(2) < 0.3
    cost, axis, factor = COSTS[rng.integers(3)], "XY"[rng.integers(2)], rng.choice([1, 1, 2, 0.5])

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation=axis)
        if encodes_twice:
            qml.AngleEmbedding(inputs.flip(-1), range(3), rotation="Z")
        for wire in range(3) if seed % 3 else ():  # which lets more circuits pass the check
            qml.Rot(*weights[12 + 3 * wire :][:3], wire)
        for i, (kind, wires) in enumerate(zip(kinds, places, strict=True)):
            kind(*[factor * weights[i]] * kind.num_params, wires=wires[: kind.num_wires])
            if is_noisy:
                qml.DepolarizingChannel(0.05, wires[0])
        for wire in range(3):
            qml.RY(weights[9 + wire], wire)
        return cost()

    device = qml.device("default.mixed" if is_noisy else "default.qubit", wires=3)
    return as_layer(qml.QNode(circuit, device), {"weights": 21}, n_features=3)


def check_agrees(layer, n_samples=20_000, **options):
    walked = gradient_variance(layer, method="walk", **options)
    simulated = gradient_variance(layer, n_samples, method="simulate", **options)
    assert (walked.method, simulated.method) == ("walk", "simulate")
    if walked.is_only_a_bound or simulated.total_variance < 1e-20:
        assert simulated.total_variance < 1.2 * walked.total_variance_bound + 1e-20
        return
    error = math.hypot(walked.total_variance_error, simulated.total_variance_error)
    assert abs(walked.total_variance - simulated.total_variance) < 4.5 * error
    assert (walked.per_parameter - simulated.per_parameter).abs().max() < 4.5 * error


ROWS = np.random.default_rng(0).normal(0.6, 0.5, size=(16, 3))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "restricted"},
        {"X": ROWS},
        {"init": "block_local", "X": ROWS},
        {"input_scale": 1},
    ],
    ids=lambda options: " and ".join(options),
)
def test_generated_circuits_agree_with_simulation_or_are_refused(options):
    refusals = []
    for seed in range(40):
        try:
            check_agrees(generated(seed), **options)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) < (39 if "init" in options else 30)
    assert all("interfere" in message for message in refusals)


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (QuantumEncodingLayer(5, 2), {}),
        (QuantumEncodingLayer(8, 3), {"init": "restricted", "input_scale": 0}),
        (QuantumEncodingLayer(4, 2), {"cost_fn": lambda outputs: outputs.mean()}),
        (QuantumEncodingLayer(3, 4), {"init": "block_local", "X": ROWS}),
        (DataReuploadingLayer(3, 3), {}),
        (DataReuploadingLayer(3, 3), {"X": ROWS}),
        (brick_wall(4, 3, noise=lambda wire: qml.BitFlip(0.1, wire)), {}),
        (brick_wall(4, 2, lambda: qml.probs([0, 1])), {"cost_fn": lambda p: p[0, 1] - p[0, 2]}),
    ],
)
def test_stock_circuits_agree_with_simulation(layer, options):
    check_agrees(layer, **options)


@pytest.mark.parametrize("layer", [QuantumEncodingLayer(5, 1), brick_wall(6, 2)])
def test_entanglement_agrees_with_simulation(layer):
    walked, simulated = (entangling_capability(layer, 4000, method=m) for m in ("walk", "auto"))
    error = math.hypot(walked.standard_error, simulated.standard_error)
    assert abs(walked.entangling_capability - simulated.entangling_capability) < 4 * error
    walked.plot(Figure().subplots())


def with_gate(gate):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3))
        gate(inputs, weights)
        qml.RY(weights[0], 0)
        return qml.expval(qml.Z(0))

    return as_layer(qml.QNode(circuit, qml.device("default.mixed", wires=3)), {"weights": 2})


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        (IQPEncodingLayer(3, 2), {}, "RZ on wires? .* interfere"),
        (with_gate(lambda x, w: qml.RX(w[0], 1)), {}, "RX on wire 1 shares its weight"),
        (with_gate(lambda x, w: qml.RX(w[1] * x[0], 0)), {}, "RX on wire 0 is not one drawn"),
        (with_gate(lambda x, w: qml.RX(w[1].relu(), 0)), {}, "RX on wire 0 is not one drawn"),
        (with_gate(lambda x, w: qml.Toffoli([2, 1, 0])), {}, "Toffoli on wires 2, 1, 0"),
        (with_gate(lambda x, w: qml.AmplitudeDamping(0.1, 0)), {}, "AmplitudeDamping on wire 0"),
        (brick_wall(3, 1), {"cost_fn": lambda out: out.square().sum()}, "linear"),
        (brick_wall(3, 1), {"init": torch.nn.init.normal_}, "init"),
    ],
)
def test_a_circuit_that_walks_would_get_wrong_is_refused(layer, options, message):
    with pytest.raises(ValueError, match=message):
        gradient_variance(layer, method="walk", **options)


def test_results_do_not_depend_on_threads_or_the_instruction_set(isa):
    layer = brick_wall(30, 4, z_of(15), lambda wire: qml.PhaseFlip(0.01, wire))
    found = gradient_variance(layer, method="walk", n_jobs=3).per_parameter
    _core.set_instruction_set("baseline")
    assert torch.equal(found, gradient_variance(layer, method="walk", n_jobs=1).per_parameter)


def cerezo(n, cost):
    def circuit(weights):
        for wire in range(n):
            qml.RX(weights[wire], wire)
        return qml.expval(cost)

    return as_layer(qml.QNode(circuit, qml.device("default.qubit", wires=n)), {"weights": n})


@pytest.mark.parametrize("n", [25, 300])
def test_the_local_and_global_costs_of_cerezo_et_al(n):
    local = gradient_variance(cerezo(n, qml.sum(*map(qml.Z, range(n))) / (2 * n)), method="walk")
    assert local.mean_variance == pytest.approx(1 / (8 * n**2), rel=0.03)
    found = gradient_variance(cerezo(n, qml.Projector([0] * n, range(n))))
    exact = n * (3 / 8) ** (n - 1) / 8
    assert found.is_only_a_bound == (n == 300)
    assert exact < 1.03 * found.total_variance_bound < 2.0**-n
    assert found.is_only_a_bound or found.total_variance == pytest.approx(exact, rel=0.04)


def test_a_deep_circuit_decays_as_in_mcclean_et_al_and_bounds_are_not_fitted():
    sweep = gradient_variance_sweep(QuantumEncodingLayer, [8, 10, 12, 60], [30], method="walk")
    assert [result.is_only_a_bound for result in sweep] == [False, False, False, True]
    assert gradient_decay(sweep) == gradient_decay(sweep[:3])
    assert 0.5 < gradient_decay(sweep)[0].factor < 0.6  # a half, times the growth of the weights
    assert "< " in format_sweep(sweep).splitlines()[-1]
    assert "upper bound" in sweep.plot(Figure().subplots()).get_legend_handles_labels()[1]


def test_a_report_at_a_width_that_nothing_simulates(tmp_path):
    report = diagnose(QuantumEncodingLayer(60, 3))
    assert [f["code"] for f in report.findings] == ["vanishing-gradients", "dead-weights"]
    assert report.to_dict()["skipped"]["quantum_fisher"] == "it is too wide to simulate"
    assert "Pauli walks" in str(report)
    assert "unused-inputs" in str(report).partition("Not checked")[2]
    for name in ("report.json", "report.html"):
        report.save(tmp_path / name)
    assert str(Report.load(tmp_path / "report.json")) == str(report)


def test_a_circuit_on_hardware_is_analysed_without_a_call_to_it():
    class Hardware(qml.devices.Device):
        name = "vendor.hardware"

        def execute(self, circuits, execution_config=None):
            pytest.fail("the device was used")

    rows, reports = np.random.default_rng(0).normal(size=(20, 3)), []
    for device in (Hardware(wires=3), None):
        torch.manual_seed(0)
        reports.append(diagnose(brick_wall(3, 2, device=device), rows, rows[:, 0] > 0).to_dict())
    for key in ("findings", "skipped", "gradient_variance", "fisher_information"):
        assert reports[0][key] == reports[1][key]
    assert any("Nothing was sent" in note for note in reports[0]["notes"])


def test_the_example_finds_the_plateau(tmp_path, monkeypatch):
    source = (Path(__file__).parents[1] / "examples/barren_plateaus.py").read_text()
    monkeypatch.chdir(tmp_path)
    exec(source.replace("[4, 6, 8, 12, 16, 32, 64, 156, 500]", "[4, 40]"), example := {})
    assert example["report"].findings[0]["code"] == "vanishing-gradients"
    assert "a 95% bound" in str(example["report"])
    assert (tmp_path / "barren_plateaus.png").exists()


@pytest.mark.parametrize("angle", [lambda x: x[0], lambda x: (x[0] - x[1]).relu()])
def test_a_weight_times_a_feature_that_is_nearly_always_zero_is_refused(angle):
    rows = np.zeros((200, 3))
    rows[7, 0] = rows[9, 1] = 1
    with pytest.raises(ValueError, match="not one drawn weight"):
        gradient_variance(with_gate(lambda x, w: qml.RX(w[1] * angle(x), 0)), method="walk", X=rows)


def test_every_term_of_a_wide_sum_adds_shot_noise():
    section = diagnose(cerezo(40, qml.sum(*map(qml.Z, range(40))) / 40)).to_dict()[
        "gradient_variance"
    ]
    assert section["shots_to_resolve"] == pytest.approx(2 * 40 / 0.5, rel=0.05)


def test_a_report_on_all_the_probabilities_of_a_wide_circuit_finds_the_plateau():
    report = diagnose(brick_wall(40, 1, qml.probs))
    assert report.findings[0]["code"] == "vanishing-gradients"

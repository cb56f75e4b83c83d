"""The rules for users' own models, and the cases that go wrong in plain PennyLane."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pennylane as qml
import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import as_layer, diagnostics, kernels
from hqnn_forge._engine import circuit_of
from own_circuits import FORMS, PLAIN, Form, bit_flips, ending_in, starting_with

X = uniform(3, 2)
OF_OUTPUTS = [
    diagnostics.dead_weights,
    diagnostics.gradient_variance,
    lambda layer: diagnostics.fisher_information_matrix(layer, X),
    lambda layer: kernels.tangent_kernel(layer, X),
]
OF_STATES = [
    diagnostics.expressibility,
    diagnostics.entangling_capability,
    diagnostics.frame_potential,
    diagnostics.quantum_fisher_matrix,
    lambda layer: kernels.quantum_kernel_matrix(X, layer),
]


def layer_at(circuit, wires, **values):
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=wires))
    tensors = {name: torch.tensor(value) for name, value in values.items()}
    return qml.qnn.TorchLayer(qnode, {name: t.shape for name, t in tensors.items()}, tensors)


def turns(inputs, w):
    for i in range(len(w)):
        qml.RY(inputs[i], i)
        qml.RY(w[i], i)
    return qml.expval(qml.Z(0))


def assert_figures(found, expected):
    assert_close(found, torch.tensor(expected, dtype=torch.float64), rtol=0, atol=5e-5)


def test_a_square_batch():
    kernel = kernels.tangent_kernel(layer_at(turns, 2, w=[0.0, 0.0]), [[0.3, 1.1], [0.7, 0.2]])
    assert_figures(kernel, [[0.0873, 0.1904], [0.1904, 0.4150]])


@pytest.mark.parametrize(
    "stored", [lambda a: a[..., ::-1].copy()[..., ::-1], lambda a: a.astype(">f8")]
)
@pytest.mark.parametrize(
    "measure",
    [
        kernels.tangent_kernel,
        lambda layer, data: kernels.quantum_kernel_matrix(data, layer),
        lambda layer, data: diagnostics.fisher_information_spectrum(layer, data),
        lambda layer, data: diagnostics.expressibility(layer, 3, inputs=data[0]).fidelities,
    ],
)
def test_reversed_and_big_endian_arrays(measure, stored):
    layer = layer_at(turns, 2, w=[0.2, 0.4])
    assert_close(measure(layer, stored(X.numpy())), measure(layer, X))


def test_weights_are_not_called_dead_from_zeros_alone():
    def circuit(inputs, w):
        if w.item() not in (0, 0.5):
            raise RuntimeError("not here")
        qml.RX(w[0], 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(RuntimeError, match="not here"):
        diagnostics.dead_weights(layer_at(circuit, 1, w=[0.5]))


def test_integer_inputs():
    kernel = kernels.tangent_kernel(layer_at(turns, 1, w=[0.5]), torch.tensor([[1], [2]]))
    assert_figures(kernel.diagonal(), [0.9950, 0.3582])


@pytest.mark.parametrize("tied", [False, True])
def test_a_weight_that_is_used_twice(tied):
    def circuit(inputs, a, b, **others):
        for angle in (a, others.get("again", a), b):
            qml.RY(angle, 0)
        return qml.probs(0)

    layer = layer_at(circuit, 1, a=0.3, b=0.4, **{"again": 0.0} if tied else {})
    if tied:
        layer.qnode_weights["again"] = layer._parameters["again"] = layer.a
    assert_figures(diagnostics.fisher_information_matrix(layer, [[0.0]]).matrix, [[4, 2], [2, 1]])
    assert_figures(diagnostics.quantum_fisher_matrix(layer).matrix, [[4, 2], [2, 1]])
    assert list(diagnostics.gradient_variance(layer).per_tensor) == ["a", "b"]


def test_weights_of_an_inner_qnode_are_dead():
    inner = qml.QNode(PLAIN, qml.device("default.qubit"))

    def circuit(inputs, weights):
        inner(inputs, weights)
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    layer = Form(circuit).layer()
    assert diagnostics.dead_weights(layer)["weights"].all()
    assert diagnostics.circuit_summary(layer).n_inert_params == 3
    assert diagnostics.gradient_variance(layer, 4).total_variance == 0


def test_frozen_tensors_are_measured_only_if_named_or_if_all_are():
    layer = FORMS["a frozen tensor"].layer()
    assert list(diagnostics.dead_weights(layer)) == ["first", "third"]
    assert diagnostics.fisher_information_matrix(layer, X, parameters=["second"]).trace > 0
    layer.requires_grad_(False)
    assert list(diagnostics.dead_weights(layer)) == ["first", "second", "third"]
    assert diagnostics.fisher_information_matrix(layer, X).n_params == 5


@pytest.mark.parametrize("measure", OF_OUTPUTS + OF_STATES)
def test_several_quantum_layers_are_named(measure):
    model = nn.ModuleDict({"left": Form(PLAIN).layer(), "right": Form(PLAIN).layer()})
    with pytest.raises(TypeError, match=r"left, right.*pass one"):
        measure(model)


@pytest.mark.parametrize(("before", "n_qubits"), [(nn.Linear(7, 4), 4), (nn.Tanh(), 2)])
def test_a_linear_layer_before_the_circuit_gives_its_width(before, n_qubits):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(len(inputs)))
        return PLAIN(inputs, weights)

    model = nn.Sequential(before, Form(circuit, None).layer(), nn.Linear(5, 1))
    assert diagnostics.circuit_summary(model).n_qubits == n_qubits
    assert diagnostics.expressibility(model, 2).n_qubits == n_qubits


@pytest.mark.parametrize(
    ("embed", "width"),
    [(qml.AngleEmbedding, 2), (partial(qml.AmplitudeEmbedding, normalize=True), 4)],
)
def test_an_embedding_on_some_of_the_wires_gives_its_width(embed, width):
    def circuit(inputs, w):
        embed(inputs, [0, 1])
        qml.RY(w, 0)
        return qml.expval(qml.Z(0))

    assert circuit_of(layer_at(circuit, 3, w=0.5)).n_features == width


def test_the_width_of_the_data_replaces_a_guess():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(len(inputs)))
        return PLAIN(inputs, weights)

    found = circuit_of(Form(circuit, None).layer())
    assert found.n_qubits == 2
    assert found.bind(uniform(3, 4)).states().shape == (3, 16)


@pytest.mark.parametrize(
    "measurement", [qml.sample, qml.counts, qml.state, lambda: qml.shadow_expval(qml.Z(0))]
)
def test_samples_and_states_have_no_gradient_but_the_circuit_has_a_state(measurement):
    layer = Form(ending_in(measurement), options={"shots": 10}).layer()
    for measure in OF_OUTPUTS:
        with pytest.raises(ValueError, match="states or samples"):
            measure(layer)
    exact = Form(PLAIN).layer()
    assert_close(*(diagnostics.frame_potential(each, 9).value for each in (layer, exact)))


@pytest.mark.parametrize("measure", [*OF_OUTPUTS, *OF_STATES, lambda layer: as_layer(layer)(X)])
def test_a_circuit_that_broadcasts_by_itself_is_refused(measure):
    with pytest.raises(ValueError, match="broadcasts RX over 3 values"):
        measure(Form(starting_with(lambda x, w: qml.RX(w, 0))).layer())


@pytest.mark.parametrize(
    "encode",
    [
        lambda x, w: qml.BasisEmbedding(x, [0, 1]),
        lambda x, w: qml.AmplitudeEmbedding(x, 0),
        lambda x, w: qml.RY(x[0].arccos(), 0),
    ],
)
def test_a_layer_that_refuses_random_inputs(encode):
    layer = Form(starting_with(encode)).layer()
    for measure in (diagnostics.gradient_variance, *OF_STATES[:3]):
        with pytest.raises(ValueError, match="does not take random inputs"):
            measure(layer, 20)
    assert 0 < diagnostics.frame_potential(layer, 20, inputs=[0, 1]).value < 1


@pytest.mark.parametrize("device", ["default.qutrit", "default.qutrit.mixed"])
def test_qutrits_have_gradients_but_no_qubit_states(device):
    def circuit(inputs, weights):
        qml.TRX(inputs[0] + weights[0], 0)
        qml.TRY(weights[1], 0, subspace=(1, 2))
        qml.TRZ(weights[2], 0)
        return qml.probs(0)

    layer = Form(circuit, device=device).layer().double()
    J = torch.stack([jacobian(partial(layer.qnode, x), layer.weights) for x in X]).flatten(1)
    assert_close(kernels.tangent_kernel(layer, X), J @ J.T)
    assert_close(as_layer(layer)(X), torch.stack([layer(x) for x in X]))
    assert diagnostics.dead_weights(layer)["weights"].tolist() == [False, False, True]
    for measure in OF_STATES:
        with pytest.raises(ValueError, match="needs qubits"):
            measure(layer)


def test_error_mitigation_has_outputs_but_no_one_state():
    mitigated = partial(
        qml.noise.mitigate_with_zne,
        scale_factors=[1, 3],
        folding=qml.noise.fold_global,
        extrapolate=qml.noise.richardson_extrapolate,
    )
    layer = Form(PLAIN, device="default.mixed", on_device=bit_flips, transform=mitigated).layer()
    assert_close(as_layer(layer)(X), torch.stack([layer(x) for x in X]))
    with pytest.raises(ValueError, match="run 2 circuits"):
        kernels.quantum_kernel_matrix(X, layer)


def test_a_shot_vector_is_stacked_and_counts_are_refused():
    layer = Form(PLAIN, options={"shots": [4000, 5000]}).layer()
    assert_close(as_layer(layer)(X), torch.stack([layer(x) for x in X], dim=1), rtol=0, atol=0.15)
    with pytest.raises(ValueError, match="counts are not a tensor"):
        as_layer(Form(ending_in(qml.counts), options={"shots": 5}).layer())(X)


def test_calls_from_several_threads():
    layer = FORMS["templates"].layer()
    model, fast = nn.Sequential(nn.Linear(2, 2), layer), as_layer(layer)
    calls = [
        lambda: diagnostics.fisher_information_spectrum(
            model, X, likelihood="gaussian", scope="model"
        ),
        lambda: diagnostics.gradient_variance(model, 9).total_variance,
        lambda: diagnostics.circuit_summary(model).depth,
        lambda: diagnostics.dead_weights(model),
        lambda: diagnostics.quantum_fisher_matrix(model).matrix,
        lambda: torch.autograd.grad(fast(X).sum(), fast.weights),
    ]
    expected = [call() for call in calls]
    with ThreadPoolExecutor(6) as pool:
        assert_close(list(pool.map(lambda call: call(), 30 * calls)), 30 * expected)
    assert model.training


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_tensors():
    def build(device):
        torch.manual_seed(0)
        scale = torch.tensor([0.5, 2.0], device=device)
        layer = Form(lambda inputs, weights: PLAIN(scale * inputs, weights)).layer()
        return nn.Sequential(nn.Linear(2, 2), as_layer(layer)).to(device, torch.float64)

    def results(model, data):
        return (
            kernels.tangent_kernel(model, data),
            kernels.quantum_kernel_matrix(data, model),
            diagnostics.fisher_information_matrix(model, data, likelihood="gaussian").matrix,
            diagnostics.gradient_variance(model).per_parameter,
            diagnostics.dead_weights(model),
        )

    on_cpu, on_gpu = build("cpu"), build("cuda")
    assert_close(results(on_gpu, X.cuda()), results(on_cpu, X))
    assert_close(on_gpu(X.cuda()), on_cpu(X).cuda())

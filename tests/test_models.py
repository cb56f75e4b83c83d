import copy
import inspect
import math
import pickle

import pandas as pd
import pytest
import torch
from torch import nn

from hqnn_forge import encoding
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier

X = torch.linspace(-1, 1, 20).reshape(4, 5)


@pytest.fixture(params=[HybridBinaryClassifier, ParallelHybridClassifier])
def cls(request):
    return request.param


@pytest.mark.parametrize(
    ("cls", "options", "expected"),
    [
        (HybridBinaryClassifier, {}, [-0.756480, -0.304791, -0.217565, -0.539358]),
        (HybridBinaryClassifier, {"init_seed": 7}, [-0.359793, -0.043813, -0.033524, -0.229977]),
        (
            HybridBinaryClassifier,
            {"init_strategy": "block_local"},
            [-0.758657, -0.290691, -0.246151, -0.508717],
        ),
        (ParallelHybridClassifier, {}, [-0.906755, -0.227794, -0.213451, -0.393835]),
    ],
)
def test_reference_logits(cls, options, expected):
    torch.manual_seed(1234)
    logits = cls(5, 3, 2, **options)(X)
    torch.testing.assert_close(logits, torch.tensor(expected)[:, None], rtol=0, atol=1e-5)


def test_state_dict_keys_in_construction_order():
    model = ParallelHybridClassifier(encoding_type="reuploading", trainable_input_scaling=True)
    assert list(model.state_dict()) == [
        *(f"classical_branch.{i}.{name}" for i in (0, 2) for name in ("weight", "bias")),
        "classical_encoder.0.weight",
        "classical_encoder.0.bias",
        "quantum_layer.qlayer.weights",
        "quantum_layer.qlayer.input_scaling",
        "head.weight",
        "head.bias",
    ]
    assert (model.quantum_layer.qlayer.input_scaling == 1).all()


@pytest.mark.parametrize(
    ("encoding_type", "layer_type"),
    [
        ("angle", encoding.QuantumEncodingLayer),
        ("iqp", encoding.IQPEncodingLayer),
        ("amplitude", encoding.AmplitudeEncodingLayer),
        ("reuploading", encoding.DataReuploadingLayer),
    ],
)
def test_every_encoding_trains_every_tensor(cls, encoding_type, layer_type):
    model = cls(5, 2, 2, encoding_type=encoding_type, init_seed=0)
    model(X).square().sum().backward()
    assert type(model.quantum_layer) is layer_type
    assert all(p.grad.abs().max() > 1e-6 for p in model.parameters())


@pytest.mark.parametrize(("n_qubits", "encoding_type"), [(5, "angle"), (3, "amplitude")])
def test_without_the_encoder_inputs_enter_the_circuit_unscaled(n_qubits, encoding_type):
    model = HybridBinaryClassifier(
        5, n_qubits, use_classical_encoder=False, encoding_type=encoding_type
    )
    assert isinstance(model.classical_encoder, nn.Identity)
    assert torch.equal(model(X), model.head(model.quantum_layer(X)))


def test_prediction_is_in_eval_mode_and_restores_each_mode(cls):
    model = cls(5, 3, dropout_p=0.5, readout_error=(0.2, 0.1))
    expected = torch.sigmoid(model.eval()(X))[:, 0].detach()
    model.train().head.eval()
    modes = [module.training for module in model.modules()]
    chances = model.predict_proba(X)

    assert torch.equal(chances, expected)
    assert not chances.requires_grad
    assert [module.training for module in model.modules()] == modes
    assert model.predict(X).dtype == torch.long
    assert model.predict(X, threshold=chances.max().item()).sum() == 1


def test_arrays_and_data_frames_are_inputs(cls):
    model = cls(5, 3)
    for rows in (X.double(), X.double().numpy(), X.tolist(), pd.DataFrame(X.numpy())):
        assert torch.equal(model(rows), model(X))
    with pytest.raises(ValueError, match="shape"):
        model(X[:, :4])
    with pytest.raises(ValueError, match="finite"):  # the encoder's tanh would hide it
        model(X.index_fill(1, torch.tensor(0), math.inf))


def test_published_shnn():
    model = HybridBinaryClassifier.published_shnn(init_seed=0)
    assert model.count_parameters() == 122
    assert model.quantum_layer.qlayer.weights.std().item() == pytest.approx(0.1, rel=0.3)
    model.head.requires_grad_(False)
    assert (model.count_parameters(), model.count_parameters(trainable_only=False)) == (120, 122)
    assert ParallelHybridClassifier.published_shnn(readout="all").head.in_features == 24


@pytest.mark.parametrize(
    ("options", "device", "method"),
    [
        ({}, "lightning.qubit", "adjoint"),
        ({"diff_method": "backprop"}, "auto", "backprop"),
        ({"shots": 10}, "auto", "auto"),
        ({"encoding_type": "amplitude"}, "auto", "auto"),
        ({"encoding_type": "amplitude", "device_name": "default.qubit"}, "default.qubit", "auto"),
    ],
)
def test_the_config_rebuilds_the_model(cls, options, device, method):
    model = cls(5, 3, init_seed=1, seed=2, **options)
    config = model.get_config()

    assert set(config) == set(inspect.signature(cls).parameters)
    assert (config["device_name"], config["diff_method"]) == (device, method)
    assert type(config["device_name"]) is str
    assert torch.equal(cls(**config)(X), model(X))
    config.clear()
    assert model.get_config()["init_seed"] == 1


def test_a_used_model_copies_and_pickles(cls):
    model = cls(5, 3)
    logits = model(X)
    assert torch.equal(copy.deepcopy(model)(X), logits)
    assert torch.equal(pickle.loads(pickle.dumps(model))(X), logits)


def test_init_seed_leaves_the_global_generator_alone_even_on_failure(cls):
    state = torch.get_rng_state()
    cls(init_seed=3)
    with pytest.raises(ValueError, match="entangler"):
        cls(init_seed=3, entangler="star")
    assert torch.equal(torch.get_rng_state(), state)


def test_a_custom_encoder_is_used_as_it_is(cls):
    custom = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    before = copy.deepcopy(custom.state_dict())
    model = cls(5, 3, classical_encoder=custom)

    assert model.classical_encoder[0] is custom
    assert custom.training
    torch.testing.assert_close(custom.state_dict(), before, rtol=0, atol=0)
    copied = model.get_config()["classical_encoder"]
    assert copied is not custom
    torch.testing.assert_close(copied.state_dict(), before, rtol=0, atol=0)

    seen = []
    model.quantum_layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(X)
    torch.testing.assert_close(seen[0], math.pi * custom(X).tanh())


def test_a_custom_encoder_that_squashes_its_output_warns(cls):
    with pytest.warns(UserWarning, match="squashed twice") as caught:
        cls(5, 3, classical_encoder=nn.Sequential(nn.Linear(5, 3), nn.Sequential(nn.Sigmoid())))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "options",
    [
        {"n_input_features": 0},
        {"n_qubits": 1},
        {"encoding_type": "basis"},
        {"init_strategy": "uniform"},
        {"encoder_activation": "relu"},
        {"dropout_p": 1.0},
        {"dropout_p": math.nan},
        {"init_std": 0, "init_strategy": "normal"},
        {"init_std": 0.2},
        {"embedding_rotation": "Y", "encoding_type": "iqp"},
        {"embedding_rotation": "Y", "encoding_type": "amplitude"},
        {"trainable_input_scaling": True},
        {"diff_method": "adjoint", "encoding_type": "amplitude"},
        {"encoding_type": "amplitude", "device_name": "lightning.qubit"},
        {"classical_encoder": nn.Linear(8, 7)},
        {"classical_encoder": nn.Linear(7, 8)},
        {"classical_encoder": nn.GRU(8, 8)},
        {"classical_encoder": nn.Linear(8, 8), "use_classical_encoder": False},
        {"encoder_activation": "sigmoid", "use_classical_encoder": False},
        {"n_input_features": 7, "use_classical_encoder": False},
        {"n_input_features": 257, "use_classical_encoder": False, "encoding_type": "amplitude"},
    ],
)
def test_bad_values_are_named(cls, options):
    name, value = next(iter(options.items()))
    with pytest.raises(ValueError, match=f"{name}|{value}"):
        cls(**options)


@pytest.mark.parametrize(
    "options", [{"classical_encoder": torch.tanh}, {"init_seed": 1.5}, {"seed": "1"}]
)
def test_bad_types_are_named(cls, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        cls(**options)


def test_the_classical_branch_needs_a_width():
    with pytest.raises(ValueError, match="classical_hidden_dim"):
        ParallelHybridClassifier(classical_hidden_dim=0)

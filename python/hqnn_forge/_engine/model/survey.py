"""Finds a model's circuits: by recording forward passes or, without data, among its modules."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from pennylane.qnn import TorchLayer
from torch import Tensor, nn

from hqnn_forge._engine.attributes import Setting
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import recording_gradients, undisturbed
from hqnn_forge._engine.trace.modes import leaves_in

from .calls import Call, LayerCall, Measuring, QNodeCall
from .circuit import Circuit, cached, unique_names
from .inputs import example_rows
from .layer import as_rows
from .layer_circuit import LayerCircuit, current_weights
from .observers import Origin, Origins
from .parameters import leaves_of
from .passes import Passes, only_inputs
from .qnode_circuit import QNodeCircuit
from .roles import Roles

MORE_ROWS = 61  # for a layer that only some rows reach
CHECKED_CALLS = 8  # of a circuit, at each end of a pass


def torch_layers(model: nn.Module) -> dict[str, TorchLayer]:
    return {n: m for n, m in model.named_modules() if isinstance(m, TorchLayer)}


def has_forward(module: nn.Module) -> bool:
    return type(module).forward is not nn.Module.forward or "forward" in vars(module)


def is_encoding_layer(module: nn.Module) -> bool:
    """Whether it has `qlayer` and `n_qubits`, and no `forward` that does more than run `qlayer`."""
    if not isinstance(module._modules.get("qlayer"), TorchLayer):
        return False
    if not isinstance(n_qubits := getattr(module, "n_qubits", None), int):
        return False
    is_ours = any(kind.__module__.startswith("hqnn_forge.") for kind in type(module).__mro__)
    if not has_forward(module) or (is_ours and len(module._modules) == 1):
        return True
    prepare = getattr(module, "prepare_inputs", lambda rows: rows)
    with undisturbed(module), torch.no_grad():
        for row in example_rows(getattr(module, "n_features", n_qubits)):
            rows = Passes(module, module).tensor(torch.stack([row, row.flip(0)]))
            try:
                prepared = prepare(rows.clone())
            except Exception:  # a layer may refuse a row in any way it likes
                continue
            found = only_inputs(module.forward, rows)
            return found is not None and torch.equal(found.double(), prepared.double())
    return True


def spread_rows(data: NDArray[Any], count: int, shift: int = 0) -> NDArray[Any]:
    """Rows from all over the data, repeated if there are too few."""
    return data[(np.arange(count) * max(len(data) // count, 1) + shift) % len(data)]


class Survey:
    """The circuits of one model.

    Attributes
    ----------
    sample
        The rows that were recorded; None without data.
    result, calls
        Of the pass over them, in which the circuits' outputs were made up.
    is_aligned
        Whether each call takes the whole batch, with one circuit for each row.
    n_calls
        The calls for a batch of one row, at most.
    row_bytes
        The memory that a pass makes for each row.
    """

    def __init__(self, module: nn.Module, passes: Passes) -> None:
        self._module, self._passes = module, passes
        self._formulas: dict[Hashable, Origin] = {}
        self._known: dict[Hashable, dict[Hashable, Circuit]] = {}
        self._roles: Roles | None = None
        self._has_bare_qnodes = False
        self.layers = torch_layers(module)
        self.sample: NDArray[Any] | None = None
        self.result: Any = None
        self.calls: list[Call] = []
        self.is_aligned, self.n_calls, self.row_bytes = True, 1, 0
        self.circuits: list[Circuit] = []

    @property
    def n_rows(self) -> int:
        return 0 if self.sample is None else len(self.sample)

    def list_layers(self) -> None:
        self.circuits = [
            self._of_layer(layer, current_weights(layer)) for layer in self.layers.values()
        ]
        self._name()

    def _of_layer(
        self, layer: TorchLayer, weights: Mapping[str, Tensor], settings: Sequence[Setting] = ()
    ) -> LayerCircuit:
        path = next((name for name, own in self.layers.items() if own is layer), "")
        parent = self._module.get_submodule(path.rpartition(".")[0])
        is_held = parent._modules.get("qlayer") is layer and is_encoding_layer(parent)

        def fed_features() -> int | None:
            calls = [call for calls, _ in self.guessed_passes for call in _calls_of(layer, calls)]
            widths = {as_rows(call.inputs).shape[1] for call in calls}
            return (
                widths.pop() if len(widths) == 1 and not hasattr(owner, "prepare_inputs") else None
            )

        owner = parent if is_held else layer
        return LayerCircuit(self._passes.module, owner, layer, weights, fed_features, settings)

    @cached
    def guessed_passes(self) -> list[tuple[list[Call], bool]]:
        """The calls for two made-up rows, and whether the pass ended, at each width of a `Linear`.

        One more than each width is tried too: if that passes as well, nothing is fixed.
        """
        sizes = {m.in_features for m in self._module.modules() if isinstance(m, nn.Linear)}
        found = []
        for size in sorted(sizes | {size + 1 for size in sizes}):
            handler = Measuring(simulates=False, is_survey=True)
            try:
                with undisturbed(self._passes.module), recording_gradients():
                    self._passes(self._passes.tensor(torch.ones(2, size)), handler)
            except Exception:  # at most one of these widths is the model's
                found.append((handler.calls, False))
            else:
                found.append((handler.calls, True))
        return found

    def guess_calls(self) -> bool:
        """Without data, count each layer's calls on made-up rows. False if some may be missed."""
        passes = [calls for calls, has_ended in self.guessed_passes if has_ended]
        n_seen = 0
        for circuit, layer in zip(self.circuits, self.layers.values(), strict=True):
            own = [_calls_of(layer, calls) for calls in passes]
            counts = {math.ceil(sum(call.n_rows for call in calls) / 2) for calls in own}
            circuit.calls_per_row = counts.pop() if len(counts) == 1 else None
            n_seen += sum(map(len, own))
        return bool(passes) and n_seen == sum(map(len, passes))

    def followed(
        self, X: NDArray[Any], values: Mapping[Tensor, Tensor]
    ) -> tuple[Tensor, dict[Circuit, list[Tensor]]]:
        """The model's result, and each circuit's weights and outputs that autograd follows."""
        result, calls = self.run(self._passes.tensor(X), True, values)
        found: dict[Circuit, list[Tensor]] = {circuit: [] for circuit in self.circuits}
        for call in calls:
            circuit = self.circuit_for(call)
            fed = [values.get(parameter, parameter) for parameter in circuit.fed_parameters]
            if trained := _with_gradient([*circuit.weights_in(call), *fed]):
                found[circuit.variants[0]] += trained + _with_gradient(call.outputs)
        tensors = [leaf.flatten().double() for leaf in leaves_in(result) if torch.is_tensor(leaf)]
        return torch.cat(tensors) if tensors else torch.zeros(0), found

    def run(
        self,
        rows: Tensor,
        simulates: bool,
        values: Mapping[Tensor, Tensor] | None = None,
        **options: Any,
    ) -> tuple[Any, list[Call]]:
        """One pass, with calls that `circuit_for` can place."""
        handler = Measuring(simulates, self.new_origins(), is_survey=True)
        return self._passes(rows, handler, values, **options), handler.calls

    def new_origins(self) -> Origins | None:
        """What a pass must run under, for `circuit_for` to place its calls."""
        return Origins(self._formulas) if self._has_bare_qnodes else None

    def record(self, name: str, data: NDArray[Any]) -> None:
        """Find the circuits that the model calls on a few rows of its data."""
        sizes = {*data.shape[1:], *(size for p in self._module.parameters() for size in p.shape)}
        with undisturbed(self._passes.module), recording_gradients():
            rows, self.result, calls = self._first_pass(name, data, _count_unlike(sizes))
            if batched := [c for c in calls if isinstance(c, QNodeCall) and c.n_rows > 1]:
                sizes |= {size for call in batched for size in _sizes_in(call)}
                rows, self.result, calls = self._first_pass(name, data, _count_unlike(sizes))
            if len(data) > len(rows) and not all(
                _calls_of(layer, calls) for layer in self.layers.values()
            ):
                rows = spread_rows(data, MORE_ROWS)
                self.result, calls = self.run(self._passes.tensor(rows), False)
            self.calls, self.row_bytes = calls, self._passes.n_bytes // len(rows)
            self._has_bare_qnodes = any(isinstance(call, QNodeCall) for call in calls)
            passes = []
            if self._has_bare_qnodes or any(call.settings for call in calls):
                # Twice, on other rows, to see what follows the data.
                others = spread_rows(data, len(rows), 1)
                passes = [self.run(self._passes.tensor(some), False)[1] for some in (rows, others)]
                bare = [[c for c in each if isinstance(c, QNodeCall)] for each in passes]
                calls, self._roles = passes[0], Roles(bare, len(rows))
        self._known, self.circuits, self.sample = {}, [], rows
        self.is_aligned = len(rows) > 1 and all(call.n_rows == len(rows) for call in calls)
        self.n_calls = math.ceil(
            sum(1 if c.n_rows % len(rows) == 0 else 1 / len(rows) for c in calls)
        )
        counts: Counter[Circuit] = Counter()
        for call in calls:
            counts[self.circuit_for(call).variants[0]] += call.n_rows
        self.circuits = list(counts)
        for circuit, n_runs in counts.items():
            circuit.calls_per_row = math.ceil(n_runs / len(rows))
        self._hand_out(passes)
        self._name()

    def _hand_out(self, passes: Sequence[Sequence[Call]]) -> None:
        """Tell each circuit what its calls in the passes have shown."""
        found: dict[Circuit, list[list[Call]]] = defaultdict(lambda: [[] for _ in passes])
        for number, calls in enumerate(passes):
            for call in calls:
                key, variant = self._keys(call)
                if circuit := self._known.get(key, {}).get(variant):
                    found[circuit][number].append(call)
        for circuit, own in found.items():
            ends = [c[:CHECKED_CALLS] + c[CHECKED_CALLS:][-CHECKED_CALLS:] for c in own]
            circuit.calls = [
                c for calls in ends for c in calls if c.settings or isinstance(c, QNodeCall)
            ]
            if isinstance(circuit, QNodeCircuit) and not circuit.weights and all(own):
                first, second = (_leaves_behind(calls[0]) for calls in own)
                circuit.fed_parameters = [leaf for leaf in first if leaf in second]

    def _first_pass(self, name: str, data: NDArray[Any], count: int) -> tuple[Any, Any, list[Call]]:
        """A few rows are tried, then one, then all; whole numbers as they came, then otherwise."""
        is_integer, errors = data.dtype.kind != "f", list[tuple[Exception, bool]]()
        batches = [spread_rows(data, count), data[:1]]
        if data.ndim > 1 and data.nbytes < 2**24:
            batches.append(data)
        for rows in batches:
            is_whole = is_integer or not (rows % 1).any()
            for keeps_integers in [is_integer, not is_integer][: 1 + is_whole]:
                self._passes.keeps_integers, handler = (
                    keeps_integers,
                    Measuring(False, is_survey=True),
                )
                try:
                    result = self._passes(self._passes.tensor(rows), handler)
                except (NotApplicableError, MemoryError):
                    raise
                except Exception as error:
                    errors.append((error, bool(handler.calls)))
                else:
                    return rows, result, handler.calls
        cause, reached_a_circuit = max(errors[:2], key=lambda error: error[1])
        if reached_a_circuit:  # so the fault is not in the data
            raise cause
        if not isinstance(cause, RuntimeError | ValueError | IndexError | TypeError):
            raise cause
        if data.ndim == 1:
            raise ValueError(
                f"{name} must have shape (n_rows >= 1, n_features), got {data.shape}, "
                f"as the model does not take one number for a row: {cause}"
            ) from cause
        hint = ""
        if isinstance(cause, TypeError | NotImplementedError):
            hint = "; if it is not called as model(X), pass forward=lambda model, X: ..."
        message = f"the model does not take {name} of shape {data.shape}: {cause}{hint}"
        raise ValueError(message) from cause

    def circuit_for(self, call: Call) -> Circuit:
        """The variant of a circuit that a call runs."""
        key, variant = self._keys(call)
        if key not in self._known and self.circuits:
            raise NotApplicableError("the model calls other circuits for other rows")
        variants = self._known.setdefault(key, {})
        if variant not in variants:
            variants[variant] = circuit = self._new_circuit(call)
            circuit.variants = next(iter(variants.values())).variants
            if len(variants) > 1:
                circuit.name = getattr(circuit.variants[0], "name", "")
                circuit.variants.append(circuit)
        return variants[variant]

    def _keys(self, call: Call) -> tuple[Hashable, Hashable]:
        if isinstance(call, LayerCall):
            return call.layer, call.inputs.shape[-1:]
        if self._roles is None or not self._has_bare_qnodes:
            raise NotApplicableError("the model calls a bare QNode for some rows only")
        assert isinstance(call, QNodeCall)
        return self._roles.keys(call)

    def _new_circuit(self, call: Call) -> Circuit:
        if isinstance(call, QNodeCall):
            assert self._roles is not None
            return QNodeCircuit(self._passes.module, call, self._roles)
        assert isinstance(call, LayerCall)
        circuit = self._of_layer(call.layer, call.weights, call.settings)
        circuit.qnode = call.qnode  # which a noise block may have rewritten
        circuit.note_inputs(as_rows(call.inputs))
        return circuit

    def _name(self) -> None:
        """By the attribute that holds each or by its function, and if need be by its weights."""
        holders = [c.torch_layer if isinstance(c, LayerCircuit) else c.qnode for c in self.circuits]
        paths = {id(layer): name for name, layer in self.layers.items()}
        if not all(id(holder) in paths for holder in holders):
            paths = {id(value): name for name, value in _held(self._module)} | paths
        stems = [
            paths.get(id(holder)) or getattr(circuit.qnode.func, "__name__", "circuit")
            for circuit, holder in zip(self.circuits, holders, strict=True)
        ]
        longer = [
            ".".join([stem, *self._parameter_names(circuit)[:1]]) if stems.count(stem) > 1 else stem
            for circuit, stem in zip(self.circuits, stems, strict=True)
        ]
        stems = [a if longer.count(a) == 1 else b for a, b in zip(longer, stems, strict=True)]
        for circuit, name in zip(self.circuits, unique_names(stems), strict=True):
            for variant in circuit.variants:
                variant.name = name

    def _parameter_names(self, circuit: Circuit) -> list[str]:
        if not isinstance(circuit, QNodeCircuit):
            return []
        leaves = {leaf for own in circuit.leaves.values() for leaf in own}
        return [name for name, parameter in self._module.named_parameters() if parameter in leaves]


def _count_unlike(sizes: set[int]) -> int:
    """A number of rows that no other axis has shows which axis of a value is the batch."""
    return next((count for count in (3, 5, 7, 11, 13) if count not in sizes), 17)


def _sizes_in(call: QNodeCall) -> set[int]:
    values = [*call.values, *call.recording.tape.get_parameters(trainable_only=False)]
    return {size for v in values if isinstance(v, Tensor | np.ndarray) for size in v.shape}


def _leaves_behind(call: Any) -> dict[Tensor, None]:
    """As an ordered set. Those that are made anew for each pass are the data."""
    return {leaf: None for value in _with_gradient(call.values) for leaf in leaves_of(value)}


def _with_gradient(values: Sequence[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor) and value.requires_grad]


def _calls_of(layer: TorchLayer, calls: Sequence[Call]) -> list[LayerCall]:
    return [call for call in calls if isinstance(call, LayerCall) and call.layer is layer]


def _held(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """The QNodes and layers in the modules' plain attributes, lists and dicts."""
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            items: Sequence[tuple[Any, Any]] = [(None, value)]
            if isinstance(value, dict | list | tuple) and name != "_modules":
                items = list(value.items() if isinstance(value, dict) else enumerate(value))
            for key, item in items:
                if isinstance(item, qml.QNode | TorchLayer):
                    parts = path, name, "" if key is None else str(key)
                    yield ".".join(filter(None, parts)), item

"""The circuit of a `TorchLayer`, which needs no data to be found."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from pennylane.qnn import TorchLayer
from torch import Tensor, nn

from hqnn_forge._engine.attributes import Setting
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import recording_gradients, undisturbed
from hqnn_forge._engine.trace.functions import RowFunction
from hqnn_forge._engine.trace.reading import Row, is_same_circuit
from hqnn_forge._engine.trace.rows import kept_circuit
from hqnn_forge._engine.trace.tapes import Recording, batch_size, record

from .accelerate import reads_by_rows
from .calls import LayerCall
from .circuit import Circuit, Example, Weights, cached, unique_names
from .inputs import example_rows
from .layer import EngineLayer, as_rows, input_name, layer_request, weights_of
from .observers import OuterTensors
from .parameters import leaves_of, pruning_masks

MAX_GUESSED_WIDTH = 64


def current_weights(layer: TorchLayer) -> dict[str, Tensor]:
    """As `weights_of`, but outside a call, where a pruned tensor may be out of date."""
    with recording_gradients():
        weights = weights_of(layer)
        if isinstance(layer, EngineLayer) and layer._buffers:
            masks = pruning_masks(layer)
            for name in weights:
                if (original := layer._parameters.get(f"{name}_orig")) in masks:
                    weights[name] = original * masks[original]
    return weights


class LayerCircuit(Circuit):
    """`fed_features` gives the width of the inputs that the model makes, if that is fixed."""

    layer: nn.Module

    def __init__(
        self,
        module: nn.Module,
        layer: nn.Module,
        torch_layer: TorchLayer,
        arguments: Mapping[str, Tensor],
        fed_features: Callable[[], int | None] = lambda: None,
        settings: Sequence[Setting] = (),
    ) -> None:
        super().__init__(module, torch_layer.qnode, input_name(torch_layer.qnode), settings)
        self.layer, self.torch_layer, self._fed_features = layer, torch_layer, fed_features
        self._arguments = arguments
        self._function = RowFunction.of_layer(self.qnode.func, self.input_name)
        if settings and not self._function.is_static:
            self._function = self._function.through(lambda row: record(self._as_in_forward, **row))
        stated = getattr(layer, "n_features", None) if self.input_name else 0
        self.stated_features = stated if isinstance(stated, int) else None
        self._width, self._given_row = self.stated_features, list[Tensor]()

    def _is_argument(self, name: str) -> bool:
        return name in self._arguments

    def inputs_of(self, call: LayerCall) -> Tensor:
        return as_rows(call.inputs).to("cpu", torch.float64)

    def weights_in(self, call: LayerCall) -> list[Any]:
        return list((self.weights | call.weights).values())

    def _repeats(self, call: LayerCall) -> bool:
        if self._function.is_static:
            return True
        twin = LayerCircuit(
            self.module, self.layer, self.torch_layer, self._arguments, settings=call.settings
        )
        twin.note_inputs(self.inputs_of(call))
        return is_same_circuit(*(c._weights.function(c._row_of(call)).tape for c in (self, twin)))

    def mixes_rows(self) -> bool:
        if self.input_name is None or reads_by_rows(self.torch_layer):
            return False
        example = self.data_rows[0] if self.has_data else next(example_rows(self.n_features))
        width = len(example)
        return any(self._mixes(n_rows, example) for n_rows in dict.fromkeys([max(width, 2), 2, 3]))

    def _mixes(self, n_rows: int, example: Tensor) -> bool:
        """A batch that PennyLane refuses, as it does most that it misreads, harms no one."""
        rows = torch.stack([example.roll(k) * (1 - k / (2 * n_rows)) for k in range(n_rows)])
        if self.has_data and len(distinct := self.data_rows.unique(dim=0)) >= n_rows:
            rows = distinct[:: len(distinct) // n_rows][:n_rows]
        generator = torch.Generator().manual_seed(0)
        weights = {
            name: 0.5 + torch.rand(value.shape, generator=generator, dtype=torch.float64)
            for name, value in self.weights.items()
        }
        arguments = {name: weights[name] for name in self._arguments}
        with undisturbed(self.module), torch.no_grad():
            try:
                batch = record(self._as_in_forward, **self._named(rows.clone(), arguments)).tape
                alone = [self.tape(row, self.weights | arguments) for row in (*rows[:3], rows[0])]
                if batch_size(batch) != n_rows:
                    return False
            except Exception:  # a function may refuse a batch in any way it likes
                return False
        if not is_same_circuit(alone[0], alone.pop()):  # it is random
            return False
        return not all(is_same_circuit(batch, tape, row) for row, tape in enumerate(alone))

    def check_width(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse data for the layer that it would silently read only part of."""
        if self.stated_features not in (None, 0, shape[1]):
            raise ValueError(
                f"{name} must have {self.stated_features} features, got {shape[1]} in shape {shape}"
            )

    def note_inputs(self, inputs: Tensor) -> None:
        if not hasattr(self.layer, "prepare_inputs"):
            self.note_features(inputs)

    def note_features(self, rows: Tensor) -> None:
        """Take the width of these rows, before `prepare`, unless the layer states another."""
        if self.stated_features is None and self._width != rows.shape[1]:
            self._width, self.is_width_guessed = rows.shape[1], False
            self._given_row = [rows[0].detach().to("cpu", torch.float64)]
            for found_at_another_width in ("_first_call", "_weights", "example"):
                vars(self).pop(found_at_another_width, None)

    @property
    def n_features(self) -> int:
        return self._first_call[0] if self._width is None else self._width

    @cached
    def _first_call(self) -> tuple[int, Recording, list[Tensor]]:
        """The width, a recording at that width, and the other tensors that the function read."""
        if self._width is None:
            self._width = self._fed_features()
        if self._width is not None:
            return self._first_accepted([self._width])
        usual = getattr(self.layer, "n_qubits", None)
        if isinstance(usual, int):
            widths = [usual, 2 ** min(usual, 20)]
        elif declared := self.qnode.device.wires:
            widths = [len(declared), 2 ** min(len(declared), 20)]
        else:
            widths = [len(self._first_accepted(range(1, MAX_GUESSED_WIDTH + 1))[1].tape.wires)]
        # An embedding takes fewer inputs than it has wires, so of those the widest is meant.
        widths += [*range(widths[0] - 1, 0, -1), *range(widths[0] + 1, MAX_GUESSED_WIDTH + 1)]
        found = self._first_accepted(widths)
        self._width, self.is_width_guessed = found[0], found[0] != usual
        return found

    def _trial_rows(self, width: int) -> Iterator[Tensor]:
        yield from example_rows(width)
        yield from self._given_row

    def _first_accepted(self, widths: Sequence[int]) -> tuple[int, Recording, list[Tensor]]:
        errors, outer = [], list[OuterTensors]()

        def build(row: Row) -> Recording:
            outer.append(OuterTensors(row.values()))
            return outer[-1].record(self._as_in_forward, **row)

        function = self._function.through(build)
        with undisturbed(self.layer), recording_gradients():
            weights = {n: w.detach().to("cpu", torch.float64) for n, w in self._arguments.items()}
            for width in widths:
                for candidate in self._trial_rows(width):
                    try:
                        row = self._named(self.prepare(candidate[None])[0], weights)
                        recording = function({name: value.clone() for name, value in row.items()})
                    except Exception as error:  # a layer may refuse a row in any way it likes
                        errors.append(error)
                    else:
                        return width, recording, outer[-1].found
        if isinstance(errors[0], NotApplicableError):
            raise errors[0]
        raise ValueError(
            f"the circuit fails on an input of width {widths[0]} ({errors[0]}); "
            "if that is not its width, give n_features to hqnn_forge.as_layer"
        ) from errors[0]

    def _kept_example(self) -> Example | None:
        """A static function need not be called for it, and reads no further weights."""
        wires = self.qnode.device.wires
        if not self._function.is_static or self._width is None or len(wires or ()) > 40:
            return None
        with torch.no_grad():
            row = self.prepare(torch.eye(1, self._width, dtype=torch.float64))
        if (kept := kept_circuit(layer_request(self.qnode, row, self._arguments))) is None:
            return None
        return Example(
            kept.returned, kept.plan.wires, bool(kept.plan.loaded), kept.plan.program.mixed
        )

    def _find_example(self) -> Example:
        return self._kept_example() or Example.of(self._first_call[1])

    def _find_weights(self) -> Weights:
        first_names = {id(value): name for name, value in reversed([*self._arguments.items()])}
        sources = {name: first_names[id(value)] for name, value in self._arguments.items()}
        tensors = {name: self._arguments[name] for name in sources.values()}
        reads = [] if self._function.is_built_in or self._kept_example() else self._first_call[2]
        read = {i: tensor for i, tensor in enumerate(reads) if leaves_of(tensor)}
        names = {i: first_names[id(t)] for i, t in read.items() if id(t) in first_names}
        new = [i for i in read if i not in names]
        stems = [*tensors, *(parameter_name(self.module, read[i]) for i in new)]
        for i, name in zip(new, list(unique_names(stems))[len(tensors) :], strict=True):
            names[i], tensors[name] = name, read[i]

        def build(row: Row) -> Recording:
            own: dict[str, Any] = {name: row[source] for name, source in sources.items()}
            if self.input_name:
                own[self.input_name] = row[self.input_name]
            stand_ins = {position: row[name] for position, name in names.items()}
            return OuterTensors(row.values(), reads, stand_ins).record(self._as_in_forward, **own)

        function = self._function
        if read or len(tensors) < len(self._arguments):
            function = function.through(build)
        return Weights(tensors, {name: leaves_of(t) for name, t in tensors.items()}, function)


def parameter_name(module: nn.Module, tensor: Tensor) -> str:
    """The model's name for the parameter that a tensor is, or is first computed from."""
    names: dict[Tensor, str] = {parameter: name for name, parameter in module.named_parameters()}
    return next((names[leaf] for leaf in leaves_of(tensor) if leaf in names), "tensor")

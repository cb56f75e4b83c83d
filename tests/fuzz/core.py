"""Calls of every binding. Most arguments are sound, so that a call gets past the first check."""

import numpy as np

from hqnn_forge import _core

REFUSALS = (ValueError, TypeError, IndexError, RuntimeError, MemoryError)
SIZES = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 130)
HARD_NUMBERS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e-300, 1e300, 1.7e308, -1.7e308)
HARD_COUNTS = (-1, 0, 1, 2, 63, 64, 2**31, 2**62, 2**63, 2**64 - 1, 2**64, None, 0.5)
# Gates, with their numbers of wires and angles.
GATES = {"RX": (1, 1), "RZ": (1, 1), "Rot": (1, 3), "PhaseShift": (1, 1), "CNOT": (2, 0)}
GATES |= {"CZ": (2, 0), "IsingXY": (2, 1), "CRY": (2, 1), "Toffoli": (3, 0), "MultiRZ": (3, 1)}
GATES |= {"DoubleExcitation": (4, 1), "Unitary": (1, 0), "Channel": (2, 0)}


class Source:
    """Draws arguments, and spoils a share of them that differs from seed to seed."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.spoiled_share = self.pick([0, 0.02, 0.1, 0.3])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def spoils(self):
        return self.rng.random() < self.spoiled_share

    def count(self, sound):
        return self.pick(HARD_COUNTS) if self.spoils() else int(sound)

    def below(self, limit):
        return self.count(self.rng.integers(max(limit, 1)))

    def number(self):
        return self.pick(HARD_NUMBERS) if self.spoils() else self.rng.normal()

    def size(self, sound):
        return self.pick(SIZES[:8]) if self.spoils() else sound

    def numbers(self, length):
        return [self.number() for _ in range(self.size(length))]

    def array(self, *shape, dtype=np.float64):
        shape = [self.size(length) for length in shape]
        if self.spoils():
            shape = self.pick([shape[1:], [*shape, 1], [*shape, 0]])
        values = np.array(self.rng.normal(size=shape))
        if values.size and self.spoils():
            where = self.pick([0, -1, slice(None), slice(None, None, 3)])
            values.flat[where] = self.pick(HARD_NUMBERS)
        if self.spoils():
            dtype = self.pick([np.float16, np.float32, ">f8", np.int8, np.complex128, object])
        with np.errstate(all="ignore"):
            return self.laid_out(values.astype(dtype))

    def labels(self, length):
        n_values = 256 if self.spoils() else self.pick([1, 2, 2, 2])
        return self.laid_out(
            self.rng.integers(n_values, size=self.size(length), dtype="u1").view(bool)
        )

    def laid_out(self, values):
        if not (values.ndim and values.size and values.dtype != object and self.spoils()):
            return values
        packed = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
        packed["value"] = values
        layouts = [
            np.asfortranarray(values),
            values[::-1],
            values.repeat(2, axis=-1)[..., ::2],
            np.broadcast_to(values[:1], values.shape),
            np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape),  # read-only
            np.ndarray(values.shape, values.dtype, bytearray(b"." + values.tobytes()), offset=1),
            packed["value"],
        ]
        return self.pick(layouts)

    def groups(self, n_rows, widths):
        return [self.array(n_rows, w, dtype=self.pick([np.float32, np.float64])) for w in widths]

    def widths(self):
        return [self.pick(SIZES[:13]) for _ in range(self.size(self.pick([1, 1, 2])))]


def meyer_wallach(s):
    _core.meyer_wallach(s.array(s.pick(SIZES[:8]), 2 ** s.pick(range(13)), dtype=complex))


def add_gram(s):
    rows, cols, depth = (s.pick(SIZES) for _ in range(3))
    right = s.pick([None, s.array(cols, depth)])
    kernel = s.array(rows, rows if right is None else cols)
    _core.add_gram(kernel, kernel if s.spoils() else s.array(rows, depth), right, s.number())


def fidelities(s):
    rows, cols, length = (s.pick(SIZES) for _ in range(3))
    right = s.pick([None, s.array(cols, length, dtype=complex)])
    kernel = s.array(rows, rows if right is None else cols)
    _core.fidelities(kernel, s.array(rows, length, dtype=complex), right)


def centred_products(s):
    size = s.pick(SIZES)
    _core.centred_products(s.array(size, size), s.array(size))


def summaries(s):
    widths, parts = s.widths(), []
    for n_rows in (s.pick(SIZES), s.pick(SIZES)):
        groups = s.groups(n_rows, widths)
        parts.append(_core.summarise(groups, s.pick([None, s.labels(n_rows)]), s.count(0)))
    state = list(parts[1].__getstate__())
    if s.spoils():
        field = s.pick(range(len(state)))
        state[field] = s.pick([*HARD_COUNTS, b"", state[3][8:], state[7] * 2, [0, 0], [1, 2**63]])
    restored = _core.Summary.__new__(_core.Summary)
    restored.__setstate__(tuple(state))
    summary = s.pick([restored, parts[0].merged(restored)])
    for name in ("fisher_ratio", "effective_rank", "distance_scales", "rms_distances"):
        getattr(summary, name)()
    summary.distance_factor()
    summary.measures(s.number(), s.number())


def distances(s):
    widths, n_rows, n_others = s.widths(), s.pick(SIZES), s.pick(SIZES)
    groups, labels, scales = s.groups(n_rows, widths), s.labels(n_rows), s.numbers(sum(widths))
    others = s.groups(n_others, widths), s.labels(n_others)
    pairs = [s.laid_out(s.rng.integers(-s.spoils(), n_rows + 1, s.size(3))) for _ in range(2)]
    function, *arguments = s.pick(
        [
            (_core.distance_sums, groups, labels, scales),
            (_core.cross_distance_sums, groups, labels, *others, scales),
            (_core.paired_distances, groups, *pairs, scales),
            (_core.pairwise_distances, groups, labels, None),
            (_core.check_finite, groups, s.count(0)),
            (_core.check_feature_shape, s.count(n_rows), s.count(1), s.count(2)),
        ]
    )
    function(*arguments)


def inert_gates(s):
    n_wires = s.pick(range(2, 6))
    gates = [
        (
            s.pick(list(_core.GateKind)),
            [s.count(w) for w in s.rng.permutation(n_wires)[: s.size(2)]],
        )
        for _ in range(s.pick(SIZES[:8]))
    ]
    _core.inert_gates(gates, [s.pick(list(_core.Content)) for _ in range(s.size(n_wires))])


def rydberg(s):
    size = 2 ** s.pick(range(2, 6))
    series = s.array(s.pick(range(4)), size), s.number(), s.numbers(s.pick(range(2, 7)))
    _core.rydberg_pure(*series)
    _core.rydberg_dephased(*series, s.array(size, size), s.pick(range(4)))


def program(s):
    mixed = s.pick([False, True])
    n_qubits = s.pick([2, 4, 6, 16] if mixed else [1, 2, 3, 4, 5, 9, 15])
    n_slots, n_rows = s.pick(range(1, 4)), s.pick(SIZES[: 12 if n_qubits < 9 else 4])

    def gate():
        usable = [name for name, (n_wires, _) in GATES.items() if n_wires <= n_qubits]
        name = s.pick([name for name in usable if mixed or name != "Channel"])
        n_wires, n_angles = GATES[name]
        wires = [s.count(wire) for wire in s.rng.permutation(n_qubits)[: s.size(n_wires)]]
        has_matrix = (name in ("Unitary", "Channel")) ^ s.spoils()
        matrix = s.array(4**n_wires, dtype=complex) if has_matrix else None
        if name == "Channel" and s.pick([False, True]):  # which Lightning applies in three steps
            matrix = np.diag([1, 0.9, 0.9, 1 + 0j])
        slots = [s.below(n_slots) for _ in range(s.size(n_angles))]
        return name, wires, n_angles == 1 and s.pick([False, True]), matrix, slots

    gates = [gate() for _ in range(s.pick([0, 1, 3, 12]))]
    compiled = _core.Program(s.count(n_qubits), mixed, s.count(n_slots), gates)
    n_own, length = n_slots, 2**n_qubits
    for _ in range(s.pick([0, 0, 1, 2])):
        compiled = compiled.along([s.below(n_own)])
        n_slots, length = n_slots + 1, 2 * length

    n_words, n_seeds, n_targets = (s.pick(range(4)) for _ in range(3))
    words = [(s.below(2**n_qubits), s.below(2**n_qubits)) for _ in range(n_words)]
    targets = [s.count(s.pick(range(-1, n_targets))) for _ in range(s.size(n_own))]
    targets = np.array(targets + [-1] * (n_slots - n_own))
    given = (
        s.count(n_rows),
        [s.array(n_rows, 2), s.array(1, 2)],
        np.array([(s.below(2), s.below(2)) for _ in range(s.size(n_slots))]),
        s.pick([None, s.array(s.pick([1, n_rows]), length, dtype=complex)]),
    )
    adjoint = {"targets": targets, "jacobian": s.array(n_rows, n_seeds, n_targets)}
    if given[3] is not None or s.spoils():
        adjoint["initial_bras"] = s.array(n_rows, n_seeds, length, dtype=complex)
    states = {"states": s.array(n_rows, length, dtype=complex)}
    values = {"words": words, "values": s.array(n_rows, n_words)}
    forward, derivatives = s.pick(
        [
            (values, {"seeds": s.array(s.pick([1, n_rows]), n_seeds, n_words)}),
            (states, {"bras": s.array(n_rows, n_seeds, length, dtype=complex)}),
        ]
    )
    saved = compiled.run(*given, **forward, targets=targets, saves=True)
    compiled.run(*given, **forward, **derivatives, **adjoint, saved=s.pick([saved, None]))
    tangents = s.array(n_targets, n_rows, length, dtype=complex)
    compiled.run(*given, **states, targets=targets, tangents=tangents)


def settings(s):
    try:
        _core.set_thread_count(s.count(3))
        _core.set_instruction_set(s.pick([_core.instruction_set(), "", "\0", "é" * 1000, None]))
    finally:
        _core.set_thread_count(0)


TARGETS = [
    meyer_wallach,
    add_gram,
    fidelities,
    centred_products,
    summaries,
    distances,
    inert_gates,
    rydberg,
    program,
    settings,
]


def attempt(target, seed):
    """Whether the call was accepted. Anything but a result or a refusal is a fault."""
    try:
        target(Source(seed))
    except REFUSALS:
        return False
    return True

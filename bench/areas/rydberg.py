"""The Rydberg feature map beside QuTiP's master-equation solver, at equal accuracy.

For each case both sides get the cheapest setting that brings every feature within the stated
error of a tight QuTiP solution: the fewest steps for us, the loosest tolerance for QuTiP.
"""

import itertools
from functools import partial

import numpy as np
import qutip

from bench.harness import Case, Rival
from hqnn_forge.rydberg import DEFAULT_C6, AtomRegister, PulseEncoding, RydbergFeatureMap

OMEGA = 4 * np.pi
SPACING = AtomRegister.blockade_radius(DEFAULT_C6, OMEGA)
STEPS = [round(10 * 1.25**k) for k in range(30)]
TOLERANCES = [10 ** (-k / 2) for k in range(4, 22)]


def ours(X, gamma, n_steps):
    register, pulse = (
        AtomRegister.chain(X.shape[1], SPACING),
        PulseEncoding(X.shape[1], omega=OMEGA),
    )
    feature_map = RydbergFeatureMap(register, pulse, c6=DEFAULT_C6, gamma=gamma, n_steps=n_steps)
    return feature_map.transform(X).numpy()


def mesolve(X, gamma, method):
    """A function from a tolerance to the features. What the rows share is built outside it."""
    atoms = range(X.shape[1])
    dims = [2 for _ in atoms]
    numbers = [qutip.expand_operator(qutip.num(2), dims, i).to("CSR") for i in atoms]
    shared = sum(OMEGA / 2 * qutip.expand_operator(qutip.sigmax(), dims, i) for i in atoms)
    for i, j in itertools.combinations(atoms, 2):
        shared += DEFAULT_C6 / (SPACING * (j - i)) ** 6 * numbers[i] * numbers[j]
    start, bits = qutip.basis(dims), np.array([n.diag() for n in numbers])
    if gamma:
        shared = qutip.liouvillian(shared, [gamma**0.5 * n for n in numbers]).to("CSR")

    def run(tolerance):
        options = {"method": method, "atol": tolerance / 100, "rtol": tolerance, "nsteps": 10**6}
        features = []
        for detunings in 3**0.5 * OMEGA / (1 + np.exp(-X)):
            H = qutip.qdiags(-detunings @ bits, dims=[dims, dims], dtype="CSR")
            generator = shared + (qutip.liouvillian(H) if gamma else H)
            state = qutip.mesolve(generator, start, [0, np.pi / OMEGA], options=options).final_state
            features.append(bits @ (state.diag().real if gamma else abs(state.full()[:, 0]) ** 2))
        return np.array(features)

    return run


def cheapest(run, settings, exact, error):
    return next(s for s in settings if np.abs(run(s) - exact).max() < error)


def case(n_atoms, n_rows, gamma, error):
    X = np.random.default_rng(0).normal(size=(n_rows, n_atoms))
    few = X[: max(1, n_rows // 20)]
    exact = mesolve(few, gamma, "vern9")(error / 1000)
    n_steps = cheapest(partial(ours, few, gamma), STEPS, exact, error)
    ways = {}
    for method in ("adams", "vern7"):
        solve = mesolve(few, gamma, method)
        ways[f"QuTiP mesolve, {method}"] = partial(solve, cheapest(solve, TOLERANCES, exact, error))
    return Case(
        f"`RydbergFeatureMap`, {n_atoms} atoms, {n_rows} rows, "
        f"γ = {gamma / OMEGA:g} Ω, within {error:.0e}",
        partial(ours, X, gamma, n_steps),
        [Rival(ways, goal=2, share=len(few) / n_rows)],
        {"rtol": 0, "atol": 2 * error},
    )


def cases():
    yield case(4, 100, 0, 1e-8)
    yield case(10, 100, 0, 1e-8)
    yield case(4, 100, OMEGA, 1e-4)
    yield case(4, 100, OMEGA, 1e-6)
    yield case(6, 20, OMEGA, 1e-4)

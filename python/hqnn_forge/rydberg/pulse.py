"""How data sets the laser pulse."""

import math
from typing import Any

from torch import Tensor

from hqnn_forge._checks import check_count, check_quantity
from hqnn_forge._tensors import real_rows


class PulseEncoding:
    """A constant drive on all atoms, and for atom ``i`` the detuning ``delta_max · sigmoid(x_i)``.

    Parameters
    ----------
    n_features : int
        The number of inputs, one for each atom.
    omega : float
        The Rabi frequency Ω, in rad/µs.
    t : float, optional
        The pulse's length in µs. The default, π/Ω, fully excites a lone atom on resonance.
    delta_max : float, optional
        The largest detuning, in rad/µs. The default, √3·Ω, brings that atom back to state 0, so
        that its excitation falls steadily from 1 to 0 as its input grows.
    """

    def __init__(
        self,
        n_features: int,
        *,
        omega: float,
        t: float | None = None,
        delta_max: float | None = None,
    ) -> None:
        self._n_features = check_count("n_features", n_features)
        self._omega = check_quantity("omega", omega, above=0)
        self._t = check_quantity("t", math.pi / self._omega if t is None else t, minimum=0)
        self._delta_max = check_quantity(
            "delta_max", math.sqrt(3) * self._omega if delta_max is None else delta_max
        )

    @property
    def n_features(self) -> int:
        return self._n_features

    @property
    def omega(self) -> float:
        return self._omega

    @property
    def t(self) -> float:
        return self._t

    @property
    def delta_max(self) -> float:
        return self._delta_max

    def detunings(self, X: Any) -> Tensor:
        """The float64 detunings for `X`, both of shape (M, n_features)."""
        return self._delta_max * real_rows("X", X, self._n_features).sigmoid()

    def get_config(self) -> dict[str, Any]:
        """The arguments that rebuild this encoding."""
        return {name: getattr(self, name) for name in ("n_features", "omega", "t", "delta_max")}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_config().items())
        return f"PulseEncoding({arguments})"

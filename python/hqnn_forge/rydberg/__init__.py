"""A fixed feature map on an array of Rydberg atoms. Units: µm, µs and rad/µs, with ħ = 1."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

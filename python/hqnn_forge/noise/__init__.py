"""Noise channels for a model's circuit, to measure it or to train it under noise."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

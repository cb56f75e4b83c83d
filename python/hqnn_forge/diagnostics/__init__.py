"""What a circuit costs, whether it trains, how expressive it is, and what it separates."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

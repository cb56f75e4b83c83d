"""The drawing behind each result's ``plot`` method, and behind reports.

A function draws on the axes that it is given and returns them. Only `axes`, when asked for new
ones, uses pyplot, so that the figure shows in a notebook and with ``plt.show()``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Axes to draw on, the plots' colours, and figures as SVG."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d55e00", "#6b7280"
INK = "#111827"
SIZE = (5.2, 3.2)
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For text with a user's names in it, where a dollar sign is no formula."""

_PAGE_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "svg.fonttype": "none",  # the browser's fonts cover more scripts than Matplotlib's
    "svg.hashsalt": "hqnn-forge",  # the same report gives the same file
}


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes or None, got {type(ax).__name__}")
    return ax


def svg(draw: Callable[[Axes], object], size: tuple[float, float] = SIZE) -> bytes:
    """What `draw` puts on new axes. Neither pyplot nor the user's settings play a part."""
    stream = io.BytesIO()
    with style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return stream.getvalue()

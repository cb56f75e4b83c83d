"""A circuit diagram that shows which angles are trained, and which of them in vain."""

from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Patch, Rectangle

from hqnn_forge._text import Record, printable

from .canvas import GREY, INK, PLAIN, RED, axes

MAX_COLUMNS = 36
_INCHES = 0.42  # between columns, and between wires
_HALF = 0.4  # of a box's width
_KINDS = {
    "-": ("#e5e7eb", "input or fixed"),
    "w": ("#a9d3ee", "live weight"),
    "d": (RED, "dead weight"),
}
_SHORT = {
    "Hadamard": "H",
    "PhaseShift": "P",
    "MultiRZ": "ZZ",
    "MidMeasureMP": "M",
    "StatePrep": "ψ",
    "AmplitudeEmbedding": "ψ",
}


def size(diagram: Record) -> tuple[float, float]:
    """The figure size, in inches, at which the gates' names fit."""
    n_columns = _placed(diagram)[1]
    return max(_INCHES * n_columns + 1.4, 5.2), _INCHES * len(diagram["wires"]) + 0.8


def plot_circuit(diagram: Record, ax: Axes | None = None) -> Axes:
    """Draw a `Wiring.diagram`. A gate's box has a stripe for each of its angles."""
    ax = axes(ax, size(diagram))
    placed, n_columns = _placed(diagram)
    rows = range(len(diagram["wires"]))
    ax.hlines(rows, -0.8, n_columns, color=GREY, linewidth=0.8, zorder=0)
    boxes = [box for column, gate in placed for box in _gate(ax, column, gate)]
    ax.add_collection(PatchCollection(boxes, match_original=True, zorder=2))
    measured = diagram["measured"]
    ax.plot([n_columns] * len(measured), measured, "D", color=INK, markersize=5, label="measured")
    ax.set(xlim=(-0.8, n_columns + 0.4), ylim=(len(rows) - 0.5, -0.5), xticks=[])
    ax.set_yticks(rows, [_shortened(printable(wire), 12) for wire in diagram["wires"]], **PLAIN)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)

    title = f"{diagram['n_dead']:,} of {diagram['n_weights']:,} weights dead"
    if n_hidden := diagram["n_earlier_gates"] + len(diagram["gates"]) - len(placed):
        title += f"; {n_hidden:,} earlier gates are not shown"
    if n_wires := diagram.get("n_other_wires"):
        title += f"; {n_wires:,} other wires are not shown"
    ax.set_title(title, loc="left", fontsize=9)
    keys = [Patch(facecolor=colour, label=label) for colour, label in _KINDS.values()]
    ax.legend(
        handles=[*keys, *ax.get_legend_handles_labels()[0]],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        ncols=4,
        frameon=False,
        fontsize=8,
        borderpad=0,
        handlelength=1.2,
    )
    return ax


def _placed(diagram: Record) -> tuple[list[tuple[int, Record]], int]:
    """The gates of the last columns, each with its own, and the number of those columns."""
    free, placed = [0] * len(diagram["wires"]), []
    for gate in diagram["gates"]:
        span = slice(min(gate["wires"]), max(gate["wires"]) + 1)
        column = max(free[span])
        free[span] = [column + 1] * (span.stop - span.start)
        placed.append((column, gate))
    first = max(max(free, default=0) - MAX_COLUMNS, 0)
    shown = [(column - first, gate) for column, gate in placed if column >= first]
    return shown, max(free, default=0) - first


def _gate(ax: Axes, column: int, gate: Record) -> list[Rectangle]:
    """Draws a gate's lines and letters, and returns its boxes, which are drawn together."""
    name, wires = gate["name"], gate["wires"]
    if len(wires) > 1:
        ax.plot([column] * 2, [min(wires), max(wires)], color=INK, linewidth=1, zorder=1)
    if n_controls := gate["n_controls"]:
        n_dots = n_controls + (name == "PauliZ")  # a controlled Z has no target
        ax.plot([column] * n_dots, wires[:n_dots], "o", color=INK, markersize=5)
        wires = wires[n_dots:]
        if name == "PauliX":
            ax.plot(column, wires[0], "o", color=INK, markerfacecolor="white", markersize=10)
            ax.plot(column, wires[0], "+", color=INK, markersize=10)
            return []
    label = _SHORT.get(name, name.removeprefix("Pauli").removeprefix("Ising"))
    label = _shortened(printable(label), 4)
    angles, boxes = gate["angles"] or "-", []
    width = 2 * _HALF / len(angles)
    for wire in wires:
        ax.text(column, wire, label, ha="center", va="center", size=7.5, **PLAIN)
        for place, kind in enumerate(angles):
            corner = (column - _HALF + place * width, wire - 0.3)
            boxes.append(Rectangle(corner, width, 0.6, facecolor=_KINDS[kind][0]))
        boxes.append(
            Rectangle(
                (column - _HALF, wire - 0.3),
                2 * _HALF,
                0.6,
                fill=False,
                edgecolor=GREY,
                linewidth=0.6,
            )
        )
    return boxes


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"

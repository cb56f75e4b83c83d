"""Each row's speed-up over its fastest alternative, by area."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench import tables

GOAL = 2
EDGE = 1000  # larger speed-ups are drawn here
STYLES = {
    False: {"label": "meets its goal", "color": "#1f6fb2", "marker": "o"},
    True: {"label": "misses its goal", "color": "#d9541e", "marker": "X"},
}


def draw(records, file):
    points = {}
    for area, record in records.items():
        pairs = [(row, row["rivals"][0]) for row in record["rows"].values() if row["rivals"]]
        if own := [(tables.gain(*pair), tables.misses(*pair)) for pair in pairs if pair[1]["goal"]]:
            points[tables.title(area)] = np.array(own).T
    areas = sorted(points, key=lambda area: np.median(points[area][0]))

    figure = Figure(figsize=(8, 1.4 + 0.34 * len(areas)), layout="constrained")
    axes = figure.subplots()
    gains, missed = np.hstack([points[area] for area in areas])
    gains = gains.clip(max=EDGE)
    counts = [points[area].shape[1] for area in areas]
    # Rows of one area take turns at three heights, so that close dots stay apart.
    heights = np.repeat(range(len(areas)), counts) + 0.17 * (np.arange(len(gains)) % 3 - 1)
    for kind, style in STYLES.items():
        axes.scatter(gains[missed == kind], heights[missed == kind], 34, lw=0, alpha=0.85, **style)
    axes.axvline(1, color="0.6", lw=1, label="as fast")
    axes.axvline(GOAL, color="0.15", lw=1, ls="--", label=f"the usual goal, {GOAL}x")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: "≥ " * bool(x >= EDGE) + f"{x:,g}x"))
    axes.set_xlabel("Speed-up over the fastest alternative, one dot for each row")
    axes.set_yticks(range(len(areas)), areas)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    file.parent.mkdir(exist_ok=True)
    figure.savefig(file, dpi=130)

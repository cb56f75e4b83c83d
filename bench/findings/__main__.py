"""``python -m bench.findings``: measures the tables of docs/evidence.md, and rewrites them."""

import re
from pathlib import Path

import joblib
import numpy as np

from . import data
from .prediction import MEASURES, rank_correlations
from .suite import FAULTS, HEALTHY
from .training import held_out_accuracies

PAGE = Path(__file__).parents[2] / "docs" / "evidence.md"
SEEDS = range(3)


def each(function, arguments):
    return joblib.Parallel(-1)(joblib.delayed(function)(*own) for own in arguments)


def markdown(header, rows, n_text_columns):
    alignments = ["---"] * n_text_columns + ["--:"] * (len(header) - n_text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *rows))


def findings_of(study, data_set, seed):
    return study.findings(data_set, seed)


def detection():
    planted = [
        (fault, name, seed) for fault in FAULTS for name in fault.data_sets for seed in SEEDS
    ]
    found = each(findings_of, [(fault.faulty, *rest) for fault, *rest in planted])
    n_named = sum(
        fault.code in {finding["code"] for finding in own}
        for (fault, *_), own in zip(planted, found, strict=True)
    )
    healthy = each(findings_of, [(*own, seed) for own in HEALTHY.values() for seed in SEEDS])
    severities = [{finding["severity"] for finding in own} for own in healthy]
    counts = {
        "With a planted fault": (len(planted), n_named, "have it named"),
        "Healthy": (
            len(healthy),
            sum("critical" in s for s in severities),
            "get a critical finding",
        ),
        "The same": (len(healthy), sum("warning" in s for s in severities), "get a warning"),
    }
    rows = [
        [name, f"{count} of {total} {what}", str(total // len(SEEDS))]
        for name, (total, count, what) in counts.items()
    ]
    return markdown(["Models", f"Reports, at {len(SEEDS)} seeds each", "Number"], rows, 2)


def cures():
    faults = [fault for fault in FAULTS if fault.cured is not None]
    runs = list(
        dict.fromkeys(
            (study, name) for f in faults for study in (f.faulty, f.cured) for name in f.data_sets
        )
    )
    scores, rows = dict(zip(runs, each(held_out_accuracies, runs), strict=True)), []
    for fault in faults:
        before, after = (
            np.concatenate([scores[study, name] for name in fault.data_sets])
            for study in (fault.faulty, fault.cured)
        )
        gains = after - before
        gain = f"{gains.mean():+z.3f} ± {gains.std(ddof=1) / np.sqrt(len(gains)):.3f}"
        rows.append(
            [f"`{fault.code}`", fault.planted, f"{before.mean():.3f}", f"{after.mean():.3f}", gain]
        )
    return markdown(["Finding", "Planted fault", "Before", "After", "Gain"], rows, 2)


def prediction():
    found = each(rank_correlations, [(name,) for name in data.CLASSIFICATIONS])
    rows = [[label, *(f"{own[key]:+z.2f}" for own in found)] for key, label in MEASURES.items()]
    return markdown(["Figure", *(name.capitalize() for name in data.CLASSIFICATIONS)], rows, 1)


for table in (detection, cures, prediction):
    name, text = table.__name__, table()
    print(text, end="\n\n", flush=True)
    marked = f"<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->"
    old = re.compile(f"<!-- {name} -->.*<!-- /{name} -->", re.DOTALL)
    PAGE.write_text(old.sub(marked, PAGE.read_text("utf-8")), "utf-8")

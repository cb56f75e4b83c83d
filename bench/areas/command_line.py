"""``hqnn-forge`` as a user meets it: whole processes, imports included."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import Case, Rival, best_time, duration

# Only the two mean distances, where the command also gives the Fisher ratio, rank and alignment.
SCRIPT = """
import sys
import pandas as pd
from scipy.spatial.distance import cdist, pdist

frame = pd.read_csv(sys.argv[1])
a, b = (rows.drop(columns="label").to_numpy() for _, rows in frame.groupby("label"))
within = pdist(a), pdist(b)
print(sum(d.sum() for d in within) / sum(map(len, within)), cdist(a, b).mean())
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


def command(file):
    record = json.loads(python("-m", "hqnn_forge", "separation", file, "--label=label", "--json"))
    return [record["mean_within_distance"], record["mean_between_distance"]]


def script(file):
    return [float(word) for word in python("-c", SCRIPT, file).split()]


def cases():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (1_000, 20_000):
            file = Path(folder, f"{n_rows}.csv")
            frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("x")
            frame.assign(label=rng.choice(["a", "b"], n_rows)).to_csv(file, index=False)
            yield Case(
                f"`hqnn-forge separation`, CSV of {n_rows:,} x 8",
                partial(command, file),
                [Rival({"a pandas and SciPy script": partial(script, file)}, goal=2)],
            )


def notes():
    starts = {
        "import torch, pennylane": ["-c", "import torch, pennylane"],
        "import hqnn_forge": ["-c", "import hqnn_forge"],
        "hqnn-forge --help": ["-m", "hqnn_forge", "--help"],
    }
    for name, arguments in starts.items():
        _, seconds = best_time(partial(python, *arguments))
        yield f"- `{name}` in a new process: {duration(seconds)}"

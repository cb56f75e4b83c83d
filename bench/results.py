"""Runs one area, and keeps its rows as JSON: one file for each area, so that any can be re-run."""

import importlib
import json
import platform
import re
import sys
import traceback
from importlib import metadata
from pathlib import Path

import psutil

from bench import harness, tables
from hqnn_forge import _core

FORMAT_VERSION = 2
ROOT = Path(__file__).parents[1]
PACKAGES = ["numpy", "scipy", "scikit-learn", "torch", "pennylane", "pennylane-lightning", "jax"]
PACKAGES += ["qutip", "qmlkit", "qml-essentials", "qiskit-machine-learning", "tensorcircuit-ng"]


def file_of(area, quick):
    return ROOT / "build" / ("checks" if quick else "timings") / f"{area}.json"


def load(area, quick):
    file = file_of(area, quick)
    record = json.loads(file.read_text()) if file.exists() else {}
    return record if record.get("format_version") == FORMAT_VERSION else None


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {"Python": platform.python_version()}
    versions |= {p: d.version for p in PACKAGES for d in metadata.distributions(name=p)}
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": psutil.cpu_count(),
        "instruction_set": _core.instruction_set(),
        "gigabytes": round(psutil.virtual_memory().total / 1e9),
        "versions": versions,
    }


def run(area, only, quick):
    """Prints and saves each row as it is measured. With `only`, the other saved rows are kept."""
    module = importlib.import_module(f"bench.areas.{area}")
    record = (only and load(area, quick)) or {"rows": {}, "notes": []}
    record |= {"format_version": FORMAT_VERSION, "machine": machine()}
    record["about"] = " ".join(module.__doc__.split())
    file, n_failures = file_of(area, quick), 0
    file.parent.mkdir(parents=True, exist_ok=True)

    print(f"\n## {tables.title(area)}\n\n{tables.HEADER * hasattr(module, 'cases')}", flush=True)
    for case in filter(lambda case: only in case.work, getattr(module, "cases", list)()):
        start = harness.now(quick)
        try:
            row = case.measure(quick)
            row["cost"] = harness.now(quick) - start
            record["rows"][case.work] = row
            print(tables.line(row), flush=True)
        except Exception:
            print(f"FAILED: {case.work}\n{traceback.format_exc(-4)}", file=sys.stderr)
            record["rows"].pop(case.work, None)
            n_failures += 1
        file.write_text(json.dumps(record, indent=1))
    if not only and hasattr(module, "notes"):
        record["notes"] = list(module.notes())
        print("", *record["notes"], sep="\n")
        file.write_text(json.dumps(record, indent=1))
    if n_failures:
        sys.exit(1)

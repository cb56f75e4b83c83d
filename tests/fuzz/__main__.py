"""Fuzzes a given build of the core until the time is up. A crash leaves its seed on the screen."""

import argparse
import faulthandler
import importlib.util
import itertools
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("core", help="the file of the compiled module")
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", choices=["core", "files"])
options = parser.parse_args()
faulthandler.enable()
warnings.simplefilter("ignore")

spec = importlib.util.spec_from_file_location("hqnn_forge._core", options.core)
compiled = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(compiled)
importlib.import_module("hqnn_forge")._core = compiled
core = importlib.import_module("fuzz.core")
files = None if options.only == "core" else importlib.import_module("fuzz.files")

deadline = time.monotonic() + options.seconds
with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as threads:
    for seed in itertools.count(options.seed):
        if time.monotonic() > deadline:
            break
        print(f"\rseed {seed}", end="", flush=True)
        if options.only != "files":
            sets = compiled.usable_instruction_sets()
            compiled.set_instruction_set(sets[seed % len(sets)])
            list(threads.map(core.attempt, core.TARGETS, itertools.repeat(seed)))
        if files:
            files.attempt(files.TARGETS[seed % len(files.TARGETS)], seed, Path(folder))
print(": no fault")

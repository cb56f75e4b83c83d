"""``python -m bench [AREA...]``: times each area in its own process, and prints Markdown tables.

An area is a module of `bench.areas`. Its ``cases()`` yields the `Case`s to time, and its
``notes()`` further lines of Markdown; either may be missing. Its docstring introduces its table
on the page.
"""

import argparse
import os
import pkgutil
import subprocess
import sys
import time

from bench import areas, results, tables

ON_ONE_CORE = {"simulators"}

known = [module.name for module in pkgutil.iter_modules(areas.__path__)]
parser = argparse.ArgumentParser(prog="python -m bench")
parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(known))
parser.add_argument("--only", default="", help="time only the work whose name holds this text")
parser.add_argument(
    "--quick", action="store_true", help="check the answers, with few calls, by CPU time"
)
parser.add_argument(
    "--write", action="store_true", help="time nothing: put the saved results on the docs page"
)
arguments = parser.parse_args()
if unknown := set(arguments.areas) - set(known):
    parser.error(f"no such area: {', '.join(sorted(unknown))}")
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they could hold NumPy back
    os.environ.pop(setting, None)
if arguments.quick:  # threads that spin while they wait would count as CPU time
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def saved(names):
    return {name: record for name in names if (record := results.load(name, arguments.quick))}


def write():
    from bench import figure

    records, page = saved(known), results.ROOT / "docs" / "performance.md"
    if not records:
        sys.exit("no saved results; first run: python -m bench")
    if missing := [name for name in known if name not in records]:
        print(f"left out, with no saved results: {' '.join(missing)}", file=sys.stderr)
    page.write_text(tables.fill(page.read_text("utf-8"), records), "utf-8")
    figure.draw(records, page.parent / "figures" / "performance.png")


def succeeds(area):
    start = time.perf_counter()
    call = f"from bench.results import run; run{area, arguments.only, arguments.quick}"
    command = [sys.executable, "-c", call]
    if area in ON_ONE_CORE:  # from the start, as JAX has no setting for its number of threads
        command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]
    status = subprocess.run(command, cwd=results.ROOT).returncode
    print(f"\n{area} took {time.perf_counter() - start:.0f} s", flush=True)
    return status == 0


if arguments.write:
    write()
else:
    chosen = arguments.areas or known
    failed = [area for area in chosen if not succeeds(area)]
    if len(chosen) > 1:
        print(f"\n## Goals\n\n{tables.missed(saved(chosen))}")
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)

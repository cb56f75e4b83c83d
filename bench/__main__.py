"""``python -m bench [AREA...] [--only TEXT]``: prints the timings as Markdown tables.

An area is a module of `bench.areas`. Its ``cases()`` yields the `Case`s to time, and its optional
``notes()`` yields further lines, such as peak memory.
"""

import argparse
import importlib
import pkgutil

from bench import areas, harness

known = [module.name for module in pkgutil.iter_modules(areas.__path__)]
parser = argparse.ArgumentParser(prog="python -m bench")
parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(known))
parser.add_argument("--only", default="", help="time only the work whose name holds this text")
arguments = parser.parse_args()

for name in arguments.areas or known:
    area = importlib.import_module(f"bench.areas.{name}")
    print(f"\n## {name}\n\n{harness.HEADER}")
    for case in area.cases():
        if arguments.only in case.work:
            print(*harness.rows(case), sep="\n", flush=True)
    if not arguments.only and hasattr(area, "notes"):
        print("", *area.notes(), sep="\n", flush=True)

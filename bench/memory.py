"""Peak memory of a statement, measured in a new process. Linux only."""

import subprocess
import sys

SCRIPT = """
{setup}
def _kilobytes(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(key))
with open("/proc/self/clear_refs", "w") as _peak:
    _peak.write("5")
_before = _kilobytes("VmRSS")
{statement}
print(_kilobytes("VmHWM") - _before)
"""


def peak_megabytes(setup, statement):
    """How far `statement` raises the resident memory above what `setup` left."""
    script = SCRIPT.format(setup=setup, statement=statement)
    return int(subprocess.check_output([sys.executable, "-c", script])) * 1024 / 1e6

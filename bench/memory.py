"""Peak resident memory, in this process and in new ones. Linux with glibc only."""

import ctypes
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

SCRIPT = """
from bench.memory import with_peak
{setup}
print(with_peak(lambda: exec({statement!r}, globals()))[1])
"""
_child_peaks = []


def _megabytes(key, process="self"):
    found = re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0  # a process that has ended lists none


def with_peak(run):
    """The answer, and how far the call raised the memory, or the peak of a process that it ran."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")
    _child_peaks.clear()
    before = _megabytes("VmRSS")
    return run(), max([_megabytes("VmHWM") - before, *_child_peaks])


def python(*arguments, env=None):
    return output_of(sys.executable, *arguments, env=env)


def output_of(*arguments, env=None):
    """The output of a new process. Its `ru_maxrss` would include ours, so it is polled."""
    command = list(map(str, arguments))
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env
    ) as child:
        while child.returncode is None:
            _child_peaks.append(_megabytes("VmHWM", child.pid))
            with suppress(subprocess.TimeoutExpired):
                output, errors = child.communicate(timeout=0.02)
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{errors.decode()}")
    return output


def peak_megabytes(setup, statement):
    """How far `statement` raises the memory of a new process above what `setup` left."""
    return float(python("-c", SCRIPT.format(setup=setup, statement=statement)))

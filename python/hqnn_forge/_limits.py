"""The limits that docs/limits.md states, and how much memory this process can still take."""

import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

MAX_LAYER_QUBITS = 1000  # to build, count and draw; memory decides what can be simulated
MAX_GATES = 10**6
MAX_SHOTS = 10**8
MAX_THREADS = 1024  # a larger `n_jobs` counts as this

MAX_SAMPLES = 10**8
MAX_PAIRED_STATES = 10**6
MAX_LIE_DIMENSION = 10**6
MAX_BINS = 10**6
MAX_FREQUENCIES = 2048
MAX_CLASSES = 1000

MAX_FEATURE_QUBITS = 20  # where the package picks the circuit, with a qubit for each feature
MAX_STEPS = 10**7
MAX_STUDY_RUNS = 10**6
MAX_RANGE_VALUES = 1000

MAX_ATOMS = 10
"""A density matrix of this many atoms takes 17 MB."""

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # versions 2 and 1


def available_memory() -> int:
    """The least, in bytes, that the machine, `ulimit -v` and a container or batch job allow."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _cgroup_limits())]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - used.vms)
    return max(min(room), 0)


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control group and of those above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if name := _CGROUP_LIMIT_FILES.get(controller):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                file = _CGROUP_ROOT / controller / folder / name
                if file.exists() and (limit := file.read_text().strip()).isdigit():
                    yield int(limit)

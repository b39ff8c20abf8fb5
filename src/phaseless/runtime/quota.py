"""The memory that a container or a batch system grants this process."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def granted() -> float:
    """Return the tightest limit in bytes, or infinity."""
    limits = [inf]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # no such group, or "max"
            limits.append(int(file.read_text()))
    # Slurm may enforce its limit by polling, with no control group. It counts in MiB.
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return min(*limits, (per_node or per_cpu * cpus) << 20 or inf)


def _limit_files() -> Iterator[Path]:
    """List the limits of this process's control groups and of all above them, in both versions."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, place = line.split(":", 2)
            group = PurePosixPath(place.lstrip("/"))
            for level in (group, *group.parents):
                if not controllers:
                    yield _MOUNT / level / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _MOUNT / controllers / level / "memory.limit_in_bytes"

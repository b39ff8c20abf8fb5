"""The memory limits of containers and batch systems."""

from math import inf

import pytest

from phaseless.runtime import memory, quota

GB = 1 << 30
UNLIMITED = 9223372036854771712  # as version 1 writes it


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(membership, files, **slurm):
        (tmp_path / "cgroup").write_text(membership)
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
            monkeypatch.setenv(f"SLURM_{name}", str(slurm.get(name, "")))

    monkeypatch.setattr(quota, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(quota, "_MOUNT", tmp_path)
    return set_up


@pytest.mark.parametrize(
    ("membership", "files", "slurm"),
    [
        ("0::/\n", {"memory.max": GB}, {}),
        ("0::/job/step/task\n", {"job/memory.max": GB, "job/step/task/memory.max": "max"}, {}),
        (
            "5:cpu,cpuacct:/\n4:memory:/slurm/job/step\n0::/\n",
            {
                "memory/slurm/job/memory.limit_in_bytes": GB,
                "memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED,
            },
            {},
        ),
        ("4:memory:/docker/as-the-host-sees-it\n", {"memory/memory.limit_in_bytes": GB}, {}),
        ("0::/\n", {"memory.max": 2 * GB}, {"MEM_PER_NODE": 1024}),
        ("", {}, {"MEM_PER_CPU": 256, "CPUS_ON_NODE": 4}),
    ],
)
def test_the_tightest_limit_holds(machine, membership, files, slurm):
    machine(membership, files, **slurm)
    assert quota.granted() == GB and 0 <= memory.available() < GB


def test_no_limit(machine):
    machine("0::/user\n", {"user/memory.max": "max"}, MEM_PER_NODE=0)  # which asks for all of it
    assert quota.granted() == inf

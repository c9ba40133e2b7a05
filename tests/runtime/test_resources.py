import os

import psutil
import pytest

from fitwell.runtime import resources

MACHINE = psutil.virtual_memory().total
UNIFIED = "30 23 0:26 / {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
SEPARATE = (
    "31 25 0:27 {root} {top}/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "32 25 0:28 {root} {top}/memory ro - cgroup cgroup rw,memory\n"
    "33 25 0:29 / {top}/unified rw - cgroup2 cgroup2 rw\n"
)
SEPARATE_GROUPS = "5:cpuset:/\n4:cpu,cpuacct:/pod/a\n3:memory:/pod/a\n0::/\n"

SYSTEMS = {
    "no groups": ("", "", "", {}, 16, MACHINE),
    "no limits": (
        UNIFIED,
        "/",
        "0::/",
        {"cpu.max": "max 100000", "memory.max": "max"},
        16,
        MACHINE,
    ),
    "a container": (UNIFIED, "/", "0::/", {"cpu.max": "50000 100000", "memory.max": 900}, 1, 900),
    "nested": (
        UNIFIED,
        "/",
        "0::/slice/unit",
        {
            "slice/cpu.max": "350000 100000",
            "slice/memory.max": 900,
            "slice/unit/cpu.max": "max 100000",
            "slice/unit/memory.max": 700,
            "other/memory.max": 1,
        },
        3,
        700,
    ),
    "version 1 in a container": (
        SEPARATE,
        "/pod/a",
        SEPARATE_GROUPS,
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 800,
        },
        2,
        800,
    ),
    "version 1 nested": (
        SEPARATE,
        "/",
        SEPARATE_GROUPS,
        {
            "cpu,cpuacct/pod/a/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/pod/a/cpu.cfs_period_us": 100000,
            "memory/pod/a/memory.limit_in_bytes": 9223372036854771712,
            "memory/pod/memory.limit_in_bytes": 600,
        },
        16,
        600,
    ),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_tightest_limit_of_any_enclosing_group_holds(system, tmp_path, monkeypatch):
    mounts, root, groups, files, cores, memory = SYSTEMS[system]
    if mounts:
        files = files | {"mountinfo": mounts.format(top=tmp_path, root=root), "cgroup": groups}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}".rstrip() + "\n")
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert (resources.available_cores(), resources.available_memory()) == (cores, memory)

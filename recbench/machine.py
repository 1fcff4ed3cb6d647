"""The cores and memory that this process may use, which in a container are not the host's."""

import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowed_cores() -> int:
    """The cores that the scheduler may put this process on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_cores() -> int:
    """The allowed cores, or as many as a container's share of processor time keeps busy."""
    cores = allowed_cores()
    for group in _groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():  # no limit is written "max" or -1
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def default_threads() -> int:
    """One for each usable core, unless OMP_NUM_THREADS asks for fewer."""
    # It may be a list, with a number for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(usable_cores(), int(asked)) if asked.isdecimal() and int(asked) else usable_cores()


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for _, limit in _memory_limits())])


def available_memory() -> int:
    """The bytes that this process can still take."""
    free = [psutil.virtual_memory().available]
    for group, limit in _memory_limits():
        used = sum(map(int, _words(group, "memory.current", "memory.usage_in_bytes")))
        words = _words(group, "memory.stat")
        counts = dict(zip(words[::2], map(int, words[1::2]), strict=False))
        # Cached files count as used, but the kernel drops them when memory is wanted.
        kinds = "active_file", "inactive_file"
        cached = sum(counts.get(f"total_{kind}", counts.get(kind, 0)) for kind in kinds)
        free.append(min(limit - used + cached, limit))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(cap - process.memory_info().vms)
    return max(min(free), 0)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return named[1] if named else platform.processor()


def _memory_limits() -> Iterator[tuple[Path, int]]:
    for group in _groups("memory"):
        match _words(group, "memory.max", "memory.limit_in_bytes"):
            case [limit] if limit.isdigit():
                yield group, int(limit)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and those above it, whose limits all hold."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        # Version 2 has one tree, and names no controller. Version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            tree, group = CGROUPS / (controllers and controller), PurePosixPath(name.lstrip("/"))
            yield from (tree / path for path in (group, *group.parents))


def _words(group: Path, *names: str) -> list[str]:
    """Of those files that exist: the two versions of cgroups name theirs differently."""
    return [word for name in names for word in _read(group / name).split()]


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""

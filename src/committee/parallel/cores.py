"""How many cores the process may use, given its affinity and the quotas of its control groups."""

import math
import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath

import joblib

_REFRESH_SECONDS = 5  # Reading the quotas takes longer than a prediction, and they seldom change.


def count_cores() -> int:
    """The cores that the calling thread, and any thread that it starts, can keep busy."""
    n_allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return _count_cores(n_allowed, time.monotonic() // _REFRESH_SECONDS)


@lru_cache(maxsize=1)
def _count_cores(n_allowed: int | None, period: float) -> int:
    """The arguments only say when to count again. joblib reads the affinity for itself."""
    n_cores = int(joblib.cpu_count())
    return min(n_cores, cgroup_cores(Path("/")) or n_cores)


def cgroup_cores(root: Path) -> int | None:
    """The lowest CPU quota of this process's control groups and their ancestors, rounded up.

    joblib reads only the topmost group, which misses the quota of a systemd unit or a batch job.
    `root` is the root of the file system.
    """
    try:
        quotas = [_read_quota(folder) for folder in _cgroup_folders(root)]
    except (OSError, ValueError):  # This is not Linux, or /proc is hidden or unusual.
        return None
    return min((quota for quota in quotas if quota is not None), default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """The folders of the groups that can limit this process's CPU time, in version 1 and 2."""
    groups = {}  # By the type of their file system.
    for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)

    for line in os.fsdecode((root / "proc/self/mountinfo").read_bytes()).splitlines():
        mount, _, source = line.partition(" - ")
        file_system, *_, options = source.split(" ")
        group = groups.get(file_system)
        if group is None or (file_system == "cgroup" and "cpu" not in options.split(",")):
            continue
        # A container's mount shows only its own part of the hierarchy.
        mounted_group, mount_point = map(_unescape, mount.split(" ")[3:5])
        if group.is_relative_to(mounted_group) and ".." not in group.parts:
            below = group.relative_to(mounted_group)
            for folder in (below, *below.parents):
                yield root / mount_point.lstrip("/") / folder


def _unescape(path: str) -> str:
    """The kernel writes a space in a mount's path as an octal escape."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read_quota(folder: Path) -> int | None:
    """One group's quota in cores, or None if it has none."""
    try:
        if (folder / "cpu.max").exists():
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota = (folder / "cpu.cfs_quota_us").read_text()
            period = (folder / "cpu.cfs_period_us").read_text()
        if quota == "max" or int(quota) <= 0 or int(period) <= 0:
            return None
    except (OSError, ValueError):
        return None
    return math.ceil(int(quota) / int(period))

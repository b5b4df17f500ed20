"""Counting cores, with control groups in a mock file system."""

import os

import pytest

from committee.parallel import cores
from committee.parallel.budget import count_threads

V2_MOUNT = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
V1_MOUNTS = (
    "31 25 0:27 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 25 0:28 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)


def cores_in(root, groups, mounts, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    contents |= {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return cores.cgroup_cores(root)


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        ({"a/b": "max 100000"}, None),
        ({"a/b": "250000 100000"}, 3),
        ({"a/b": "1000 100000"}, 1),
        ({"a/b": "max 100000", "a": "100000 50000"}, 2),
        ({"a/b": "800000 100000", "a": "max 100000", ".": "400000 100000"}, 4),
        ({"a/sibling": "100000 100000"}, None),
        ({"a/b": "", "a": "200000 100000", ".": "5 0"}, 2),
    ],
)
def test_version_2_takes_the_lowest_quota_above_the_process(quotas, expected, tmp_path):
    files = {f"{group}/cpu.max": quota for group, quota in quotas.items()}
    assert cores_in(tmp_path, "0::/a/b\n", V2_MOUNT, files) == expected


@pytest.mark.parametrize(("mounted", "folder"), [("/", "docker/x y"), (r"/docker/x\040y", ".")])
def test_version_1_is_found_on_the_host_and_in_a_container(mounted, folder, tmp_path):
    files = {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": "300000\n",
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "100000\n",
        f"cpu,cpuacct/{folder}/job/cpu.cfs_quota_us": "-1\n",
        f"cpu,cpuacct/{folder}/job/cpu.cfs_period_us": "100000\n",
    }
    groups = "3:cpu,cpuacct:/docker/x y/job\n2:cpuset:/other\n0::/\n"
    assert cores_in(tmp_path, groups, V1_MOUNTS.format(mounted), files) == 3


def test_missing_or_unusual_files_give_no_quota(tmp_path):
    assert cores.cgroup_cores(tmp_path) is None
    assert cores_in(tmp_path, "nonsense", V2_MOUNT, {}) is None
    assert cores_in(tmp_path, "0::/../a", V2_MOUNT, {"cpu.max": "1 1"}) is None


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(cores, "cgroup_cores", lambda root: 1)
    monkeypatch.setattr(cores, "_count_cores", cores._count_cores.__wrapped__)
    assert count_threads(None) == count_threads(64) == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Only Linux has it.")
def test_a_change_of_affinity_is_heeded_at_once():
    allowed = os.sched_getaffinity(0)
    before = count_threads(64)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert count_threads(None) == count_threads(64) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert count_threads(64) == before

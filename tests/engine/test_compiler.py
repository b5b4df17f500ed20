"""Where compiled code is kept, for an ordinary user of an install that cannot be written to."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import committee

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no read-only folders.")

KERNEL = """
from committee.engine.runtime.jit import kernel

@kernel
def triple(number):
    return 3 * number
"""
RUN = """
import os, sys
if os.getuid() == 0 and sys.argv[1] == "user":
    import hashlib, numba, tempfile
    numba.njit(lambda: 0)()  # Another user may be unable to read root's Python.
    os.setuid(65534)
from committee.engine.probe import triple
print(triple(14), "loaded" if triple.stats.cache_hits else "compiled")
"""


@pytest.fixture
def place():
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        folder = Path(name)
        shutil.copytree(
            Path(committee.__file__).parent,
            folder / "committee",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        (folder / "committee/engine/probe.py").write_text(KERNEL)
        (folder / "home").mkdir()
        yield folder


def lock(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)


def run(folder, who="user"):
    environment = {"HOME": str(folder / "home"), "PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", RUN, who]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert not done.stderr
    return done.stdout.strip()


def test_the_users_home_keeps_the_code(place):
    lock(place)
    (place / "home").chmod(0o777)
    assert [run(place), run(place)] == ["42 compiled", "42 loaded"]
    assert list((place / "home").rglob("*.nbc"))


def test_it_runs_with_nowhere_to_write(place):
    lock(place)
    assert run(place) == "42 compiled"
    assert not list(place.rglob("*.nbc"))


def test_what_the_installer_compiled_is_used(place):
    assert run(place, "installer") == "42 compiled"
    lock(place)
    assert run(place) == "42 loaded"

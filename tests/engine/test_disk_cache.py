"""Where compiled code is kept, for an ordinary user of an install that cannot be written to."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import committee
from committee.engine.runtime.jit import USES_NUMBA_INTERNALS

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no read-only folders.")

KERNEL = """
from committee.engine.runtime.jit import kernel

@kernel
def triple(number):
    return 3 * number
"""
RUN = """
import os, sys
import numba
if sys.argv[2] == "stock":
    numba.__version__ = "0.999.0"
if os.getuid() == 0 and sys.argv[1] == "user":
    import hashlib, tempfile
    numba.njit(lambda: 0)()  # Another user may be unable to read root's Python.
    os.setuid(65534)
from committee.engine.probe import triple
print(triple(14), "loaded" if triple.stats.cache_hits else "compiled")
"""


@pytest.fixture
def folder():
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


def run(folder, who="user", compiler="default"):
    environment = {"HOME": str(folder / "home"), "PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", RUN, who, compiler]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert not done.stderr
    return done.stdout.strip()


def test_the_users_home_keeps_the_code(folder):
    lock(folder)
    (folder / "home").chmod(0o777)
    assert [run(folder), run(folder)] == ["42 compiled", "42 loaded"]
    assert list((folder / "home").rglob("*.nbc"))


@pytest.mark.parametrize("compiler", ["default", "stock"])
def test_it_runs_with_nowhere_to_write(folder, compiler):
    lock(folder)
    assert run(folder, compiler=compiler) == "42 compiled"
    assert not list(folder.rglob("*.nbc"))


@pytest.mark.skipif(not USES_NUMBA_INTERNALS, reason="Stock Numba reads only writable folders.")
def test_what_the_installer_compiled_is_used(folder):
    assert run(folder, "installer") == "42 compiled"
    lock(folder)
    assert run(folder) == "42 loaded"


@pytest.mark.parametrize("compiler", ["default", "stock"])
def test_an_edit_anywhere_in_the_engine_compiles_again(folder, compiler):
    assert run(folder, "installer", compiler) == "42 compiled"
    assert run(folder, "installer", compiler) == "42 loaded"
    with (folder / "committee/engine/grow/heap.py").open("a") as file:
        file.write("# This is an edit.\n")
    assert run(folder, "installer", compiler) == "42 compiled"

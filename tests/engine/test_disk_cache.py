"""Where compiled code is kept, for an ordinary user of an install that cannot be written to."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import committee
from committee.engine.runtime.disk_cache import DiskCache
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


def run(folder, who="user", compiler="default", **settings):
    environment = {"HOME": str(folder / "home"), "PYTHONPATH": str(folder), **settings}
    command = [sys.executable, "-c", RUN, who, compiler]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert not done.stderr
    return done.stdout.strip()


def test_the_users_home_keeps_the_code(folder):
    lock(folder)
    (folder / "home").chmod(0o777)
    assert [run(folder), run(folder)] == ["42 compiled", "42 loaded"]
    assert list((folder / "home").rglob("triple*"))


@pytest.mark.parametrize("compiler", ["default", "stock"])
def test_it_runs_with_nowhere_to_write(folder, compiler):
    lock(folder)
    assert run(folder, compiler=compiler) == "42 compiled"
    assert not list(folder.rglob("triple*"))


@pytest.mark.skipif(not USES_NUMBA_INTERNALS, reason="Stock Numba reads only writable folders.")
@pytest.mark.parametrize("has_own_folder", [False, True])
def test_what_the_installer_compiled_is_used(folder, has_own_folder):
    """The user has a home to write to, and the files' times have changed, as in an image."""
    settings = {"NUMBA_CACHE_DIR": str(folder / "compiled")} if has_own_folder else {}
    assert run(folder, "installer", **settings) == "42 compiled"
    os.utime(folder / "committee/engine/probe.py", (0, 0))
    lock(folder)
    (folder / "home").chmod(0o777)
    assert run(folder, **settings) == "42 loaded"


@pytest.mark.skipif(not USES_NUMBA_INTERNALS, reason="Stock Numba trusts its cache.")
def test_a_damaged_kernel_is_compiled_again_and_replaced(folder):
    assert run(folder, "installer") == "42 compiled"
    (path,) = folder.rglob("triple*")
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert [run(folder, "installer"), run(folder, "installer")] == ["42 compiled", "42 loaded"]


def test_every_cut_and_every_changed_byte_is_a_miss(tmp_path):
    cache = DiskCache([tmp_path])
    cache.write("kernel", "float32", b"machine code")
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            assert cache.read("kernel", "float32") is None
    path.write_bytes(whole)
    assert cache.read("kernel", "float32") == b"machine code"


def test_the_code_of_one_signature_is_never_read_for_another(tmp_path):
    cache = DiskCache([tmp_path])

    def write_and_read(number):
        key = f"signature {number % 4}"
        cache.write("kernel", key, key.encode() * 1000)
        return cache.read("kernel", key) == key.encode() * 1000

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(200)))
    first, *others = tmp_path.iterdir()
    for other in others:
        other.write_bytes(first.read_bytes())
    found = [cache.read("kernel", f"signature {number}") for number in range(4)]
    assert found.count(None) == 3


@pytest.mark.parametrize("compiler", ["default", "stock"])
def test_an_edit_anywhere_in_the_engine_compiles_again(folder, compiler):
    assert run(folder, "installer", compiler) == "42 compiled"
    assert run(folder, "installer", compiler) == "42 loaded"
    with (folder / "committee/engine/grow/heap.py").open("a") as file:
        file.write("# This is an edit.\n")
    assert run(folder, "installer", compiler) == "42 compiled"

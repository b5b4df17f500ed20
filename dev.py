"""Set the project up from its lock file, then run the demo or the checks.

    python3 dev.py demo
    python3 dev.py test
    python3 dev.py test-lowest    # the tests on the oldest dependencies that we allow
    python3 dev.py test-newest    # and on the newest that exist

It needs only Python and pip, and installs into .uv and .venv* in this folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = "Scripts" if os.name == "nt" else "bin"
PYTEST = "pytest", "--quiet", "--numprocesses=2", "--dist=worksteal"


def run(folder, program, *arguments, **environment):
    command = [ROOT / folder / PROGRAMS / program, *arguments]
    if code := subprocess.call(command, cwd=ROOT, env=os.environ | environment):
        sys.exit(code)


def uv(*arguments, **environment):
    if not list((ROOT / ".uv" / PROGRAMS).glob("uv*")):
        venv.create(ROOT / ".uv", with_pip=True)
        run(".uv", "python", "-m", "pip", "install", "--quiet", "uv")
    run(".uv", "uv", "--quiet", *arguments, **environment)


def set_up(*options):
    sync = "sync", "--frozen", "--inexact", *options
    uv(*sync, "--python", sys.executable, UV_PROJECT_ENVIRONMENT=".venv")


def demo():
    set_up("--no-dev")
    run(".venv", "committee", "demo")


def test():
    set_up("--all-extras")
    run(".venv", "ruff", "check")
    run(".venv", "ruff", "format", "--check")
    run(".venv", "mypy")
    run(".venv", "lint-imports")
    with tempfile.TemporaryDirectory() as cache:  # Numba's cache ignores the setting.
        run(".venv", *PYTEST, "tests/engine", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
    run(".venv", *PYTEST)


def test_unlocked(name, resolution):
    """Resolve the project's own dependencies afresh. The test tools are the newest that fit."""
    folder = f".venv-{name}"
    pins = f"{folder}/pins.txt"
    uv("venv", "--clear", "--python", sys.executable, folder)
    resolve = "pip", "compile", "pyproject.toml", "--all-extras", "--resolution", resolution
    uv(*resolve, "--python", folder, "--output-file", pins)
    uv("pip", "install", "--python", folder, "-r", pins, "--group", "dev", "--editable", ".")
    run(folder, *PYTEST)


TASKS = {
    "demo": demo,
    "test": test,
    "test-lowest": partial(test_unlocked, "lowest", "lowest-direct"),
    "test-newest": partial(test_unlocked, "newest", "highest"),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=TASKS)
    TASKS[parser.parse_args().task]()

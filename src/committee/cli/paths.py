"""Checks on the files that a command is given."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse an output path that cannot be written, before any work is done."""
    if output is None:
        return
    if output.is_dir() or str(output) == "-":
        raise ValueError(f"--output {output} is not a file's name. Give one.")
    if output.is_file() and any(os.path.samestat(output.stat(), _status(each)) for each in inputs):
        raise ValueError(f"--output {output} would overwrite an input. Choose another name.")
    if output.exists() and not os.access(output, os.W_OK):
        raise ValueError(f"--output {output} is read-only.")
    if output.is_file() or not output.exists():
        try:
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write in the folder of {output}: {error.strerror}.") from None


def file_digest(path: Path) -> str | None:
    """The SHA-256 of a regular file. A pipe has none, since it cannot be read twice."""
    if str(path) == "-" or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _status(path: Path) -> os.stat_result:
    return os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()

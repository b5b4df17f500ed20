"""The files that keep compiled kernels between runs.

Numba's own cache has an index that two processes can spoil for good, and it trusts whatever it
reads. Here each compiled signature is one file, named by a digest of all that it depends on, with a
checksum, and written atomically. So a damaged, half-written or raced file is only a cache miss.
"""

import hashlib
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class DiskCache:
    """Writes to the first of the folders that it can write to, and reads those before it too.

    So code that was compiled into a read-only install is used, whoever runs it.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def read(self, name: str, key: str) -> bytes | None:
        """The content that was written under this name and key, if it is there and whole."""
        for folder in self._folders:
            with suppress(OSError):
                stored = _path(folder, name, key).read_bytes()
                content = stored[_CHECKSUM_BYTES:]
                if stored[:_CHECKSUM_BYTES] == _checksum(key, content):
                    return content
            if _can_write(folder):
                break
        return None

    def write(self, name: str, key: str, content: bytes) -> None:
        """A read-only or full disk is no error, since it costs only another compilation."""
        folder = next(filter(_can_write, self._folders), None)
        if folder is None:
            return
        path = _path(folder, name, key)
        draft = path.with_suffix(f".{secrets.token_hex(8)}.part")
        try:
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _path(folder: Path, name: str, key: str) -> Path:
    return folder / f"{name}.{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key, so a sound file under another file's name fails too."""
    return hashlib.sha256(key.encode() + content).digest()


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)

"""Write a file so that a full disk, a kill or Ctrl-C leaves the earlier one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the path's place once it is complete."""
    if path.exists() and not path.is_file():  # A pipe or a device must stay one.
        with path.open("wb") as file:
            yield file
        return
    final = path.resolve()
    draft = final.with_name(f".{final.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            _flush_to_disk(file)
        _move(draft, final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _move(draft: Path, final: Path) -> None:
    try:
        draft.replace(final)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # A mount point, such as a single file that is bound into a container, cannot be replaced.
        # Overwriting it is not atomic, but it begins only once the new content is complete.
        with draft.open("rb") as source, final.open("wb") as file:
            shutil.copyfileobj(source, file)
            _flush_to_disk(file)


def _flush_to_disk(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())

"""The zip around a model: entries that are checked before they are unpacked."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_MEMORY_PER_JSON_BYTE = 32  # Parsing can turn one byte of JSON into this many.
_MAX_EMPTY_LENGTH = 2**24  # An empty array takes no space, but a loop over its rows takes time.
_MIN_ZIP64_BYTES = 2**30  # An entry that may outgrow a plain zip must say so before it is written.
_CHECKSUMS = "checksums.json"


@contextmanager
def writing(file: IO[bytes]) -> Iterator[ZipFile]:
    # The lowest level is several times as fast as the default, for files a tenth larger.
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        yield archive


def write_array(archive: ZipFile, name: str, array: NDArray[np.generic]) -> None:
    with archive.open(name, "w", force_zip64=array.nbytes > _MIN_ZIP64_BYTES) as entry:
        npy.write_array(entry, array, version=(1, 0), allow_pickle=False)


def write_bytes(archive: ZipFile, name: str, content: bytes) -> None:
    # `writestr` would date the entry by the clock or by SOURCE_DATE_EPOCH, and fail before 1980.
    with archive.open(name, "w", force_zip64=len(content) > _MIN_ZIP64_BYTES) as entry:
        entry.write(content)


def write_checksums(archive: ZipFile) -> None:
    write_bytes(archive, _CHECKSUMS, json.dumps(_checksums(archive)).encode())


def verify_checksums(archive: ZipFile) -> None:
    """A zip program renews an edited entry's own checksum, but not our list of them."""
    if _CHECKSUMS not in archive.namelist():
        return
    if json.loads(read_bytes(archive, _CHECKSUMS)) != _checksums(archive):
        raise ValueError("it was altered after it was saved")


def _checksums(archive: ZipFile) -> dict[str, int]:
    return {each.filename: each.CRC for each in archive.infolist() if each.filename != _CHECKSUMS}


def unpacked_size(archive: ZipFile) -> int:
    """The memory that the entries can take. Python reads none past the size that it declares."""
    entries = archive.infolist()
    # The other methods of compression unpack without a bound.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise ValueError("an entry has an unknown compression")
    return sum(
        entry.file_size * (_MEMORY_PER_JSON_BYTE if entry.filename.endswith(".json") else 1)
        for entry in entries
    )


def read_bytes(archive: ZipFile, name: str) -> bytes:
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size + 1)


def read_array(archive: ZipFile, name: str) -> NDArray[np.generic]:
    """The header must account for the entry exactly: only reading it all checks its CRC."""
    with archive.open(name) as entry:
        if npy.read_magic(entry) != (1, 0):
            raise ValueError(f"{name} has an unknown version")
        shape, _, dtype = npy.read_array_header_1_0(entry)
        size = math.prod(shape) * dtype.itemsize
        is_huge_and_empty = not size and math.prod(filter(None, shape)) > _MAX_EMPTY_LENGTH
        if size != archive.getinfo(name).file_size - entry.tell() or is_huge_and_empty:
            raise ValueError(f"{name} is not the size that it claims")
        entry.seek(0)
        return npy.read_array(entry, allow_pickle=False)

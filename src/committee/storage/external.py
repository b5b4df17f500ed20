"""Objects of other libraries, through skops. None loads unless the user trusts its type."""

import io
import json
from collections.abc import Collection
from typing import Any
from zipfile import ZipFile

from committee.storage.archive import read_bytes, unpacked_size


class Untrusted(ValueError):
    """The file holds types that the user has not vouched for."""


def pack(value: Any) -> bytes:
    """It is loaded again at once, so that a file that could never be read is not written."""
    from skops import io as skops

    try:
        packed = skops.dumps(value)
        skops.loads(packed, trusted=skops.get_untrusted_types(data=packed))
    except Exception as error:
        raise TypeError(
            f"Cannot save the model's {type(value).__name__} ({error}). Functions and classes "
            "must be importable by name: no lambda, and nothing defined inside a function."
        ) from error
    return packed


def size_of(packed: bytes) -> int:
    with ZipFile(io.BytesIO(packed)) as archive:
        return unpacked_size(archive)


def types_to_trust(packed: bytes) -> set[str]:
    """The object's own type counts even where skops trusts it: skops checks no array's content."""
    from skops import io as skops

    with ZipFile(io.BytesIO(packed)) as archive:
        root = json.loads(read_bytes(archive, "schema.json"))
    return {f"{root['__module__']}.{root['__class__']}", *skops.get_untrusted_types(data=packed)}


def unpack(packed: bytes, trusted: Collection[str]) -> Any:
    from skops import io as skops

    return skops.loads(packed, trusted=list(trusted))

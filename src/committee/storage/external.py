"""Objects of other libraries, stored by skops. None loads unless the user trusts its type.

skops names each class by its module. So where an external object holds one of ours, as a grid
search holds a forest, ours is taken out and stored under its tag, and skops gets a placeholder.
"""

import io
import json
import pickle
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from zipfile import ZipFile

from committee.storage.archive import read_bytes, unpacked_size
from committee.storage.errors import OtherVersion, Refusal

SCHEMA = "schema.json"  # The entry of a skops archive that describes its objects.


class _Finder(pickle.Pickler):
    """Walks an object as pickle does, to list some of what it holds. The pickle is not used."""

    def __init__(self, is_wanted: Callable[[object], bool]) -> None:
        super().__init__(io.BytesIO())
        self.found: dict[int, object] = {}
        self._is_wanted = is_wanted

    def persistent_id(self, value: object) -> int | None:
        if not self._is_wanted(value):
            return None
        self.found[id(value)] = value
        return id(value)


def pack(value: object, is_ours: Callable[[object], bool]) -> tuple[bytes, list[object]]:
    """A skops archive of the value, and the objects of ours that were taken out of it.

    It is loaded again at once, so that a file that could never be read is not written.
    """
    from skops import io as skops

    try:
        finder = _Finder(is_ours)
        finder.dump(value)
        ours = list(finder.found.values())
        placeholders: list[object] = [{} for _ in ours]
        # skops keeps shared objects shared, so the list still identifies them after loading.
        packed = skops.dumps(
            [_replaced(value, ours, placeholders), placeholders] if ours else value
        )
        type_names = skops.get_untrusted_types(data=packed)
        skops.loads(packed, trusted=type_names)
    except Exception as error:
        raise TypeError(
            f"Cannot save the model's {type(value).__name__} ({error}). Functions and classes "
            "must be importable by name: no lambda, and nothing defined inside a function."
        ) from error
    if internal := [name for name in type_names if name.startswith("committee.")]:
        raise TypeError(
            f"Cannot save a model that holds {internal[0]}: a later version may not have it. "
            "Of committee's classes and functions, only the estimators can be saved."
        )
    return packed, ours


def unpack(packed: bytes, trusted: Collection[str], ours: Sequence[object] = ()) -> object:
    from skops import io as skops

    try:
        loaded = skops.loads(packed, trusted=list(trusted))
    except (MemoryError, OtherVersion):
        raise
    except Exception as error:  # It loaded when it was saved, and its checksum has been verified.
        raise Refusal(
            f"an object of another library could not be rebuilt ({type(error).__name__}: "
            f"{str(error)[:300]}). It needs the packages and classes that it was saved with."
        ) from error
    if not ours:
        return loaded
    value, placeholders = loaded
    return _replaced(value, placeholders, ours)


def _replaced(value: object, old: Sequence[object], new: Sequence[object]) -> object:
    """A copy of the value, with each of `new` wherever it held the same place in `old`."""
    return deepcopy(value, dict(zip(map(id, old), new, strict=True)))


def size_of(packed: bytes) -> int:
    with ZipFile(io.BytesIO(packed)) as archive:
        return unpacked_size(archive)


def type_of(packed: bytes, holds_ours: bool) -> str:
    """The full name of the packed object's class or, if it is a class or function, of itself."""
    with ZipFile(io.BytesIO(packed)) as archive:
        root = json.loads(read_bytes(archive, SCHEMA))
    if holds_ours:
        root = root["content"][0]
    return f"{root['__module__']}.{root['__class__']}"


def untrusted_types(packed: bytes) -> set[str]:
    """The types anywhere inside that skops does not trust by itself."""
    from skops import io as skops

    return set(skops.get_untrusted_types(data=packed))

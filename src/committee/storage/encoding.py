"""Describe a model in JSON, with its arrays and external objects as entries beside that."""

import math
from collections.abc import Iterable
from types import MethodType
from zipfile import ZipFile

import numpy as np

from committee.data.records import is_record
from committee.storage import external
from committee.storage.archive import write_array, write_bytes
from committee.storage.registry import STORED_METHODS, StoredClass, entry_of
from committee.storage.settings import settings_of
from committee.storage.state import state_of
from committee.storage.values import value_type_of

Description = dict[str, object]  # One object, as JSON.

_JSON_SCALARS = (type(None), bool, int, str)


class Encoder:
    """Lists each object once, after all that it refers to, so that sharing survives."""

    def __init__(self, archive: ZipFile) -> None:
        self.objects: list[Description] = []
        self._archive = archive
        self._positions: dict[int, int] = {}  # Each listed object's position, by its id.
        self._alive: list[object] = []  # The id of a freed object could pass to another.

    def encode(self, value: object) -> object:
        """The value as JSON. Types are matched exactly, since a subclass may hold more."""
        if type(value) in _JSON_SCALARS:
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if type(value) is list:
            return self._encode_each(value)
        if type(value) is tuple:
            return {"tuple": self._encode_each(value)}
        if type(value) is dict:
            return {"dict": [self._encode_each(pair) for pair in value.items()]}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value))}
        if id(value) not in self._positions:
            self.objects.append(self._describe(value))
            self._positions[id(value)] = len(self.objects) - 1
            self._alive.append(value)
        return {"ref": self._positions[id(value)]}

    def _encode_each(self, values: Iterable[object]) -> list[object]:
        return [self.encode(value) for value in values]

    def _describe(self, value: object) -> Description:
        if type(value) is np.ndarray:
            return self._describe_array(value)
        if value_type := value_type_of(value):
            return {"type": value_type.name, "arguments": self.encode(value_type.arguments(value))}
        if entry := entry_of(type(value)):
            return self._describe_instance(value, entry)
        if entry := _entry_of_our_class(value):
            return {"class_of": entry.tag}
        if isinstance(value, MethodType) and _is_ours(value):
            return {"method": value.__name__, "of": self.encode(value.__self__)}
        packed, ours = external.pack(value, _is_ours)
        holds = self.encode(ours)  # They are listed first, and so decide this object's position.
        name = f"{len(self.objects)}.skops"
        write_bytes(self._archive, name, packed)
        return {"external": name, "holds": holds}

    def _describe_array(self, array: np.ndarray) -> Description:
        if array.dtype == object:
            return {"items": self.encode(array.ravel().tolist()), "shape": list(array.shape)}
        name = f"{len(self.objects)}.npy"
        write_array(self._archive, name, array)
        return {"array": name}

    def _describe_instance(self, instance: object, entry: StoredClass) -> Description:
        state = {name: self.encode(value) for name, value in state_of(instance, entry).items()}
        description: Description = {"tag": entry.tag, "version": entry.version, "state": state}
        if is_record(entry.resolve()):
            return description
        if settings := settings_of(instance):
            description["settings"] = settings
        if type(instance) is not entry.resolve():
            description["subclass"] = self.encode(type(instance))
        return description


def _entry_of_our_class(value: object) -> StoredClass | None:
    entry = entry_of(value) if isinstance(value, type) else None
    return entry if entry and entry.is_ours and entry.resolve() is value else None


def _is_ours(value: object) -> bool:
    """Whether it is stored by a tag of ours: an instance, one of its methods, or its class."""
    if isinstance(value, MethodType):
        return value.__name__ in STORED_METHODS and _is_ours(value.__self__)
    entry = entry_of(type(value)) or _entry_of_our_class(value)
    return entry is not None and entry.is_ours

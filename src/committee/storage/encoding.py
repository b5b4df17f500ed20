"""A model's state as JSON values, with its arrays and foreign objects as entries beside them."""

import math
from dataclasses import fields, is_dataclass
from typing import Any
from zipfile import ZipFile

import numpy as np

from committee.data.records import is_record
from committee.storage import external
from committee.storage.archive import write_array
from committee.storage.registry import entry_of

# Callbacks belong to the process that fitted.
_NOT_SAVED = ("_skl_callbacks", "_parent_callback_ctx")
_PLAIN = (type(None), bool, int, str)


class Encoder:
    """Lists each object once, after all that it refers to, so that sharing survives."""

    def __init__(self, archive: ZipFile) -> None:
        self.objects: list[dict[str, Any]] = []
        self._archive = archive
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id its own

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [*map(self.encode, value)]
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is dict:
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value))}
        if id(value) not in self._seen:
            self.objects.append(self._describe(value))
            self._seen[id(value)] = len(self.objects) - 1, value
        return {"ref": self._seen[id(value)][0]}

    def _describe(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if kind is np.ndarray and value.dtype == object:
            return {"items": self.encode(value.ravel().tolist()), "shape": list(value.shape)}
        if kind is np.ndarray:
            write_array(self._archive, name := f"{len(self.objects)}.npy", value)
            return {"array": name}
        if kind is np.random.RandomState and isinstance(state := value.get_state(), tuple):
            return {"random_state": self.encode(state)}
        if (entry := entry_of(kind)) is None:
            self._archive.writestr(name := f"{len(self.objects)}.skops", external.pack(value))
            return {"foreign": name}
        state = _fields(value) if is_record(kind) else value.__getstate__() or {}
        kept = {key: self.encode(each) for key, each in state.items() if key not in _NOT_SAVED}
        return {"tag": entry.tag, "version": entry.version, "state": kept}


def _fields(record: Any) -> dict[str, Any]:
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record) if field.init}
    return record._asdict()

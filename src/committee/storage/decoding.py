"""Build a model from what the encoder wrote, trusting none of it."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, get_type_hints
from zipfile import ZipFile

import numpy as np

from committee.data.records import is_record
from committee.storage import external, format_1
from committee.storage.archive import read_array
from committee.storage.registry import State, entry_tagged

MAX_PARTS = 10_000_000
MAX_DEPTH = 100


class Decoder:
    """An object may refer only to earlier ones, so there are no cycles.

    Parts are counted each time they are referred to: otherwise a small file could nest members that
    share their members, and one prediction would never end.
    """

    def __init__(
        self, archive: ZipFile, packed: Mapping[str, bytes], trusted: Collection[str]
    ) -> None:
        self._archive, self._packed, self._trusted = archive, packed, trusted
        self._built: list[tuple[Any, int, int]] = []  # each object, its parts and its depth
        self._n_parts = self._depth = 0

    def add(self, description: dict[str, Any]) -> None:
        self._n_parts = self._depth = 1
        built = self._build(description)
        self._built.append((built, self._n_parts, self._depth))

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [*map(self.decode, value)]
        if not isinstance(value, dict):
            return value
        match value:
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"ref": int(index)} if 0 <= index < len(self._built):
                return self._refer(index)
        raise ValueError("a value is of no known kind")

    def _refer(self, index: int) -> Any:
        built, n_parts, depth = self._built[index]
        self._n_parts, self._depth = self._n_parts + n_parts, max(self._depth, depth + 1)
        if self._n_parts > MAX_PARTS or self._depth > MAX_DEPTH:
            raise ValueError(f"it has over {MAX_PARTS:,} parts, or nests over {MAX_DEPTH} deep")
        return built

    def _build(self, description: dict[str, Any]) -> Any:
        # Entries are named by their object's position, so that none is unpacked twice.
        match description:
            case {"array": name} if name == f"{len(self._built)}.npy":
                return read_array(self._archive, name)
            case {"foreign": name} if name == f"{len(self._built)}.skops":
                return external.unpack(self._packed[name], self._trusted)
            case {"items": list(items), "shape": list(shape)}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"random_state": state}:
                return _random_state(*self.decode(state))
            case {"tag": str(tag), "version": int(version), "state": dict(state)} if version > 0:
                return _instance(tag, self._decode_state(state), version)
            case {"class": str(name), "state": dict(state)}:
                return format_1.migrate(name, self._decode_state(state), _instance)
        raise ValueError("an object is of no known kind")

    def _decode_state(self, state: State) -> State:
        return {key: self.decode(value) for key, value in state.items()}


def _random_state(*state: Any) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):  # NumPy would read beyond the key
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


@cache
def _record_fields(kind: type) -> dict[str, type]:
    """Fields declared as records. A look-alike in one would have escaped that record's checks."""
    hints = get_type_hints(kind).items()
    return {key: hint for key, hint in hints if isinstance(hint, type) and is_record(hint)}


def _instance(tag: str, state: State, version: int = 1) -> object:
    entry = entry_tagged(tag)
    kind, state = entry.resolve(), entry.upgrade(state, version)
    if is_record(kind):
        for key, wanted in _record_fields(kind).items():
            if key in state and not isinstance(state[key], wanted):
                raise ValueError(f"{key!r} is not of the class {wanted.__name__}")
        return kind(**state)
    for key in state:
        if key.startswith("__") or callable(getattr(kind, key, None)):
            raise ValueError(f"{key!r} would replace a method")
    instance: object = object.__new__(kind)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance

"""Build a model from what the encoder wrote, trusting none of it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from committee.storage import external, format_1
from committee.storage.archive import read_array
from committee.storage.errors import OtherVersion
from committee.storage.registry import STORED_METHODS, State, entry_tagged
from committee.storage.state import build
from committee.storage.values import VALUE_TYPES

MAX_OBJECTS = 10_000_000
MAX_DEPTH = 100


class _Built(NamedTuple):
    value: object
    n_objects: int  # This counts itself and all that it refers to, with repeats.
    depth: int


class Decoder:
    """An object may refer only to earlier ones, so there are no cycles.

    Objects are counted each time they are referred to: otherwise a small file could nest members
    that share their members, and one prediction would never end.
    """

    def __init__(
        self,
        archive: ZipFile,
        packed: Mapping[str, bytes],
        trusted: Collection[str],
        max_columns: int,
    ) -> None:
        self._archive = archive
        self._packed = packed
        self._trusted = trusted
        self._max_columns = max_columns
        self._built: list[_Built] = []
        self._n_objects = self._depth = 0

    def add(self, description: dict) -> None:
        """Build the next object of the file."""
        self._n_objects = self._depth = 1
        value = self._build(description)
        self._built.append(_Built(value, self._n_objects, self._depth))

    def decode(self, value: object) -> object:
        if isinstance(value, list):
            return self._decode_each(value)
        if not isinstance(value, dict):
            return value
        match value:
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self._decode_each(items))
            case {"dict": list(pairs)}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case {"scalar": reference} if isinstance(array := self.decode(reference), np.ndarray):
                return array[()]
            case {"ref": int(index)} if 0 <= index < len(self._built):
                built = self._built[index]
                self._count(built.n_objects, built.depth + 1)
                return built.value
        raise ValueError("a value is of no known kind")

    def _decode_each(self, values: list) -> list:
        return [self.decode(value) for value in values]

    def _count(self, n_objects: int, depth: int) -> None:
        self._n_objects += n_objects
        self._depth = max(self._depth, depth)
        if self._n_objects > MAX_OBJECTS or self._depth > MAX_DEPTH:
            raise ValueError(f"it has over {MAX_OBJECTS:,} objects, or nests over {MAX_DEPTH} deep")

    def _build(self, description: dict) -> object:
        # Entries are named by their object's position, so that none is unpacked twice.
        array_name = f"{len(self._built)}.npy"
        skops_name = f"{len(self._built)}.skops"
        match description:
            case {"array": name} if name == array_name:
                return read_array(self._archive, name)
            case {"items": list(items), "shape": list(shape)}:
                return np.fromiter(self._decode_each(items), object, len(items)).reshape(shape)
            case {"type": str(name), "arguments": list(arguments)}:
                return self._build_value(name, self._decode_each(arguments))
            case {"tag": str(tag), "version": int(version), "state": dict(state)} if version > 0:
                settings = description.get("settings")
                subclass = self.decode(description.get("subclass"))
                return build(tag, self._decode_state(state), version, settings, subclass)
            case {"class_of": str(tag)}:
                return entry_tagged(tag).resolve()
            case {"method": str(name), "of": owner} if name in STORED_METHODS:
                return getattr(self.decode(owner), name)
            case {"external": name, "holds": list(ours)} if name == skops_name:
                return external.unpack(self._packed[name], self._trusted, self._decode_each(ours))
            # The rest belong to format 1.
            case {"class": str(name), "state": dict(state)}:
                return format_1.migrate(name, self._decode_state(state))
            case {"random_state": {"tuple": list(state)}}:
                return format_1.random_state(*self._decode_each(state))
            case {"foreign": name} if name == skops_name:
                return external.unpack(self._packed[name], self._trusted)
        raise ValueError("an object is of no known kind")

    def _build_value(self, type_name: str, arguments: list[object]) -> object:
        if type_name not in VALUE_TYPES:
            raise OtherVersion(f"it holds a {type_name[:80]!r}, which this version does not know")
        value = VALUE_TYPES[type_name].build(*arguments)
        if isinstance(value, range):  # A few bytes could otherwise stand for billions of items.
            self._count(len(value), depth=1)
        return value

    def _decode_state(self, encoded: State) -> State:
        state = {name: self.decode(value) for name, value in encoded.items()}
        # Memory is set aside by this count, and each real column takes some room in the file.
        n_columns = state.get("n_columns", 0)
        if not isinstance(n_columns, int | np.integer) or not 0 <= n_columns <= self._max_columns:
            raise ValueError("its n_columns is impossible for a file of its size")
        return state

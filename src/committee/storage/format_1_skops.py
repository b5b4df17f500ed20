"""Migrate our objects inside the skops entries of format 1, which named them by their modules.

Each such node of the entry's JSON is rewritten as a call of `rebuild`, which skops then makes as it
loads the entry. The nodes have the layout that skops wrote in the past and goes on reading.
"""

import io
import json
from collections.abc import Collection
from importlib import import_module
from zipfile import ZipFile

from committee.storage import format_1
from committee.storage.archive import read_bytes, write_bytes
from committee.storage.errors import OtherVersion
from committee.storage.external import SCHEMA
from committee.storage.registry import entry_of

REBUILD = f"{__name__}.rebuild"

# skops stored the fields of these by position.
_FIELDS = {
    "committee.auto.selection.HeldOut": ("train", "test", "predicted"),
    "committee.engine.trees.Trees": (
        "splits",
        "gain_shares",
        "values",
        "sets",
        "starts",
        "gains",
        "weights",
        "n_columns",
    ),
}


def rebuild(class_name: str, state: dict | list | tuple, subclass: type | None = None) -> object:
    if not isinstance(state, dict):
        state = dict(zip(_FIELDS[class_name], state, strict=True))
    return format_1.migrate(class_name, state, subclass)


def migrated(packed: bytes, trusted: Collection[str]) -> bytes:
    """The skops entry, with calls in place of our objects and of trusted subclasses of ours."""
    result = io.BytesIO()
    with ZipFile(io.BytesIO(packed)) as old, ZipFile(result, "w") as new:
        for name in set(old.namelist()) - {SCHEMA}:
            write_bytes(new, name, read_bytes(old, name))
        schema = json.loads(
            read_bytes(old, SCHEMA), object_hook=lambda node: _migrated(node, trusted)
        )
        write_bytes(new, SCHEMA, json.dumps(schema).encode())
    return result.getvalue()


def _migrated(node: dict, trusted: Collection[str]) -> dict:
    loader = node.get("__loader__")
    if not isinstance(loader, str):  # This is the content of a node, and not a node.
        return node
    module, name = node["__module__"], node["__class__"]
    class_name = f"{module}.{name}"
    if class_name.startswith("committee."):
        if loader == "TupleNode":
            return _call(node, [_text(class_name), _tuple(node["content"])])
        if loader in ("ObjectNode", "ConstructorFromReduceNode"):
            return _call(node, [_text(class_name), node["content"]])
        raise OtherVersion(f"it names {class_name[:200]}, which has since moved")
    if loader == "ObjectNode" and class_name in trusted and (base := _our_base(module, name)):
        subclass = {"__loader__": "TypeNode", "__module__": module, "__class__": name}
        return _call(node, [_text(base), node["content"], subclass])
    return node


def _our_base(module: str, name: str) -> str | None:
    """The name in format 1 of the estimator of ours that this class extends, if any."""
    try:
        entry = entry_of(getattr(import_module(module), name))
    except (ImportError, AttributeError):  # skops will report it.
        return None
    return format_1.class_name_of(entry.tag) if entry and entry.is_ours else None


def _call(node: dict, arguments: list[dict]) -> dict:
    call = {"__loader__": "ConstructorFromReduceNode", "content": _tuple(arguments)}
    return node | call | {"__module__": __name__, "__class__": rebuild.__name__}


def _text(text: str) -> dict:
    node = {"__loader__": "JsonNode", "__module__": "builtins", "__class__": "str"}
    return node | {"content": json.dumps(text), "is_json": True}


def _tuple(items: list[dict]) -> dict:
    node = {"__loader__": "TupleNode", "__module__": "builtins", "__class__": "tuple"}
    return node | {"content": items}

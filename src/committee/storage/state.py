"""Take the state from an instance of a registered class, and build an instance from a state."""

import inspect
from collections.abc import Sized
from dataclasses import fields, is_dataclass
from functools import cache
from typing import get_type_hints

from sklearn.base import BaseEstimator

from committee.data.records import is_record
from committee.ensembles.bagging.draws import Draws
from committee.storage import scikit_learn
from committee.storage.registry import State, StoredClass, entry_tagged
from committee.storage.settings import Settings, apply_settings, is_kept_by_scikit_learn
from committee.storage.values import as_builtin


def state_of(instance: object, entry: StoredClass) -> State:
    """A record's fields, or an estimator's parameters and public attributes."""
    if not entry.is_ours:
        return scikit_learn.state_of(instance)
    if is_record(entry.resolve()):
        return _record_state(instance, entry)
    state = instance.__getstate__()
    assert isinstance(state, dict)
    # Our own classes keep nothing private between calls, but a user's subclass may.
    is_subclass = type(instance) is not entry.resolve()
    parameters = inspect.signature(entry.resolve()).parameters
    return {
        name: as_builtin(value) if name in parameters else value
        for name, value in state.items()
        if not name.startswith("_") or (is_subclass and not is_kept_by_scikit_learn(name, value))
    }


def field_names(record_class: type) -> list[str]:
    if is_dataclass(record_class):
        return [field.name for field in fields(record_class) if field.init]
    return list(get_type_hints(record_class))


def _record_state(record: object, entry: StoredClass) -> State:
    state = {name: getattr(record, name) for name in field_names(entry.resolve())}
    if entry.tag == "draws":
        # This imports the engine, which a model with no bags may not need.
        from committee.storage.checked_draws import stored_checksum

        assert isinstance(record, Draws)
        state["bag_checksum"] = stored_checksum(record)
    return state


def build(
    tag: str,
    state: State,
    version: int = 1,
    settings: Settings | None = None,
    subclass: object = None,
) -> object:
    """An instance of the tag's class, or of a user's `subclass` of it."""
    entry = entry_tagged(tag, version)
    cls = entry.resolve()
    state = entry.upgrade(state, version)
    if is_record(cls):
        return _build_record(tag, cls, state)
    if subclass is not None:
        if not (entry.is_ours and isinstance(subclass, type) and issubclass(subclass, cls)):
            raise ValueError(f"a subclass of {cls.__name__} is not one")
        cls = subclass
    instance = _build_ours(cls, state) if entry.is_ours else _build_scikit_learn(cls, state)
    apply_settings(instance, settings or {})
    return instance


def _build_record(tag: str, cls: type, state: State) -> object:
    """A record is built by its constructor, which checks the fields."""
    for name, declared in _nested_records(cls).items():
        if name in state and not isinstance(state[name], declared):
            raise ValueError(f"{name!r} is not of the class {declared.__name__}")
    if tag == "schema":
        encoders = state["encoders"]
        if not isinstance(encoders, Sized) or len(encoders) != state["n_columns"]:
            raise ValueError("a schema's n_columns is not the number of its columns")
    if tag == "draws":
        from committee.storage.checked_draws import CheckedDraws

        cls = CheckedDraws
    return cls(**state)


@cache
def _nested_records(cls: type) -> dict[str, type]:
    """Fields declared as records. A look-alike in one would have escaped that record's checks."""
    hints = get_type_hints(cls).items()
    return {name: hint for name, hint in hints if isinstance(hint, type) and is_record(hint)}


def _build_ours(cls: type, state: State) -> object:
    _check_attribute_names(cls, state)
    instance: object = object.__new__(cls)
    if isinstance(instance, BaseEstimator):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance


def _build_scikit_learn(cls: type, state: State) -> object:
    match state:
        case {"parameters": dict(parameters), "attributes": dict(attributes)}:
            _check_attribute_names(cls, attributes)
            return scikit_learn.build(cls, parameters, attributes)
    raise ValueError(f"a {cls.__name__} lacks its parameters or attributes")


def _check_attribute_names(cls: type, attributes: State) -> None:
    for name in attributes:
        if name.startswith("__") or callable(getattr(cls, name, None)):
            raise ValueError(f"{name!r} would replace a method")

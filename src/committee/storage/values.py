"""The types of Python, NumPy and pandas that a file stores as simpler values."""

import datetime
import inspect
from collections import UserList, deque
from collections.abc import Callable, Iterator, Mapping, Set
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from committee.storage.registry import entry_of

T = TypeVar("T")

_COPYABLE_ITERATORS: tuple[type[Iterator], ...] = (zip, type(iter([])), type(iter(())))
_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


@dataclass(frozen=True)
class ValueType(Generic[T]):
    """`build(*arguments(value))` equals the value."""

    name: str
    cls: type[T]
    arguments: Callable[[T], list[object]]
    build: Callable[..., T]


def _bit_generator(state: dict) -> np.random.BitGenerator:
    # NumPy does not check these positions, and would read beyond its buffers.
    inner = state["state"]
    is_inside_key = 0 <= inner.get("pos", 0) <= len(inner.get("key", ()))
    is_inside_buffer = 0 <= state.get("buffer_pos", 0) <= len(state.get("buffer", ()))
    if not (is_inside_key and is_inside_buffer):
        raise ValueError("a random state is out of range")
    bit_generator = _BIT_GENERATORS[state["bit_generator"]]()
    bit_generator.state = state
    return bit_generator


def _generator(state: dict) -> np.random.Generator:
    return np.random.Generator(_bit_generator(state))


def _random_state(state: dict) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)  # This adds the normal variate that it had drawn in advance.
    return random_state


def _index(values: np.ndarray, name: object) -> pd.Index:
    return pd.Index(values, name=name)


def _series(values: np.ndarray, index: pd.Index, name: object) -> pd.Series:
    return pd.Series(values, index, name=name)


def _fraction(numerator: int, denominator: int) -> Fraction:
    return Fraction(numerator, denominator)  # From text, such as "1e999999999", it could hang.


# A value must be of exactly the class, since a subclass may hold more.
_EXACT_TYPES: list[ValueType] = [
    ValueType("bytes", bytes, lambda value: [value.hex()], bytes.fromhex),
    ValueType("date", datetime.date, lambda day: [day.isoformat()], datetime.date.fromisoformat),
    ValueType("decimal", Decimal, lambda number: [str(number)], Decimal),
    ValueType("fraction", Fraction, lambda number: [*number.as_integer_ratio()], _fraction),
    ValueType("frozenset", frozenset, lambda items: [list(items)], frozenset),
    ValueType("generator", np.random.Generator, lambda rng: [rng.bit_generator.state], _generator),
    ValueType(
        "legacy_generator", np.random.RandomState, lambda rng: [rng.get_state(False)], _random_state
    ),
    ValueType("range", range, lambda span: [span.start, span.stop, span.step], range),
    ValueType("set", set, lambda items: [list(items)], set),
]
# NumPy and pandas choose a subclass of these by the contents.
_FAMILIES: list[ValueType] = [
    ValueType("dtype", np.dtype, lambda dtype: [np.empty(0, dtype)], lambda empty: empty.dtype),
    ValueType("index", pd.Index, lambda index: [index.to_numpy(), index.name], _index),
    ValueType("series", pd.Series, lambda each: [each.to_numpy(), each.index, each.name], _series),
]

VALUE_TYPES = {each.name: each for each in (*_EXACT_TYPES, *_FAMILIES)}
_BY_CLASS = {each.cls: each for each in _EXACT_TYPES}


def value_type_of(value: object) -> ValueType | None:
    if type(value) in _BY_CLASS:
        return _BY_CLASS[type(value)]
    return next((each for each in _FAMILIES if isinstance(value, each.cls)), None)


def as_builtin(parameter: object) -> object:
    """A parameter's value, with each container or enum as the ordinary type that it acts as.

    >>> from collections import OrderedDict, deque
    >>> as_builtin(OrderedDict(weights=deque([1, 2])))
    {'weights': [1, 2]}
    """
    if isinstance(parameter, np.generic) or value_type_of(parameter) or entry_of(type(parameter)):
        return parameter
    if isinstance(parameter, Enum) and isinstance(parameter, str | int | float):
        return parameter.value
    if isinstance(parameter, str):
        return str(parameter)
    if callable(parameter) or hasattr(parameter, "get_params") or hasattr(parameter, "split"):
        return parameter  # Functions, estimators and splitters are more than their contents.
    if isinstance(parameter, Mapping):
        return {as_builtin(key): as_builtin(value) for key, value in parameter.items()}
    if isinstance(parameter, tuple):
        return tuple(map(as_builtin, parameter))
    if isinstance(parameter, list | UserList | deque | Set):
        return list(map(as_builtin, parameter))
    if hasattr(parameter, "__array__"):
        array = np.asarray(parameter)
        return array.astype(object) if array.dtype.kind == "T" else array
    if parameter is np.random:  # As a random_state, it means what None means.
        return None
    return _remaining_splits(parameter)


def _remaining_splits(cv: object) -> object:
    """A list for an iterator that was given as `cv`, if that can be had without using it up."""
    if inspect.isgenerator(cv) and inspect.getgeneratorstate(cv) == inspect.GEN_CLOSED:
        return []
    if isinstance(cv, _COPYABLE_ITERATORS):
        return as_builtin(list(deepcopy(cv)))
    return cv

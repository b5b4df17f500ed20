"""Choose a column's encoder, from its type and values or from the kind that the user gave."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from committee.data.columns import (
    Level,
    levels_of,
    sorted_levels,
    storage_of,
    time_kind_of,
    to_numbers,
)
from committee.data.distinct_values import count_values
from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.text import IdEncoder, TextEncoder
from committee.data.encoders.values import ValueEncoder
from committee.data.limits import MAX_CATEGORIES, check_limit
from committee.data.parsing.centuries import format_of_dates
from committee.data.parsing.inference import infer_format, infer_numeric_dates
from committee.data.parsing.screening import (
    MAX_DISTINCT_STRAYS,
    MIN_DISTINCT_AMOUNTS,
    is_named_date,
)
from committee.data.parsing.value_format import ValueFormat
from committee.data.text.kinds import text_kind
from committee.data.text_values import BOOLEANS
from committee.data.types import ColumnLike

_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_INFERRED_NUMBERS = ("integer", "floating", "mixed-integer-float")
_MIN_LEVELS_OF_AMOUNTS = 5  # The order of fewer is learned as easily from their codes.


def infer_encoder(column: ColumnLike, subject: str, numbers_are_categories: bool) -> Encoder | None:
    """None stands for plain numbers. The flag says what a categorical dtype of numbers holds."""
    storage = storage_of(column)
    if storage == "number":
        encoder = _typed_encoder(column) or _numeric_dates_encoder(column, subject)
        if encoder is None and _may_hold_text(column):
            return ValueEncoder(ValueFormat("number"))
        return encoder
    is_declared = storage == "category"
    if not is_declared and (value_format := infer_format(column, subject)):
        return ValueEncoder(value_format)
    values, counts = count_values(column)
    if _are_booleans(values):
        return ValueEncoder(ValueFormat("number"))
    kind: ColumnKind = "category"
    if any(isinstance(value, str) for value in values):
        kind = text_kind([str(value) for value in values], counts)
    if kind == "text" or (kind == "id" and not is_declared):
        return make_encoder(kind, column, subject)
    levels = levels_of(column) if is_declared else sorted_levels(values)
    check_level_count(subject, len(levels))
    is_left_out = is_declared and not numbers_are_categories
    if is_left_out and not any(isinstance(level, str) for level in levels):
        return _typed_encoder(column)
    # Beside real missing values, a marker may mean something else.
    keeps_markers = is_declared or counts.sum() < len(column)
    categories = CategoryEncoder.of(
        levels, keeps_order=is_declared, keeps_markers=keeps_markers, is_label=kind == "label"
    )
    return replace(categories, may_be_amounts=_may_be_amounts(categories.levels, is_declared))


def make_encoder(kind: ColumnKind, column: ColumnLike, subject: str) -> Encoder | None:
    """The encoder of this kind, for this training column. None stands for plain numbers."""
    if kind == "text":
        return TextEncoder()
    if kind == "id":
        return IdEncoder()
    if kind == "number" or kind == "date" or kind == "duration":
        typed = _typed_encoder(column)
        if storage_of(column) == "number" and kind == (typed.kind if typed else "number"):
            return typed
        return ValueEncoder(infer_format(column, subject, kind) or ValueFormat(kind))
    levels = levels_of(column)
    check_level_count(subject, len(levels))
    if kind == "exact category":
        return CategoryEncoder(levels, is_exact=True)
    is_declared = storage_of(column) == "category"
    return CategoryEncoder.of(levels, keeps_order=is_declared, is_label=kind == "label")


def check_level_count(subject: str, n_levels: int) -> None:
    advice = "If it is an id or free text, give it that kind."
    check_limit(subject, n_levels, MAX_CATEGORIES, "categories", advice)


def _may_be_amounts(levels: Sequence[Level], is_declared: bool) -> bool:
    """Whether the levels are numerals, but for a few words such as Ground among floors."""
    n_words = 0
    for level in levels:
        n_words += not _NUMERAL.fullmatch(str(level))
        if n_words > MAX_DISTINCT_STRAYS:
            return False
    if n_words:
        return len(levels) - n_words >= MIN_DISTINCT_AMOUNTS
    are_whole = not any("." in str(level) for level in levels)
    return are_whole and not is_declared and len(levels) >= _MIN_LEVELS_OF_AMOUNTS


def _may_hold_text(column: ColumnLike) -> bool:
    """Whether these numbers may be some rows, such as a fold, of a column that has stray text."""
    if isinstance(column, np.ndarray):
        return pd.api.types.infer_dtype(column) == "string"
    is_objects = isinstance(column, pd.Series) and column.dtype == object
    return is_objects and pd.api.types.infer_dtype(column) in _INFERRED_NUMBERS


def _typed_encoder(column: ColumnLike) -> Encoder | None:
    time_kind = time_kind_of(column)
    if time_kind == "date":  # Its years tell the century of any later text that lacks one.
        return ValueEncoder(format_of_dates(to_numbers(column).astype("datetime64[s]")))
    return ValueEncoder(ValueFormat(time_kind)) if time_kind else None


def _numeric_dates_encoder(column: ColumnLike, subject: str) -> Encoder | None:
    value_format = infer_numeric_dates(column) if is_named_date(subject) else None
    return ValueEncoder(value_format) if value_format else None


def _are_booleans(values: Sequence[object]) -> bool:
    """Whether they are true and false as text, which some readers of a file make booleans of."""
    return bool(values) and all(
        isinstance(each, str) and each.lower() in BOOLEANS for each in values
    )

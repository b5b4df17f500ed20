"""Choose a column's encoder, from its type and values or from the kind that the user gave."""

import re
from dataclasses import replace

from committee.data.columns import levels_of, sorted_levels, storage_of, time_kind_of
from committee.data.distinct_values import count_values
from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.text import IdEncoder, TextEncoder
from committee.data.encoders.values import ValueEncoder
from committee.data.limits import MAX_CATEGORIES, check_limit
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.data.text.kinds import text_kind
from committee.data.types import ColumnLike

_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_MIN_LEVELS_OF_AMOUNTS = 5  # The order of fewer is learned as easily from their codes.


def infer_encoder(column: ColumnLike, subject: str, numbers_are_categories: bool) -> Encoder | None:
    """None stands for plain numbers. The flag says what a categorical dtype of numbers holds."""
    storage = storage_of(column)
    if storage == "number":
        return _typed_encoder(column)
    is_declared = storage == "category"
    if not is_declared and (value_format := _infer_format(column, subject)):
        return ValueEncoder(value_format)
    values, counts = count_values(column)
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
    encoder = CategoryEncoder.of(
        levels, keeps_order=is_declared, keeps_markers=keeps_markers, is_label=kind == "label"
    )
    if is_declared or not all(_WHOLE_NUMBER.fullmatch(str(level)) for level in encoder.levels):
        return encoder
    return replace(encoder, may_be_amounts=len(encoder.levels) >= _MIN_LEVELS_OF_AMOUNTS)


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
        return ValueEncoder(_infer_format(column, subject, kind) or ValueFormat(kind))
    levels = levels_of(column)
    check_level_count(subject, len(levels))
    if kind == "exact category":
        return CategoryEncoder(levels, is_exact=True)
    is_declared = storage_of(column) == "category"
    return CategoryEncoder.of(levels, keeps_order=is_declared, is_label=kind == "label")


def check_level_count(subject: str, n_levels: int) -> None:
    advice = "If it is an id or free text, give it that kind."
    check_limit(subject, n_levels, MAX_CATEGORIES, "categories", advice)


def _typed_encoder(column: ColumnLike) -> Encoder | None:
    time_kind = time_kind_of(column)
    return ValueEncoder(ValueFormat(time_kind)) if time_kind else None


def _infer_format(
    column: ColumnLike, subject: str, kind: ValueKind | None = None
) -> ValueFormat | None:
    # The parsers need pyarrow, which a table without text does not have to load.
    from committee.data.parsing.inference import infer_format

    return infer_format(column, subject, kind)

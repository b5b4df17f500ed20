"""The target and the weights of a file's rows, checked."""

import re

import numpy as np
import pandas as pd

from committee.data.limits import MAX_CLASSES, check_limit
from committee.data.targets import Target
from committee.data.text_values import quoted
from committee.engine.runtime.arrays import Floats, Indices
from committee.io.notes import Notes
from committee.io.reader import Reader
from committee.io.roles import reason_to_drop

_FEW_CLASSES = 50  # A target with no more classes is never taken for an id by their number.
_MAX_NUMBERED_CLASSES = 12
_MIN_ROWS_PER_NUMBERED_CLASS = 3
# These usual markers of a missing value are also plausible names of classes.
_MARKERS_LIKE_LABELS = ("NA", "N/A", "n/a", "NULL", "null")
_MAX_SHARE_TAKEN_AS_MISSING = 0.05
_TWO_LETTER_CODE = re.compile("[A-Z]{2}")


def holds_labels(y: pd.Series) -> bool:
    """Text is labels. So are two numbers, or a few whole numbers that each recur.

    >>> holds_labels(pd.Series([1, 2, 3] * 5)), holds_labels(pd.Series([1, 2, 3.5] * 5))
    (True, False)
    """
    if y.dtype.kind not in "iuf":
        return True
    n_values = y.nunique()
    is_few = n_values <= max(2, min(_MAX_NUMBERED_CLASSES, len(y) / _MIN_ROWS_PER_NUMBERED_CLASS))
    return bool(is_few and (y == y.round()).all())


def read_weights(frame: pd.DataFrame, name: str | None, reader: Reader) -> Floats | None:
    """The weights in the named column, times any that an ARFF file gives. None if neither."""
    if name is None:
        return reader.weights
    values = frame[name]
    if values.dtype.kind not in "if" or not values.between(0, np.inf, inclusive="left").all():
        raise ValueError(f"--weight {quoted(name)} needs a number, 0 or more, in every row.")
    return values.to_numpy(float) * (1 if reader.weights is None else reader.weights)


def with_marker_labels(target: pd.Series, reader: Reader) -> pd.Series:
    """A training file's target, in which NA is a class if the others are codes such as EU.

    Among other text, a frequent word of that kind is refused, since it may be a class or not.
    """
    if not isinstance(target.dtype, pd.CategoricalDtype) or not target.hasnans:
        return target
    markers = [word for word in _MARKERS_LIKE_LABELS if word not in reader.options.missing]
    rows = np.arange(len(target))
    counts = reader.target_as_written(rows[target.isna()], markers).value_counts()
    if "NA" in counts.index and all(map(_TWO_LETTER_CODE.fullmatch, target.cat.categories)):
        reader.notes.add(
            f"NA is read as a class of {quoted(target.name)}; if it is none, add --missing NA"
        )
        target = pd.Series(reader.target_as_written(rows, ["NA"]), name=target.name)
        counts = counts.drop("NA")
    for word, count in counts.items():
        if word in markers and count > _MAX_SHARE_TAKEN_AS_MISSING * len(target):
            raise ValueError(
                f"The target {quoted(target.name)} is {word} in {count:,} of {len(target):,} rows. "
                f"If that is a class, add --not-missing {word}. "
                f"To leave those rows out, add --missing {word}."
            )
    return target


def usable_rows(target: pd.Series, weight: Floats | None, notes: Notes) -> Indices:
    """The rows that have a target, and a weight above 0."""
    usable = (np.isfinite(target) if target.dtype.kind == "f" else target.notna()).to_numpy()
    if not usable.all():
        remark = f"Left out {(~usable).sum():,} row(s) with no value in {quoted(target.name)}"
        advice = ". If a word such as NA is a label, fit with --not-missing NA"
        notes.add(remark + (advice if target.dtype.kind == "O" else ""))
    rows = np.flatnonzero(usable if weight is None else usable & (weight > 0))
    if not len(rows):
        raise ValueError(f"No row has both a value in {quoted(target.name)} and a weight above 0.")
    return rows


def read_target(
    target: pd.Series, task: str | None, reader: Reader
) -> tuple[Target, tuple[str, ...]]:
    """The target, and the spelling of numbered classes if that is not the plain one.

    The index of `target` holds the positions of its rows in the file.
    """
    if task == "classification" and not _holds_whole_numbers(target):
        # As labels, 1.1 and 1.10 differ, so the text is used.
        target = pd.Series(reader.target_as_written(target.index), name=target.name)
    name = quoted(target.name)
    is_numeric = target.dtype.kind in "if"
    if target.dtype.kind in "mM":
        raise ValueError(
            f"The target {name} holds dates or times. For labels, add --task classification."
        )
    reason = reason_to_drop(target)
    if reason == "constant":
        raise ValueError(f"The target {name} has only one value, so there is nothing to learn.")
    if reason and not (is_numeric and task == "regression"):
        advice = "If it is an amount, add --task regression" if is_numeric else "Check --target"
        looks = "an id" if reason == "id" else reason
        raise ValueError(f"The target {name} looks like {looks}: nearly all rows differ. {advice}.")
    if task == "regression" and not is_numeric:
        raise ValueError(f"Regression needs numbers, but {name} holds text. See --missing.")
    if task == "regression" or (task is None and not holds_labels(target)):
        return Target.of_numbers(target.to_numpy(float)), ()
    n_classes = target.nunique()
    check_limit(f"The target {name}", n_classes, MAX_CLASSES, "classes")
    if task is None and n_classes > max(_FEW_CLASSES, len(target) / 2):
        raise ValueError(
            f"The target {name} looks like an id: it has {n_classes:,} values in {len(target):,} "
            "rows. Check --target, or add --task classification."
        )
    if is_numeric and task is None and n_classes > 2:
        reader.notes.add(
            f"{name} is read as {n_classes} classes; for an amount, add --task regression"
        )
    encoded = Target.of_labels(target.astype(np.int64) if is_numeric else target)
    if not is_numeric:
        return encoded, ()
    first_rows = target.index[np.unique(encoded.values, return_index=True)[1]]
    written = tuple(reader.target_as_written(first_rows))
    is_plain = written == tuple(map(str, encoded.task.classes))
    return encoded, () if is_plain else written


def _holds_whole_numbers(values: pd.Series) -> bool:
    return values.dtype.kind in "if" and bool((values == values.round()).all())

"""Predict on a Dask collection, a partition at a time, when the result is asked for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from committee.data.containers import as_dask_frame, is_dask
from committee.parallel.budget import thread_budget

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Let a model's method answer a Dask collection with one that has the same partitions."""

    @wraps(method)
    def either(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, **options)
        return _answer_lazily(self, method.__name__, X, options)

    return cast(Method, either)


def _answer_lazily(model: Any, method: str, X: Any, options: dict[str, Any]) -> Any:
    from committee.parallel.payload import shared_payload

    frame = as_dask_frame(X)
    # An error about the columns now is better than one when the result is computed.
    model._table(pd.DataFrame(index=[0], columns=frame.columns) if frame.ndim == 2 else [""])
    parcel = shared_payload(model)  # Packed now, so that a later fit does not change the answers.
    empty = _empty_answer(model, method)
    answers = frame.map_partitions(_answer, parcel, method, options, [empty], meta=empty)
    return answers if frame is X else answers.to_dask_array(X.chunks[0]).map_blocks(np.asarray)


def _empty_answer(model: Any, method: str) -> Any:
    classes = model.task_.classes
    if model.task_.is_regression:
        columns = range(model.n_outputs_)
    elif method == "predict":
        return pd.Series(classes[:1], name="prediction")[:0]
    else:
        columns = classes[1:] if method == "decision_function" and len(classes) == 2 else classes
    if len(columns) == 1 and not method.endswith("proba"):
        return pd.Series(dtype=float, name="prediction")
    return pd.DataFrame(columns=columns, dtype=float)


def _answer(part: Any, model: Any, method: str, options: dict[str, Any], like: list[Any]) -> Any:
    (empty,) = like
    if not len(part):
        return empty.set_axis(part.index)
    with thread_budget(1):  # Each of Dask's threads has a partition of its own.
        values = getattr(model.open(), method)(part, **options)
    if empty.ndim == 1:
        return pd.Series(values, part.index, empty.dtype, empty.name)
    return pd.DataFrame(values, part.index, empty.columns)

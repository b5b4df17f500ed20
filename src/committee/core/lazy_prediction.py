"""Predict on a Dask collection, a partition at a time, when the result is asked for."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import pandas as pd

from committee.data.containers import as_dask_frame, is_dask
from committee.parallel.budget import thread_budget

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

    from committee.core.base import Model
    from committee.parallel.payload import Payload

Method = TypeVar("Method", bound=Callable[..., object])


def lazy_on_dask(method: Method) -> Method:
    """Make a model's method return, for a Dask collection, one with the same partitions."""

    @wraps(method)
    def wrapper(self: "Model", X: object, **options: object) -> object:
        if is_dask(X):
            return _predict_lazily(self, method.__name__, X, options)
        return method(self, X, **options)

    return cast(Method, wrapper)


def _predict_lazily(
    model: "Model", method: str, X: "da.Array | dd.DataFrame", options: dict[str, object]
) -> "da.Array | dd.DataFrame | dd.Series":
    from committee.parallel.payload import shared_payload  # It imports Dask, which is optional.

    frame = as_dask_frame(X)
    # Reading one stand-in row raises any error about the columns now, and not at `compute`.
    model._table(pd.DataFrame(index=[0], columns=frame.columns) if frame.ndim == 2 else [""])
    payload = shared_payload(model)  # It is pickled now, so a later fit changes no prediction.
    meta = _empty_prediction(model, method)
    # `meta` is passed in a list, or Dask would take it for another frame to align with X.
    lazy = frame.map_partitions(_predict_partition, payload, method, options, [meta], meta=meta)
    return lazy if frame is X else lazy.to_dask_array(X.chunks[0]).map_blocks(np.asarray)


def _empty_prediction(model: "Model", method: str) -> pd.Series | pd.DataFrame:
    """A result with the right columns and dtypes but no rows, which Dask calls `meta`."""
    classes = model.task_.classes
    columns: range | np.ndarray = classes
    if model.task_.is_regression:
        columns = range(model.n_outputs_)
    elif method == "predict":
        return pd.Series(classes[:1], name="prediction")[:0]
    elif method == "decision_function" and len(classes) == 2:
        columns = classes[1:]
    if len(columns) == 1 and not method.endswith("proba"):
        return pd.Series(dtype=float, name="prediction")
    # Parquet and other formats take only text as a column's name.
    return pd.DataFrame(columns=list(map(str, columns)), dtype=float)


def _predict_partition(
    partition: pd.DataFrame,
    model: "Payload[Model]",
    method: str,
    options: dict[str, object],
    meta_in_list: list[pd.Series | pd.DataFrame],
) -> pd.Series | pd.DataFrame:
    (meta,) = meta_in_list
    if not len(partition):
        return meta.set_axis(partition.index)
    with thread_budget(1):  # Each of Dask's threads has a partition of its own.
        predictions = getattr(model.open(), method)(partition, **options)
    if meta.ndim == 1:
        return pd.Series(predictions, index=partition.index, dtype=meta.dtype, name=meta.name)
    return pd.DataFrame(predictions, index=partition.index, columns=meta.columns)

"""Objects on their way between processes."""

import pickle
from io import BytesIO
from threading import Lock
from typing import Any

import cloudpickle
import dask
import numpy as np

from committee.data.table import Table


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if type(item) is Table:  # Its numbers would be the same cells a second time.
            return Table, (item.schema, item.source)
        return super().reducer_override(item)


class Parcel:
    """A snapshot of an object, which each process unpacks once, when a task first needs it.

    Dask's own transport may hand over arrays at odd addresses, which the kernels cannot read.
    """

    def __init__(self, content: Any) -> None:
        file = BytesIO()
        _Packer(file, pickle.HIGHEST_PROTOCOL).dump(content)
        self.__setstate__({"packed": np.frombuffer(file.getbuffer(), np.uint8)})

    def __getstate__(self) -> dict[str, Any]:
        return {"packed": self._packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._packed, self._lock, self._opened = state["packed"], Lock(), list[Any]()

    def __sizeof__(self) -> int:
        return self._packed.nbytes

    def open(self) -> Any:
        with self._lock:
            if not self._opened:
                self._opened.append(pickle.loads(self._packed.data))
            return self._opened[0]


def shared(content: Any) -> Any:
    """A `Parcel` for many tasks of a graph, which holds it once."""
    return dask.delayed(Parcel(content), traverse=False)

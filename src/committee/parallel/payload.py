"""Objects on their way between processes."""

import pickle
from threading import Lock
from typing import Any

import cloudpickle
import dask
import numpy as np


class Payload:
    """A snapshot of an object, which each process unpacks once, when a task first needs it.

    Dask's own transport may hand over arrays at odd addresses, which the kernels cannot read.
    """

    def __init__(self, content: Any) -> None:
        packed = cloudpickle.dumps(content, pickle.HIGHEST_PROTOCOL)
        self.__setstate__({"packed": np.frombuffer(packed, np.uint8)})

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


def shared_payload(content: Any) -> Any:
    """A `Payload` for many tasks of a graph, which holds it once."""
    return dask.delayed(Payload(content), traverse=False)

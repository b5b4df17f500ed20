"""Objects on their way to and from the workers of a Dask cluster."""

import pickle
from threading import Lock
from typing import Generic, TypeVar

import cloudpickle
import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

Content = TypeVar("Content")


class Payload(Generic[Content]):
    """A pickled snapshot of an object, which each process unpickles once, on first use.

    Dask's own transport may hand over unaligned arrays, which the kernels cannot read.
    """

    def __init__(self, content: Content) -> None:
        pickled = cloudpickle.dumps(content, pickle.HIGHEST_PROTOCOL)
        # Dask sends an array without copying it.
        self.__setstate__({"pickled": np.frombuffer(pickled, np.uint8)})

    def __getstate__(self) -> dict[str, NDArray[np.uint8]]:
        return {"pickled": self._pickled}

    def __setstate__(self, state: dict[str, NDArray[np.uint8]]) -> None:
        self._pickled = state["pickled"]
        self._lock = Lock()
        self._is_open = False

    def __sizeof__(self) -> int:
        return self._pickled.nbytes

    def open(self) -> Content:
        """The object. All threads of a process get the same one."""
        with self._lock:
            if not self._is_open:
                self._content: Content = pickle.loads(self._pickled.data)
                self._is_open = True
            return self._content


def shared_payload(content: object) -> Delayed:
    """A `Payload` for many tasks of a graph, which holds it once."""
    return dask.delayed(Payload(content), traverse=False)

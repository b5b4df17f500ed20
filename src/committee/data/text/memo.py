"""Results that several threads may ask for, and that only the first computes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Memo(Generic[Result]):
    """It keeps the `max_size` results that were last asked for.

    >>> memo = Memo(max_size=1)
    >>> memo.get("a", lambda: 1), memo.get("a", lambda: 2), memo.get("b", lambda: 3)
    (1, 1, 3)
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._lock = Lock()
        # Each key has its own lock, and a list that holds its result once there is one.
        self._entries: OrderedDict[Hashable, tuple[Lock, list[Result]]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        with self._lock:
            lock, results = self._entries.setdefault(key, (Lock(), []))
            self._entries.move_to_end(key)
            if len(self._entries) > self._max_size:
                self._entries.popitem(last=False)
        with lock:
            if not results:
                results.append(compute())
        return results[0]

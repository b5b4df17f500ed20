"""A queue of records, the highest `priority` first. The array's last item is spare."""

from typing import Any

from committee.engine.runtime.jit import device_function


@device_function
def lift(heap: Any, place: int) -> None:
    """Take in the record just written at `place`, the end of the queue."""
    heap[-1] = heap[place]
    while place and heap[(place - 1) // 2].priority < heap[-1].priority:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = heap[-1]


@device_function
def retire(heap: Any, last: int) -> None:
    """Move the first record to `last`, the end of the queue, and order the others."""
    heap[-1] = heap[last]
    heap[last] = heap[0]
    place, child = 0, 1
    while child < last:
        child += child + 1 < last and heap[child + 1].priority > heap[child].priority
        if heap[child].priority <= heap[-1].priority:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = heap[-1]

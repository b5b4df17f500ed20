"""A binary max-heap of records, ordered by their `priority` field, for best-first growth.

The heap is the start of an array, and the caller keeps its size. The array's last item is scratch
space, since a kernel cannot hold a copy of a record anywhere else.
"""

from committee.engine.runtime.arrays import Records
from committee.engine.runtime.jit import device_function


@device_function
def heap_push(heap: Records, position: int) -> None:
    """Take in the record that was just written at `position`, directly behind the heap."""
    heap[-1] = heap[position]
    while position:
        parent = (position - 1) // 2
        if not heap[parent].priority < heap[-1].priority:
            break
        heap[position] = heap[parent]
        position = parent
    heap[position] = heap[-1]


@device_function
def heap_pop(heap: Records, last: int) -> None:
    """Move the top record to `last`, the heap's last position, and leave a heap before it."""
    heap[-1] = heap[last]
    heap[last] = heap[0]
    position = 0
    child = 1
    while child < last:
        if child + 1 < last:
            child += heap[child + 1].priority > heap[child].priority
        if heap[child].priority <= heap[-1].priority:
            break
        heap[position] = heap[child]
        position = child
        child = 2 * child + 1
    heap[position] = heap[-1]

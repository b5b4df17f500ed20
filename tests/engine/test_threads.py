from concurrent.futures import CancelledError
from threading import Event, active_count

import pytest

from committee.engine.runtime.threads import cancelled_by, map_in_order, stop_if_cancelled
from committee.parallel.budget import count_threads


def test_a_pool_inside_cancelled_work_stops_too():
    def work(item):
        stop_if_cancelled()
        return item

    cancelled = Event()
    with cancelled_by(cancelled):
        assert list(map_in_order(work, range(4), 2)) == [0, 1, 2, 3]
        cancelled.set()
        with pytest.raises(CancelledError):
            list(map_in_order(work, range(4), 2))


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.usefixtures("many_cores")
def test_results_come_in_order_and_little_is_done_ahead(n_threads):
    begun = []

    def work(item):
        begun.append(item)
        return item, count_threads(8)

    for taken, (item, budget) in enumerate(map_in_order(work, range(200), n_threads)):
        assert item == taken
        assert budget == (8 if n_threads == 1 else 1)
        assert len(begun) <= taken + 4 * n_threads + 1
    assert count_threads(8) == 8


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_error_reaches_the_caller_and_leaves_no_thread(error):
    def work(item):
        if item == 7:
            raise error

    before = active_count()
    with pytest.raises(error):
        list(map_in_order(work, range(100), 3))
    assert active_count() == before

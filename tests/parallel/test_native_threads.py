import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController, threadpool_limits

from committee import CommitteeRegressor
from committee.parallel import native_threads
from committee.parallel.native_threads import limit_blas

BLAS = ThreadpoolController().select(user_api="blas")

pytestmark = pytest.mark.skipif(not BLAS.lib_controllers, reason="This BLAS has no thread limit.")


@pytest.fixture(autouse=True)
def three_blas_threads():
    """The limit is set on a thread that ends, so no living thread controls OpenBLAS."""
    limiter = on_another_thread(lambda: BLAS.limit(limits=3))
    if blas_threads() != 3:
        pytest.skip("This BLAS has a limit for each thread.")
    yield
    on_another_thread(limiter.restore_original_limits)


def blas_threads():
    return max(library["num_threads"] for library in BLAS.info())


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def threads_under(limit):
    with limit:
        return blas_threads()


def test_the_lowest_limit_in_force_applies():
    with limit_blas(2):
        assert threads_under(limit_blas(1)) == 1
        assert blas_threads() == 2
        assert threads_under(limit_blas(8)) == 2
    assert blas_threads() == 3


def test_other_threads_can_set_limits_afterwards():
    threads_under(limit_blas(1))
    assert on_another_thread(lambda: threads_under(threadpool_limits(1))) == 1
    assert on_another_thread(lambda: threads_under(limit_blas(1))) == 1
    assert blas_threads() == 3


def test_a_limit_holds_while_another_thread_has_its_own():
    with threadpool_limits(2):
        assert on_another_thread(lambda: threads_under(limit_blas(1))) == 1
        assert blas_threads() == 2
    assert blas_threads() == 3


def test_the_first_of_two_threads_may_leave_first():
    second = limit_blas(1)
    with ThreadPoolExecutor(1) as other_thread:
        with limit_blas(1):
            other_thread.submit(second.__enter__).result()
        assert blas_threads() == 1
        other_thread.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == 3


def test_a_users_limit_that_ends_meanwhile_is_not_put_back():
    ours = limit_blas(1)
    with threadpool_limits(2):
        ours.__enter__()
    ours.__exit__(None, None, None)
    assert blas_threads() == 3


class ThreadLocalBlas(threading.local):
    """Stands in for OpenBLAS built on OpenMP."""

    user_api = "blas"
    threading_layer = "openmp"
    internal_api = "openblas"
    num_threads = 4

    def set_num_threads(self, n_threads):
        self.num_threads = n_threads


def test_a_thread_local_blas_is_restored_on_each_thread(monkeypatch):
    library = ThreadLocalBlas()
    monkeypatch.setattr(native_threads, "_find_libraries", lambda n_modules: [library])

    def during_and_after():
        with limit_blas(2):
            during = library.num_threads
        return during, library.num_threads

    with limit_blas(1):
        assert on_another_thread(during_and_after) == (2, 4)
        assert library.num_threads == 1
    assert library.num_threads == 4


def test_a_committee_has_the_same_bits_on_any_thread():
    X = np.random.default_rng(0).normal(size=(600, 30))

    def predictions():
        model = CommitteeRegressor(recipe={"stages": {"linear": 1, "kernel": 1}}, cv=2)
        return model.fit(X, np.sin(X[:, 0]) + X[:, 1]).predict(X)

    expected = predictions()
    assert_array_equal(on_another_thread(predictions), expected)

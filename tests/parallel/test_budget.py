import joblib
import pytest
from threadpoolctl import threadpool_limits

from committee.parallel import budget
from committee.parallel.budget import count_threads, thread_budget


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(budget, "count_cores", lambda: 8)
    monkeypatch.setattr(budget, "_stated_share", lambda: None)
    with threadpool_limits(8, user_api="openmp"):
        yield


def counts():
    return [count_threads(n_jobs) for n_jobs in (None, -1, -2, -99, 4)]


@pytest.mark.usefixtures("eight_cores")
class TestWithEightCores:
    def test_negative_values_count_back_from_all_cores(self):
        assert counts() == [8, 8, 7, 1, 4]

    def test_nothing_gives_more_threads_than_cores(self):
        assert count_threads(64) == 8
        with thread_budget(64):
            assert [count_threads(n_jobs) for n_jobs in (None, -2, 64)] == [8, 7, 8]
        with joblib.parallel_config(n_jobs=64):
            assert count_threads(None) == 8

    def test_a_budget_is_the_default_and_the_maximum(self):
        with thread_budget(3):
            assert counts() == [3, 3, 2, 1, 3]
        assert count_threads(None) == 8

    def test_threadpool_limits_lowers_the_available_threads(self):
        with threadpool_limits(2):
            assert counts() == [2, 2, 1, 1, 4]

    def test_parallel_config_gives_the_default(self):
        with joblib.parallel_config(n_jobs=3):
            assert counts() == [3, 8, 7, 1, 4]

    @pytest.mark.parametrize(
        "config", [{"prefer": "threads"}, {"require": "sharedmem"}, {"backend": "threading"}]
    )
    def test_joblibs_other_settings_change_nothing(self, config):
        with joblib.parallel_config(**config):
            assert count_threads(None) == 8


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblibs_workers_together_keep_to_the_cores(backend):
    parallel = joblib.Parallel(2, backend=backend)
    shares = parallel(joblib.delayed(count_threads)(None) for _ in range(2))
    assert sum(shares) <= max(2, joblib.cpu_count())


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_values_are_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        count_threads(n_jobs)
